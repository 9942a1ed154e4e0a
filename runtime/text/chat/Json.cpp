#include "runtime/text/chat/Json.h"

#include "runtime/Error.h"
#include "runtime/text/chat/Cursor.h"

#include <charconv>
#include <cmath>

namespace tenon::chat {
namespace {

/// Python's `repr`.
std::string floatText(double value) {
  bool fixed = value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < 1e16);
  std::array<char, 32> digits;
  auto format = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  std::string text(digits.data(),
                   std::to_chars(digits.data(), digits.data() + digits.size(), value, format).ptr);
  return fixed && !text.contains('.') ? text + ".0" : text;
}

void append(std::string &text, const Json &value, std::optional<size_t> indent, size_t depth) {
  if (!value.is_structured() || value.empty()) {
    text += value.is_number_float() ? floatText(value.get<double>()) : value.dump();
    return;
  }
  auto breakLine = [&](size_t level) {
    if (indent)
      text.append("\n").append(level * *indent, ' ');
  };
  text += value.is_object() ? '{' : '[';
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (item != value.begin())
      text += indent ? "," : ", ";
    breakLine(depth + 1);
    if (value.is_object())
      text += toJson(item.key()) + ": ";
    append(text, *item, indent, depth + 1);
  }
  breakLine(depth);
  text += value.is_object() ? '}' : ']';
}

} // namespace

bool isJson(std::string_view text) {
  Cursor in(text);
  in.json();
  return in && in.rest().empty();
}

Json parseObject(std::string_view text, std::string_view what) {
  Json value = isJson(text) ? Json::parse(text) : Json();
  if (!value.is_object())
    fail("{} must be a JSON object, at most {} levels deep and with at most {} keys in any object",
         what, kMaxJsonDepth, kMaxJsonMembers);
  return value;
}

std::string toJson(const Json &value, std::optional<size_t> indent) {
  std::string text;
  append(text, value, indent, 0);
  return text;
}

std::string plainText(const Json &value) {
  return value.is_string() ? value.get<std::string>() : toJson(value);
}

const Json &member(const Json &value, std::string_view key) {
  static const Json kMissing = "";
  auto found = value.find(key);
  return found == value.end() ? kMissing : *found;
}

void ObjectText::add(std::string_view key, std::string_view value) {
  members.append(members.empty() ? "" : ", ").append(toJson(key)).append(": ").append(value);
}

} // namespace tenon::chat
