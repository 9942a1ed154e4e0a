// How `tenon` and `tenon-compile` parse their arguments, report failure and exit.
#pragma once

#include "runtime/Error.h"

#include <CLI/CLI.hpp>

#include <csignal>
#include <optional>

namespace tenon {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

inline void printError(const char *message) { std::fprintf(stderr, "error: %s\n", message); }

/// Runs the chosen command. Returns an exit status if there was help or wrong usage to show.
inline std::optional<int> parseAndRun(CLI::App &app, int argc, char **argv) {
  app.set_version_flag("--version", "tenon " TENON_VERSION);
  app.failure_message([](const CLI::App *, const CLI::Error &error) {
    return std::format("error: {}\nRun with --help for more information.\n", error.what());
  });
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError &error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }
  return std::nullopt;
}

/// The body of `main`. `Reported` is the exception whose cause has already been printed.
template <typename Reported>
int runProgram(int (*dispatch)(int, char **), int argc, char **argv) {
  // A closed pipe or a limit on file sizes is then an error like any other.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return dispatch(argc, argv);
  } catch (const Reported &) {
    return kFailure;
  } catch (const std::exception &error) {
    printError(messageOf(error));
    return kFailure;
  }
}

} // namespace tenon
