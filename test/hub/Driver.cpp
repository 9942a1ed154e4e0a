// Prints the folder that a Hub name resolves to, for the tests beside this file.

#include "compiler/hub/Hub.h"
#include "runtime/Error.h"

int main(int argc, char **argv) try {
  if (argc != 2)
    tenon::fail("usage: tenon-test-hub ORG/NAME");
  fmt::print("{}", tenon::fetchHubModel(argv[1]).string());
} catch (const tenon::Error &error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
