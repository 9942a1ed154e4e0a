#include "runtime/checkpoint/Synth.h"

#include "runtime/artifact/ArtifactFile.h"
#include "tools/cli/Commands.h"

namespace tenon::cli {

void synth(const SynthArguments &arguments) {
  auto artifact = readArtifact(arguments.artifact);
  WriterOptions options = optionsFor(*artifact);
  options.headersOnly = arguments.headersOnly;
  writeSeededCheckpoint(arguments.output, findTarget(*artifact, arguments.target).weights,
                        arguments.seed, options);
}

} // namespace tenon::cli
