// Prints the folder that a Hub name resolves to, for the tests beside this file.

#include "compiler/hub/Hub.h"
#include "runtime/Error.h"

#include <print>

int main(int argc, char **argv) try {
  if (argc != 2)
    tenon::fail("usage: tenon-test-hub ORG/NAME");
  std::print("{}", tenon::fetchHubModel(argv[1]).string());
} catch (const tenon::Error &error) {
  std::println(stderr, "error: {}", error.what());
  return 1;
}
