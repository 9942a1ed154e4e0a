#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::chat::jinja {

struct Token {
  /// A word is a name, a keyword, an operator, or one of `{{`, `{%` and `%}`. The last ends both
  /// kinds of tag.
  enum class Kind : uint8_t { Text, Word, String, Number, End };

  Kind kind;
  std::string text;
};

/// Jinja reads every kind of line end as a newline, in strings too.
std::string normalizeLineEnds(std::string_view source);

/// With `trim_blocks` and `lstrip_blocks`, as transformers has them. The last token is an `End`.
std::vector<Token> tokenize(std::string_view source);

bool isNameCharacter(char c);

} // namespace tenon::chat::jinja
