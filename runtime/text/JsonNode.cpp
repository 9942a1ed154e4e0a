#include "runtime/text/JsonNode.h"

#include "runtime/Error.h"
#include "runtime/Files.h"
#include "runtime/text/Unicode.h"

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

namespace tenon::text {

/// A document is one array of these in the order of its text, so it takes no allocation per value.
struct JsonValue {
  enum class Kind : uint8_t { Null, Flag, Number, OtherNumber, String, Array, Object };

  /// The value after this one and all that it holds.
  const JsonValue *next() const { return this + 1 + (kind >= Kind::Array ? number : 0); }

  Kind kind = Kind::Null;
  /// For a string its length, and for an array or object how many of the values after it it holds.
  uint32_t number = 0;
  const char *text = nullptr;
};

namespace {

using Kind = JsonValue::Kind;

/// Far above any vocabulary, and low enough that a damaged id cannot exhaust memory.
constexpr unsigned kLargestNumber = 1 << 24;
constexpr size_t kDeepestNesting = 64;

constexpr JsonValue kNull;

struct DocumentBuilder : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, DocumentBuilder> {
  // NOLINTBEGIN(readability-identifier-naming): the reader calls these by name.
  bool Default() { return add({Kind::OtherNumber}); }
  bool Null() { return add(kNull); }
  bool Bool(bool flag) { return add({Kind::Flag, flag}); }
  bool Uint(unsigned n) { return n < kLargestNumber ? add({Kind::Number, n}) : Default(); }
  bool String(const char *text, unsigned size, bool) { return add({Kind::String, size, text}); }
  bool StartArray() { return open(Kind::Array); }
  bool StartObject() { return open(Kind::Object); }
  bool EndArray(unsigned) { return close(); }
  bool EndObject(unsigned) { return close(); }
  // NOLINTEND(readability-identifier-naming)

  bool add(JsonValue value) {
    values.push_back(value);
    return true;
  }

  bool open(Kind kind) {
    unclosed.push_back(values.size());
    return add({kind}) && unclosed.size() <= kDeepestNesting;
  }

  bool close() {
    values[unclosed.back()].number = values.size() - unclosed.back() - 1;
    unclosed.pop_back();
    return true;
  }

  std::vector<JsonValue> values;
  std::vector<size_t> unclosed;
};

} // namespace

void JsonNode::parse(std::string_view json, const std::function<void(JsonNode)> &use) {
  std::string buffer(json); // Strings are unescaped in place.
  rapidjson::InsituStringStream stream(buffer.data());
  // Skipped in the stream, so that an error's offset still counts from the file's start.
  stream.src_ += json.size() - withoutByteOrderMark(json).size();
  DocumentBuilder builder;
  builder.values.reserve(json.size() / 8);
  rapidjson::ParseResult result =
      rapidjson::Reader().Parse<rapidjson::kParseInsituFlag>(stream, builder);
  if (result.IsError())
    fail("bad JSON at offset {}: {}", result.Offset(),
         builder.unclosed.size() > kDeepestNesting ? "It is nested too deeply."
                                                   : rapidjson::GetParseError_En(result.Code()));
  use(JsonNode(builder.values.data(), "the top level"));
}

void JsonNode::expect(bool holds, std::string_view what) const {
  if (!holds)
    fail("expected {} in '{}'", what, key);
}

JsonNode JsonNode::operator[](const char *member) const {
  JsonNode result(&kNull, member);
  forEachMember([&](std::string_view name, JsonNode node) {
    if (name == member)
      result.value = node.value;
  });
  return result;
}

bool JsonNode::isNull() const { return value->kind == Kind::Null; }

bool JsonNode::isString() const { return value->kind == Kind::String; }

std::string_view JsonNode::bytes() const {
  expect(isString(), "a string");
  return {value->text, value->number};
}

std::string_view JsonNode::string() const {
  checkUtf8(bytes());
  return bytes();
}

bool JsonNode::flag(bool fallback) const {
  expect(isNull() || value->kind == Kind::Flag, "true or false");
  return isNull() ? fallback : value->number != 0;
}

int32_t JsonNode::number() const {
  expect(value->kind == Kind::Number, "a whole number below 2^24");
  return static_cast<int32_t>(value->number);
}

Regex JsonNode::pattern() const {
  if (JsonNode literal = (*this)["String"]; !literal.isNull())
    return Regex::literal(literal.string());
  JsonNode regex = (*this)["Regex"];
  if (regex.isString())
    return Regex(regex.string());
  // Only in Oniguruma's syntax does `^` match after every line end.
  bool byLine = regex["syntax"].string() == "oniguruma";
  return Regex(std::string(byLine ? "" : "(?-m)").append(regex["pattern"].string()));
}

std::pair<std::string_view, std::string_view> JsonNode::pair() const {
  expect(value->kind == Kind::Array && value->number == 2, "two strings");
  return {JsonNode(value + 1, key).bytes(), JsonNode(value + 2, key).bytes()};
}

std::vector<JsonNode> JsonNode::items() const {
  expect(value->kind == Kind::Array, "an array");
  std::vector<JsonNode> result;
  for (const JsonValue *item = value + 1; item != value->next(); item = item->next())
    result.push_back({item, key});
  return result;
}

void JsonNode::forEachMember(const std::function<void(std::string_view, JsonNode)> &use) const {
  expect(value->kind == Kind::Object, "an object");
  for (const JsonValue *name = value + 1; name != value->next(); name = name[1].next())
    use(JsonNode(name, key).string(), JsonNode(name + 1, key));
}

std::vector<JsonNode> JsonNode::steps(const char *list) const {
  if (isNull())
    return {};
  if (type() != "Sequence")
    return {*this};
  std::vector<JsonNode> result;
  for (JsonNode item : (*this)[list].items())
    for (JsonNode step : item.steps(list))
      result.push_back(step);
  return result;
}

} // namespace tenon::text
