#include "runtime/text/JsonNode.h"

#include "runtime/Error.h"
#include "runtime/text/Unicode.h"

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <variant>

namespace tenon::text {

struct JsonValue {
  struct Array {
    std::vector<JsonValue> items;
  };
  struct Object {
    std::vector<JsonValue> keysAndValues;
  };
  /// A number that cannot be an id.
  struct OtherNumber {};

  std::variant<std::monostate, bool, int32_t, OtherNumber, std::string_view, Array, Object> data;
};

namespace {

/// Far above any vocabulary, and low enough that a damaged id cannot exhaust memory.
constexpr unsigned kLargestNumber = 1 << 24;
constexpr int kDeepestNesting = 64;

const JsonValue kNull;

/// RapidJSON's own document class does not compile with a recent Clang, so this builds the tree.
struct TreeBuilder : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, TreeBuilder> {
  // NOLINTBEGIN(readability-identifier-naming): the reader calls these by name.
  bool Default() { return push({JsonValue::OtherNumber()}); }
  bool Null() { return push({}); }
  bool Bool(bool flag) { return push({flag}); }
  bool Uint(unsigned n) { return n < kLargestNumber ? push({static_cast<int32_t>(n)}) : Default(); }
  bool String(const char *text, size_t size, bool) { return push({std::string_view(text, size)}); }
  bool StartArray() { return ++depth <= kDeepestNesting; }
  bool StartObject() { return StartArray(); }
  bool EndArray(size_t count) { return push({JsonValue::Array{close(count)}}); }
  bool EndObject(size_t count) { return push({JsonValue::Object{close(2 * count)}}); }
  // NOLINTEND(readability-identifier-naming)

  bool push(JsonValue value) {
    stack.push_back(std::move(value));
    return true;
  }

  std::vector<JsonValue> close(size_t count) {
    --depth;
    auto first = stack.end() - static_cast<ptrdiff_t>(count);
    std::vector<JsonValue> children(std::move_iterator(first), std::move_iterator(stack.end()));
    stack.erase(first, stack.end());
    return children;
  }

  std::vector<JsonValue> stack;
  int depth = 0;
};

} // namespace

void JsonNode::parse(std::string_view json, const std::function<void(JsonNode)> &use) {
  std::string buffer(json); // The tree's strings are unescaped in place.
  rapidjson::InsituStringStream stream(buffer.data());
  TreeBuilder builder;
  rapidjson::ParseResult result =
      rapidjson::Reader().Parse<rapidjson::kParseInsituFlag>(stream, builder);
  if (result.IsError())
    fail("bad JSON at offset {}: {}", result.Offset(),
         builder.depth > kDeepestNesting ? "It is nested too deeply."
                                         : rapidjson::GetParseError_En(result.Code()));
  use(JsonNode(&builder.stack.back(), "the top level"));
}

template <typename Type>
const Type &JsonNode::as(std::string_view what) const {
  if (const Type *result = std::get_if<Type>(&value->data))
    return *result;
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

bool JsonNode::isNull() const { return std::holds_alternative<std::monostate>(value->data); }

bool JsonNode::isString() const { return std::holds_alternative<std::string_view>(value->data); }

std::string_view JsonNode::string() const {
  auto text = as<std::string_view>("a string");
  checkUtf8(text);
  return text;
}

bool JsonNode::flag(bool fallback) const { return isNull() ? fallback : as<bool>("true or false"); }

int32_t JsonNode::number() const { return as<int32_t>("a whole number below 2^24"); }

Regex JsonNode::pattern() const {
  JsonNode literal = (*this)["String"];
  return literal.isNull() ? Regex((*this)["Regex"].string()) : Regex::literal(literal.string());
}

size_t JsonNode::size() const { return as<JsonValue::Array>("an array").items.size(); }

JsonNode JsonNode::at(size_t index) const {
  if (index >= size())
    fail("expected a longer array in '{}'", key);
  return {&as<JsonValue::Array>("an array").items[index], key};
}

void JsonNode::forEachMember(const std::function<void(std::string_view, JsonNode)> &use) const {
  const std::vector<JsonValue> &items = as<JsonValue::Object>("an object").keysAndValues;
  for (size_t i = 0; i < items.size(); i += 2)
    use(JsonNode(&items[i], key).string(), JsonNode(&items[i + 1], key));
}

std::vector<JsonNode> JsonNode::steps(const char *list) const {
  if (isNull())
    return {};
  if (type() != "Sequence")
    return {*this};
  std::vector<JsonNode> result;
  JsonNode inner = (*this)[list];
  for (size_t i = 0; i < inner.size(); ++i)
    for (JsonNode step : inner.at(i).steps(list))
      result.push_back(step);
  return result;
}

} // namespace tenon::text
