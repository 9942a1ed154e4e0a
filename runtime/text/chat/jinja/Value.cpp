#include "runtime/text/chat/jinja/Value.h"

#include "runtime/Error.h"
#include "runtime/text/Unicode.h"
#include "runtime/text/chat/jinja/Budget.h"

#include <algorithm>
#include <ranges>

namespace tenon::chat::jinja {
namespace {

constexpr uint8_t kMaxDepth = 2 * kMaxJsonDepth;

std::u32string characters(std::string_view text) {
  spendBytes(text.size());
  std::u32string all;
  while (!text.empty())
    all += text::popFront(text);
  return all;
}

std::string utf8(std::u32string_view all) {
  std::string text;
  for (char32_t character : all)
    text::appendUtf8(text, character);
  return text;
}

template <typename Sequence>
Sequence sliceOf(const Sequence &all, const Value &start, const Value &stop, const Value &step) {
  auto given = [](const Value &bound) { return !bound.as<std::nullptr_t>(); };
  int64_t size = std::ssize(all);
  int64_t stride = given(step) ? std::clamp(step.integer(), -size - 1, size + 1) : 1;
  if (stride == 0)
    step.refuse("the step of a slice, being zero");
  int64_t low = stride > 0 ? 0 : -1, high = low + size;
  auto place = [&](const Value &bound, int64_t otherwise) {
    if (!given(bound))
      return otherwise;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? size : 0), low, high);
  };
  int64_t end = place(stop, stride > 0 ? high : low);
  Sequence part;
  for (int64_t i = place(start, stride > 0 ? low : high); (end - i) * stride > 0; i += stride)
    part.push_back(all[i]);
  return part;
}

/// Python's `repr`, except of strings that need an escape.
std::string quoted(const Value &value) {
  const std::string *text = value.as<std::string>();
  if (!text)
    return value.isDefined() ? value.text() : "Undefined";
  if (std::ranges::any_of(*text,
                          [](char c) { return c < ' ' || c > '~' || c == '\'' || c == '\\'; }))
    value.refuse("a part of a printed list");
  return "'" + *text + "'";
}

} // namespace

Value::Value(std::string text) {
  checkTextSize(text.size());
  spendBytes(text.size() + 32);
  data = std::make_shared<std::string>(std::move(text));
}

Value::Value(List list) {
  checkListSize(list.size());
  for (const Value &element : list)
    hold(element);
  data = std::make_shared<List>(std::move(list));
}

Value::Value(Dict dict) {
  for (const auto &[key, value] : dict) {
    spendBytes(key.size());
    hold(value);
  }
  data = std::make_shared<Dict>(std::move(dict));
}

Value::Value(Namespace initial) : data(std::make_shared<Namespace>()) {
  for (auto &[name, value] : initial.members)
    setAttribute(name, std::move(value));
}

Value::Value(Function function) : data(std::make_shared<Function>(std::move(function))) {}

void Value::hold(const Value &part) {
  spend();
  // That would allow a cycle.
  if (part.as<Namespace>())
    part.refuse("a part of another value");
  if (part.depth == kMaxDepth)
    fail("it nests too deeply");
  depth = std::max<uint8_t>(depth, part.depth + 1);
}

Value Value::fromJson(const Json &json) {
  if (json.is_array())
    return json | std::views::transform(fromJson) | std::ranges::to<List>();
  if (json.is_object()) {
    Dict dict;
    for (const auto &[key, member] : json.items())
      dict.emplace_back(key, fromJson(member));
    return dict;
  }
  if (json.is_string())
    return json.get<std::string>();
  Value scalar = nullptr;
  if (json.is_boolean())
    scalar.data = json.get<bool>();
  else if (json.is_number_float())
    scalar.data = json.get<double>();
  else if (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX)
    scalar.data = json.get<uint64_t>();
  else if (json.is_number())
    scalar.data = json.get<int64_t>();
  return scalar;
}

Value Value::generator(List list) {
  Value value(std::move(list));
  value.isGenerator = true;
  return value;
}

bool Value::isTrue() const {
  if (std::optional<long double> value = number())
    return *value != 0;
  if (auto *text = as<std::string>())
    return !text->empty();
  if (as<List>() || as<Dict>())
    return isGenerator || length() > 0;
  return isDefined() && !as<std::nullptr_t>();
}

std::optional<long double> Value::number() const {
  return std::visit(
      []<typename T>(const T &held) -> std::optional<long double> {
        if constexpr (std::is_arithmetic_v<T>)
          return held;
        else
          return std::nullopt;
      },
      data);
}

const std::string &Value::string() const {
  if (!as<std::string>())
    refuse("a string");
  spendBytes(as<std::string>()->size());
  return *as<std::string>();
}

int64_t Value::integer() const {
  if (!as<int64_t>())
    refuse("an integer");
  return *as<int64_t>();
}

const Dict &Value::dict() const {
  if (!as<Dict>())
    refuse("a mapping");
  return *as<Dict>();
}

std::string Value::text() const {
  spend();
  if (!isDefined())
    return "";
  if (as<std::string>())
    return string();
  if (as<std::nullptr_t>())
    return "None";
  if (as<bool>())
    return isTrue() ? "True" : "False";
  if (number())
    return toJson(json());
  if (!as<List>() || isGenerator)
    refuse("text");
  return '[' + joined(*as<List>() | std::views::transform(quoted)) + ']';
}

