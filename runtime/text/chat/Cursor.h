#pragma once

#include <string_view>

namespace tenon::chat {

/// Reads a text that may still be arriving. After the first mismatch it is false and stays where it
/// is, so that a grammar needs no check at each step.
class Cursor {
public:
  explicit Cursor(std::string_view text) : text(text) {}

  /// Passes `literal` if that comes next.
  bool take(std::string_view literal);
  void expect(std::string_view literal) { require(take(literal)); }
  void require(bool condition) { matches &= condition; }

  Cursor &skipSpace();
  /// The text before `literal`, which is passed too.
  std::string_view until(std::string_view literal);
  /// The text before the first of `characters`.
  std::string_view before(std::string_view characters);
  /// The text of a JSON value within the limits of Json.h.
  std::string_view json();

  explicit operator bool() const { return matches; }
  /// Whether it looked past the end, so that more text could have changed what was read.
  bool starved() const { return reachedEnd; }
  std::string_view rest() const { return text; }

private:
  std::string_view advance(size_t length);

  std::string_view text;
  bool matches = true;
  bool reachedEnd = false;
};

} // namespace tenon::chat
