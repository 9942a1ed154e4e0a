#include "tools/cli/Compiler.h"
#include "tools/cli/Console.h"
#include "tools/cli/Inputs.h"

#include <sys/resource.h>

namespace tenon::cli {

void serve(const ServeArguments &arguments) {
  server::ServerOptions options = arguments.server;
  if (std::filesystem::path path = arguments.load.artifact; options.name.empty())
    options.name = path.extension() == ".tenon" || path.extension() == ".gguf" ? path.stem() : path;
  server::Server server(options);
  // Each connection takes four descriptors, and the usual soft limit is 1,024.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }

  ModelOptions load = arguments.load.options;
  auto artifact = readOrCompile(arguments.load.artifact, load.target, load.weights.path,
                                options.drafts.kind == DraftKind::Head);
  load.limits.outputRows = kMostDrafts + 1;
  load.limits.overbooks = true;
  load.limits.pages = divideUp(arguments.cacheTokens, std::max(artifact->page_tokens, 1));
  if (arguments.cacheTokens > 0 && load.limits.context == 0)
    load.limits.context = std::min<int64_t>(
        arguments.cacheTokens, artifact->max_context > 0 ? artifact->max_context : kLongestContext);
  if (arguments.cacheTokens > 0 && arguments.cacheTokens < load.limits.context)
    fail("--cache-tokens is {}, which is less than the context of {}", arguments.cacheTokens,
         load.limits.context);
  server.run(*loadModel(*artifact, load),
             [](std::string_view line) { report(std::string(line) + "\n"); });
}

} // namespace tenon::cli
