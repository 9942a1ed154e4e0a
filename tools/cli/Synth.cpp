#include "runtime/checkpoint/Synth.h"

#include "runtime/artifact/ArtifactFile.h"
#include "tools/cli/Commands.h"

namespace tenon::cli {

void synth(const SynthArguments &arguments) {
  auto artifact = readArtifact(arguments.artifact);
  SynthOptions options{.seed = arguments.seed,
                       .headersOnly = arguments.headersOnly,
                       .files = {{"config.json", artifact->config},
                                 {"tokenizer.json", artifact->tokenizer},
                                 {"chat_template.jinja", artifact->chat_template}}};
  std::erase_if(options.files, [](const auto &file) { return file.second.empty(); });
  writeSeededCheckpoint(arguments.output, findTarget(*artifact, arguments.target).weights, options);
}

} // namespace tenon::cli
