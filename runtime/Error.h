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

template <typename... Args>
[[noreturn]] void fail(std::format_string<Args...> format, Args &&...args) {
  throw Error(std::format(format, std::forward<Args>(args)...));
}

/// What to tell the user about any exception.
inline const char *messageOf(const std::exception &error) {
  return dynamic_cast<const std::bad_alloc *>(&error) ? "out of memory on the host" : error.what();
}

} // namespace tenon
