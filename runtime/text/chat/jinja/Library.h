#pragma once

#include "runtime/text/chat/jinja/Value.h"

#include <ctime>

namespace tenon::chat::jinja {

// The part of Jinja's and Python's libraries that the known templates use. Any other name fails,
// but only if it is reached.

Value applyFilter(std::string_view name, const Value &value, const Arguments &arguments);
bool applyTest(std::string_view name, const Value &value, const Arguments &arguments);
Value callMethod(std::string_view name, const Value &value, const Arguments &arguments);
Value applyOperator(std::string_view symbol, const Value &left, const Value &right);

/// Jinja's and those of transformers, whose `strftime_now` tells `now`.
Dict globalFunctions(std::time_t now);

/// By the C library's local time, which follows TZ as Python's does.
std::string formatTime(std::time_t time, const std::string &format);

} // namespace tenon::chat::jinja
