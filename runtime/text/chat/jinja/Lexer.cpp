#include "runtime/text/chat/jinja/Lexer.h"

#include "runtime/Error.h"
#include "runtime/text/Unicode.h"

#include <algorithm>
#include <charconv>

namespace tenon::chat::jinja {
namespace {

using enum Token::Kind;

/// An expression is evaluated and destroyed by recursion.
constexpr size_t kMaxTokensInTag = 1024;

bool isDigit(char c) { return c >= '0' && c <= '9'; }

class Lexer {
public:
  explicit Lexer(std::string_view source) : source(source), rest(source) {}

  std::vector<Token> run() {
    for (readText(); !rest.empty(); readText()) {
      char kind = advance(2)[1];
      take("-") || take("+");
      if (kind == '#')
        skipComment();
      else
        readTag(kind == '%');
    }
    tokens.push_back({End, "the end"});
    return std::move(tokens);
  }

private:
  std::string_view advance(size_t length) {
    std::string_view passed = rest.substr(0, length);
    rest.remove_prefix(passed.size());
    return passed;
  }

  bool take(std::string_view literal) {
    return rest.starts_with(literal) && !advance(literal.size()).empty();
  }

  void skipSpace() { rest = text::trimFront(rest, text::isPythonSpace); }

  void readText() {
    bool startsLine = rest.data() == source.data() || rest.data()[-1] == '\n';
    size_t end = rest.find('{');
    while (end < rest.size() && rest.substr(end + 1, 1).find_first_of("{%#") != 0)
      end = rest.find('{', end + 1);
    std::string_view passed = advance(end);
    std::string_view trimmed = text::trimBack(passed, text::isPythonSpace);
    size_t line = passed.rfind('\n') + 1;
    std::string_view sign = rest.empty() ? "" : rest.substr(2, 1);
    bool isBlock = !rest.empty() && rest[1] != '{';
    if (sign == "-")
      passed = trimmed;
    else if (isBlock && sign != "+" && (line > 0 || startsLine) && trimmed.size() <= line)
      passed = passed.substr(0, line);
    if (!passed.empty())
      tokens.push_back({Text, std::string(passed)});
  }

  /// Passes the end of a tag if that comes next, and the white space that goes with it.
  bool takeEnd(const std::string &end) {
    if (take("-" + end))
      skipSpace();
    else if (end == "}}" || !take(end + "\n"))
      return take(end) || take("+" + end);
    return true;
  }

  void skipComment() {
    while (!takeEnd("#}"))
      if (advance(1).empty())
        fail("a comment is not closed");
  }

  void readTag(bool isStatement) {
    tokens.push_back({Word, isStatement ? "{%" : "{{"});
    size_t first = tokens.size();
    int braces = 0;
    for (skipSpace(); braces > 0 || !takeEnd(isStatement ? "%}" : "}}"); skipSpace()) {
      if (rest.empty() || tokens.size() - first > kMaxTokensInTag)
        fail("a tag is not closed within {} tokens", kMaxTokensInTag);
      braces += rest.starts_with('{') - rest.starts_with('}');
      tokens.push_back(readToken());
    }
    tokens.push_back({Word, "%}"});
  }

  Token readToken() {
    if (rest[0] == '\'' || rest[0] == '"')
      return {String, readString()};
    if (isDigit(rest[0])) {
      std::string number(readWhile(isDigit));
      if (rest.size() > 1 && rest[0] == '.' && isDigit(rest[1])) {
        number += advance(1);
        number += readWhile(isDigit);
      }
      return {Number, number};
    }
    if (isNameCharacter(rest[0]))
      return {Word, std::string(readWhile(isNameCharacter))};
    for (const char *symbol : {"==", "!=", "<=", ">=", "//", "**"})
      if (take(symbol))
        return {Word, symbol};
    Token symbol{Word};
    text::appendUtf8(symbol.text, text::popFront(rest));
    return symbol;
  }

  std::string_view readWhile(bool (*belongs)(char)) {
    return advance(std::ranges::find_if_not(rest, belongs) - rest.begin());
  }

  std::string readString() {
    std::string content;
    for (std::string_view quote = advance(1); !take(quote);) {
      if (rest.empty())
        fail("a string is not closed");
      content += take("\\") ? readEscape() : std::string(advance(1));
    }
    return content;
  }

  std::string readEscape() {
    constexpr std::string_view kLetters = "nrt\\'\"", kMeanings = "\n\r\t\\'\"";
    std::string_view letter = advance(1);
    if (size_t at = kLetters.find(letter); at != std::string_view::npos)
      return {kMeanings[at]};
    std::string_view digits = advance(letter == "u" ? 4 : letter == "x" ? 2 : 0);
    uint32_t code = 0;
    auto [end, error] = std::from_chars(digits.begin(), digits.end(), code, 16);
    if (error != std::errc() || end != digits.end() || (code >= 0xD800 && code <= 0xDFFF))
      fail("a string has an escape that Tenon does not know");
    std::string character;
    text::appendUtf8(character, code);
    return character;
  }

  std::string_view source, rest;
  std::vector<Token> tokens;
};

} // namespace

bool isNameCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || isDigit(c);
}

std::string normalizeLineEnds(std::string_view source) {
  return text::replaceAll(text::replaceAll(source, "\r\n", "\n"), "\r", "\n");
}

std::vector<Token> tokenize(std::string_view source) {
  text::checkUtf8(source);
  std::string lines = normalizeLineEnds(source);
  if (lines.ends_with('\n'))
    lines.pop_back();
  return Lexer(lines).run();
}

} // namespace tenon::chat::jinja
