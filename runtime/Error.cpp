#include "runtime/Error.h"

void tenon::throwError(std::string_view format, std::format_args args) {
  throw Error(std::vformat(format, args));
}
