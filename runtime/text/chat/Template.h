#pragma once

#include <string>
#include <string_view>

namespace tenon::chat {

/// A Jinja template, to be searched. Line ends and escapes are resolved, since templates write a
/// newline or a quote in several ways.
class Template {
public:
  explicit Template(std::string_view source);

  /// Whether it has all of `parts`.
  bool has(const auto &...parts) const { return (text.contains(parts) && ...); }

  /// The first match, or an empty string.
  std::string match(std::string_view pattern) const;
  bool matches(std::string_view pattern) const { return !match(pattern).empty(); }

  /// The end of the template, which asks for the reply.
  Template replyPart() const;
  /// Whether it looks for a thought in the content of earlier replies.
  bool splitsThought() const { return matches(R"(split\(['"]</think>)"); }

private:
  std::string text;
};

[[noreturn]] void refuseTemplate(std::string_view reason);

} // namespace tenon::chat
