#pragma once

#include "runtime/text/chat/jinja/Value.h"

#include <ctime>

namespace tenon::chat::jinja {

/// A template in the part of Jinja that chat templates use. It fails on the rest. Safe to share
/// between threads.
class Program {
public:
  explicit Program(std::string_view source);

  /// `variables` is an object. `now` is the time that `strftime_now` tells.
  std::string render(const Json &variables, std::time_t now) const;

private:
  std::function<std::string(Dict)> run;
};

} // namespace tenon::chat::jinja
