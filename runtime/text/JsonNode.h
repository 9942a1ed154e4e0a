#pragma once

#include "runtime/text/Regex.h"

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace tenon::text {

struct JsonValue;

/// A value of a tokenizer.json, which fails with its key when it is read as the wrong type. These
/// files reach tens of megabytes, so they are parsed with RapidJSON, which is several times faster
/// than the library that reads configs.
class JsonNode {
public:
  /// Calls `use` with the root, which is valid during the call.
  static void parse(std::string_view json, const std::function<void(JsonNode)> &use);

  /// A member, which is null if it is absent.
  JsonNode operator[](const char *member) const;

  bool isNull() const;
  bool isString() const;

  std::string_view string() const;
  /// `fallback` if null.
  bool flag(bool fallback = false) const;
  /// A token id or a count.
  int32_t number() const;
  /// An object with either a `String` or a `Regex`.
  Regex pattern() const;
  /// An array of two strings, which are not checked to be UTF-8.
  std::pair<std::string_view, std::string_view> pair() const;

  std::vector<JsonNode> items() const;
  void forEachMember(const std::function<void(std::string_view, JsonNode)> &use) const;

  /// The steps of a pipeline stage: none if it is null, and those listed under `list` if it is a
  /// `Sequence`.
  std::vector<JsonNode> steps(const char *list) const;
  std::string_view type() const { return (*this)["type"].string(); }

private:
  JsonNode(const JsonValue *value, const char *key) : value(value), key(key) {}
  void expect(bool holds, std::string_view what) const;
  std::string_view bytes() const;

  const JsonValue *value;
  const char *key;
};

} // namespace tenon::text
