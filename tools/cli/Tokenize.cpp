#include "runtime/artifact/ArtifactFile.h"
#include "runtime/model/Text.h"
#include "tools/cli/Console.h"
#include "tools/cli/Inputs.h"

namespace tenon::cli {

void tokenize(const TokenizeArguments &arguments) {
  auto artifact = readArtifact(arguments.artifact);
  Prompt prompt = encodePrompt(arguments.prompt, *artifact, loadTokenizer(*artifact));
  printLine("{}", prompt.tokens);
}

} // namespace tenon::cli
