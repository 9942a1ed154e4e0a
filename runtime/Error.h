#pragma once

#include "runtime/Format.h"

#include <stdexcept>
#include <utility>

namespace tenon {

/// A failure that the user can act on. The message names the cause and is printed as it is.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// Out of line, since a source that formats text takes seconds longer to compile.
[[noreturn]] void throwError(std::string_view format, std::format_args args);

template <typename... Args>
[[noreturn]] void fail(std::format_string<Args...> format, Args &&...args) {
  throwError(format.get(), std::make_format_args(args...));
}

/// What to tell the user about any exception.
inline const char *messageOf(const std::exception &error) {
  return dynamic_cast<const std::bad_alloc *>(&error) ? "out of memory on the host" : error.what();
}

} // namespace tenon
