#pragma once

#include <nlohmann/json.hpp>

#include <optional>

namespace tenon::chat {

/// Keeps the order of keys, on which a prompt's tokens depend.
using Json = nlohmann::ordered_json;

/// Values are written by recursion, and an ordered object is built in quadratic time.
inline constexpr size_t kMaxJsonDepth = 64;
inline constexpr size_t kMaxJsonMembers = 4096;

/// Whether `text` is one JSON value within those limits.
bool isJson(std::string_view text);
/// Fails unless `text` is an object within those limits. The error calls it `what`.
Json parseObject(std::string_view text, std::string_view what);

/// As Python's `json.dumps` writes it with `ensure_ascii=False`, which is what `tojson` does.
std::string toJson(const Json &value, std::optional<size_t> indent = {});
/// A string as it is, and any other value as JSON.
std::string plainText(const Json &value);

/// Like `value[key]` in Jinja, it gives an empty string if there is no such member.
const Json &member(const Json &value, std::string_view key);

/// Builds the text of an object from the JSON texts of its values, so that no digit is lost.
class ObjectText {
public:
  void add(std::string_view key, std::string_view value);
  std::string str() const { return '{' + members + '}'; }

private:
  std::string members;
};

} // namespace tenon::chat
