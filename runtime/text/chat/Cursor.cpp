#include "runtime/text/chat/Cursor.h"

#include "runtime/text/Unicode.h"
#include "runtime/text/chat/Json.h"

namespace tenon::chat {
namespace {

/// How far the JSON value at the start of `text` can reach, going by its brackets and quotes. A
/// value beyond the limits is cut short, which makes it invalid.
size_t jsonExtent(std::string_view text) {
  std::vector<size_t> members; // So far, within each open bracket.
  bool inString = false;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t c = text[at];
    if (inString) {
      at += c == '\\';
      inString = c != '"';
    } else if (c == '"') {
      inString = true;
    } else if (c == '{' || c == '[') {
      if (members.size() == kMaxJsonDepth)
        return at;
      members.push_back(0);
    } else if (c == '}' || c == ']' || c == ',' || c == ':') {
      if (members.empty() || (c == ':' && ++members.back() > kMaxJsonMembers))
        return at;
      if (c == '}' || c == ']')
        members.pop_back();
    } else if (c == '<' || c == 0 || c > 0x7F) {
      return at;
    }
  }
  return std::string_view::npos;
}

} // namespace

bool Cursor::take(std::string_view literal) {
  if (!matches)
    return false;
  if (!text.starts_with(literal)) {
    reachedEnd |= literal.starts_with(text);
    return false;
  }
  text.remove_prefix(literal.size());
  return true;
}

Cursor &Cursor::skipSpace() {
  if (matches)
    advance(text.find_first_not_of(" \t\r\n"));
  return *this;
}

std::string_view Cursor::until(std::string_view literal) {
  std::string_view passed = matches ? advance(text.find(literal)) : "";
  expect(literal);
  return passed;
}

std::string_view Cursor::before(std::string_view characters) {
  return matches ? advance(text.find_first_of(characters)) : "";
}

std::string_view Cursor::json() {
  std::string_view value = skipSpace() ? advance(jsonExtent(text)) : "";
  require(Json::accept(value));
  return matches ? text::trimBack(value) : "";
}

std::string_view Cursor::advance(size_t length) {
  reachedEnd |= length == std::string_view::npos;
  std::string_view passed = text.substr(0, length);
  text.remove_prefix(passed.size());
  return passed;
}

} // namespace tenon::chat
