#include "tools/cli/Compiler.h"

#include "runtime/Error.h"
#include "runtime/artifact/ArtifactFile.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <random>

namespace fs = std::filesystem;

namespace tenon::cli {
namespace {

/// The compiler's path, the arguments and a null. It points into `arguments`.
std::vector<char *> commandLine(std::vector<std::string> &arguments) {
  arguments.insert(arguments.begin(),
                   fs::read_symlink("/proc/self/exe").replace_filename("tenon-compile").string());
  std::vector<char *> words(arguments.size() + 1);
  std::ranges::transform(arguments, words.begin(), [](std::string &word) { return word.data(); });
  return words;
}

[[noreturn]] void failToStart(const char *path, int error) {
  fail("cannot start the compiler '{}': {}. Without it, this `tenon` can only run artifacts.", path,
       std::strerror(error));
}

void callCompiler(std::vector<std::string> arguments) {
  std::vector<char *> words = commandLine(arguments);
  // What the compiler prints is not this command's result.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  int error = posix_spawn(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    failToStart(words[0], error);
  int status = 0;
  if (waitpid(child, &status, 0) != child)
    fail("cannot wait for the compiler: {}", std::strerror(errno));
  if (WIFSIGNALED(status))
    fail("the compiler was ended by a signal: {}", strsignal(WTERMSIG(status)));
  if (WEXITSTATUS(status) != 0)
    throw CompilerFailed();
}

/// A damaged or missing artifact should be reported as one, not as a bad model.
bool namesArtifact(const fs::path &path) {
  return path.extension() == ".tenon" ||
         (fs::is_regular_file(path) && path.extension() != ".mlir" && path.extension() != ".gguf");
}

} // namespace

void becomeCompiler(std::vector<std::string> arguments) {
  std::vector<char *> words = commandLine(arguments);
  execv(words[0], words.data());
  failToStart(words[0], errno);
}

std::unique_ptr<fb::ArtifactT> readOrCompile(const std::string &model, const std::string &target,
                                             const fs::path &weights, bool draftHead) {
  if (namesArtifact(model))
    return readArtifact(model);
  fs::path path =
      fs::temp_directory_path() / std::format("run-{:08x}.tenon", std::random_device()());
  std::vector<std::string> arguments = {"compile", model, "-o", path.string()};
  if (!target.empty())
    arguments.insert(arguments.end(), {"--target", target});
  if (draftHead)
    arguments.emplace_back("--draft-head");
  // Any other model has a checkpoint of its own, whose tokenizer it is to keep.
  if (!weights.empty() && model.ends_with(".mlir"))
    arguments.insert(arguments.end(), {"--weights", weights.string()});
  callCompiler(std::move(arguments));
  std::unique_ptr<const char, int (*)(const char *)> removal(path.c_str(), unlink);
  return readArtifact(path);
}

} // namespace tenon::cli
