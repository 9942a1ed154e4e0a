#pragma once

#include <memory>
#include <optional>
#include <string_view>

struct pcre2_real_code_8;

namespace tenon::text {

/// A pattern over valid UTF-8, read as the `tokenizers` library reads it.
class Regex {
public:
  explicit Regex(std::string_view pattern);
  /// Matches exactly `text`.
  static Regex literal(std::string_view text);

  /// The first non-empty match at or after `from`, as a part of `text`.
  std::optional<std::string_view> find(std::string_view text, size_t from = 0) const;

private:
  std::shared_ptr<pcre2_real_code_8> code;
};

} // namespace tenon::text