Json Value::json(size_t level) const {
  // Indentation grows with the level.
  spend(1 + level);
  if (auto *list = as<List>(); list && !isGenerator) {
    Json::array_t array;
    for (const Value &element : *list)
      array.push_back(element.json(level + 1));
    return array;
  }
  if (auto *members = as<Dict>()) {
    Json::object_t object;
    for (const auto &[key, value] : *members) {
      spendBytes(key.size());
      object.emplace_back(key, value.json(level + 1));
    }
    return object;
  }
  if (as<std::string>())
    return string();
  return std::visit(
      [&]<typename T>(const T &held) -> Json {
        if constexpr (std::is_scalar_v<T>)
          return held;
        else
          refuse("JSON");
      },
      data);
}

List Value::elements() const {
  size_t size = length();
  checkListSize(size);
  spend(size);
  if (as<List>())
    return *as<List>();
  if (as<Dict>())
    return dict() | std::views::keys | std::ranges::to<List>();
  List all;
  for (char32_t character : characters(text()))
    all.emplace_back(utf8({&character, 1}));
  return all;
}

int64_t Value::length() const {
  if (as<List>())
    return std::ssize(*as<List>());
  if (as<Dict>())
    return std::ssize(dict());
  if (isDefined() && !as<std::string>())
    refuse("a sequence");
  return std::ssize(characters(text()));
}

bool Value::contains(const Value &part) const {
  if (as<std::string>())
    return text::search(string(), part.string()) != std::string_view::npos;
  if (as<Dict>())
    return part.as<std::string>() && find(dict(), part.string());
  return std::ranges::contains(elements(), part);
}

Value Value::item(const Value &key) const {
  if (key.as<std::string>()) {
    const Value *found = as<Dict>() ? find(dict(), key.string()) : nullptr;
    return found ? *found : attribute(key.string());
  }
  if (!isDefined())
    refuse("something with items");
  if (!key.as<int64_t>() || (!as<List>() && !as<std::string>()))
    return {};
  int64_t size = length(), index = key.integer() + (key.integer() < 0 ? size : 0);
  if (index < 0 || index >= size)
    return {};
  return as<List>() ? (*as<List>())[index] : slice(index, index + 1, nullptr);
}

Value Value::attribute(std::string_view name) const {
  if (!isDefined())
    refuse(std::format("something with a '{}'", name));
  // In Python, a method hides the key of that name.
  if (as<Dict>() && (name == "items" || name == "keys" || name == "values" || name == "get"))
    return Function([](const Arguments &) -> Value { fail("it calls a method indirectly"); });
  const Dict *members = as<Namespace>() ? &as<Namespace>()->members : as<Dict>();
  const Value *found = members ? find(*members, name) : nullptr;
  return found ? *found : Value();
}

Value Value::slice(const Value &start, const Value &stop, const Value &step) const {
  if (as<List>())
    return sliceOf(*as<List>(), start, stop, step);
  return utf8(sliceOf(characters(string()), start, stop, step));
}

void Value::setAttribute(std::string_view name, Value value) const {
  if (!as<Namespace>())
    refuse("a namespace");
  if (value.as<Namespace>())
    value.refuse("a part of another value");
  assign(std::get<std::shared_ptr<Namespace>>(data)->members, name, std::move(value));
}

bool Value::operator==(const Value &other) const {
  spend();
  if (number() && other.number())
    return number() == other.number();
  if (as<std::string>() && other.as<std::string>())
    return string() == other.string();
  if (as<List>() && other.as<List>())
    return *as<List>() == *other.as<List>();
  if (as<Dict>() && other.as<Dict>())
    return std::ranges::is_permutation(dict(), other.dict());
  return data == other.data;
}

bool Value::operator<(const Value &other) const {
  if (number() && other.number())
    return number() < other.number();
  return string() < other.string();
}

Value Value::operator+(const Value &other) const {
  if (as<std::string>())
    return string() + other.string();
  if (as<List>() && other.as<List>()) {
    List both = *as<List>();
    both.append_range(*other.as<List>());
    return both;
  }
  int64_t sum = 0;
  if (__builtin_add_overflow(integer(), other.integer(), &sum))
    fail("it counts beyond 64 bits");
  return sum;
}

void Value::refuse(std::string_view purpose) const {
  constexpr std::array kTypes{"an undefined value", "none",        "a boolean", "an integer",
                              "a large integer",    "a float",     "a string",  "a list",
                              "a mapping",          "a namespace", "a function"};
  fail("it uses {} as {}", kTypes[data.index()], purpose);
}

List Arguments::bind(std::span<const std::string_view> names) const {
  if (positional.size() > names.size())
    fail("it passes {} arguments where Tenon knows {}", positional.size(), names.size());
  List values = positional;
  values.resize(names.size());
  for (const auto &[name, value] : named) {
    auto place = std::ranges::find(names, name);
    if (place == names.end())
      fail("Tenon does not know the argument '{}'", name);
    values[place - names.begin()] = value;
  }
  return values;
}

const Value *find(const Dict &dict, std::string_view key) {
  spendBytes(dict.size());
  auto found = std::ranges::find(dict, key, &Dict::value_type::first);
  return found == dict.end() ? nullptr : &found->second;
}

void assign(Dict &dict, std::string_view key, Value value) {
  if (const Value *found = find(dict, key))
    *const_cast<Value *>(found) = std::move(value);
  else
    dict.emplace_back(key, std::move(value));
}

} // namespace tenon::chat::jinja
