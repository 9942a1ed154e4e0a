#include "compiler/import/Config.h"

#include "runtime/Error.h"

#include <nlohmann/json.hpp>

#include <cfloat>
#include <cmath>

using nlohmann::json;

namespace tenon::models {

static bool isIntegerIn(const json &value, Range range) {
  if (!value.is_number())
    return false;
  // Some writers spell 10000 as 10000.0.
  auto number = value.get<double>();
  return number == std::floor(number) && number >= double(range.least) &&
         number <= double(range.most);
}

static std::string describe(const json &value) {
  constexpr size_t kLongest = 120;
  if (std::ranges::any_of(value, [](const json &part) { return part.is_structured(); }))
    return std::string("an ") + value.type_name();
  std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

Config::Config(std::string_view text, std::string file) : file(std::move(file)) {
  try {
    object = std::make_shared<json>(json::parse(text));
  } catch (const json::exception &error) {
    fail("'{}' is not valid JSON: {}", this->file, error.what());
  }
  if (!object->is_object())
    fail("'{}' must hold a JSON object", this->file);
}

Config Config::withDefaults(std::string_view values) const {
  Config result = *this;
  json merged = json::parse(values);
  if (defaults)
    merged.update(*defaults);
  result.defaults = std::make_shared<json>(std::move(merged));
  return result;
}

Config Config::operator[](std::string_view key) const {
  const json *value = find(key);
  if (value && !value->is_object())
    refuse(key, "must be an object");
  Config child = *this;
  child.object = {object, value};
  child.defaults = nullptr;
  (child.path += key) += '.';
  return child;
}

const json *Config::find(std::string_view key) const {
  for (const json *source : {object.get(), defaults.get()})
    if (source)
      if (auto found = source->find(key); found != source->end() && !found->is_null())
        return &*found;
  return nullptr;
}

const json &Config::require(std::string_view key) const {
  const json *value = find(key);
  if (!value)
    refuse(key, "the model needs it");
  return *value;
}

void Config::refuse(std::string_view key, std::string_view rule) const {
  const json *value = find(key);
  fail("in '{}', {}{} is {}, but {}", file, path, key, value ? describe(*value) : "missing", rule);
}

std::vector<std::string> Config::keys() const {
  std::vector<std::string> names;
  if (!object)
    return names;
  for (const auto &[name, value] : object->items())
    if (!value.is_null())
      names.push_back(name);
  return names;
}

bool Config::is(std::string_view key, std::string_view json) const {
  return has(key) && require(key) == nlohmann::json::parse(json);
}

bool Config::flag(std::string_view key) const {
  if (!require(key).is_boolean())
    refuse(key, "must be true or false");
  return require(key).get<bool>();
}

int64_t Config::integer(std::string_view key, Range range) const {
  if (!isIntegerIn(require(key), range))
    refuse(key, std::format("must be an integer from {} to {}", range.least, range.most));
  return require(key).get<int64_t>();
}

double Config::number(std::string_view key, bool orZero) const {
  double value = require(key).is_number() ? require(key).get<double>() : NAN;
  if ((value >= FLT_MIN && value <= FLT_MAX) || (orZero && value == 0))
    return value;
  refuse(key, orZero ? "must be zero or a positive float32 number"
                     : "must be a positive float32 number");
}

std::string Config::text(std::string_view key) const {
  if (!require(key).is_string())
    refuse(key, "must be a string");
  return require(key).get<std::string>();
}

std::vector<int64_t> Config::integers(std::string_view key, Range range) const {
  std::vector<int64_t> values;
  if (!has(key))
    return values;
  // Iterating over a number gives that number.
  for (const json &value : require(key)) {
    if (require(key).is_object() || !isIntegerIn(value, range))
      refuse(key, std::format("must list integers from {} to {}", range.least, range.most));
    values.push_back(value.get<int64_t>());
  }
  return values;
}

std::vector<std::string> Config::texts(std::string_view key) const {
  const json &list = require(key);
  if (!list.is_array() || !std::ranges::all_of(list, &json::is_string))
    refuse(key, "must list strings");
  return list.get<std::vector<std::string>>();
}

std::vector<Config> Config::objects(std::string_view key) const {
  std::vector<Config> children;
  if (!has(key))
    return children;
  if (!require(key).is_array() || !std::ranges::all_of(require(key), &json::is_object))
    refuse(key, "must list objects");
  for (const json &value : require(key)) {
    Config &child = children.emplace_back(*this);
    child.object = {object, &value};
    child.defaults = nullptr;
    child.path += std::format("{}.{}.", key, children.size() - 1);
  }
  return children;
}

void Config::allowOnly(std::string_view supported) const {
  json values = json::parse(supported);
  for (const auto &[key, value] : values.items())
    if (has(key) && require(key) != value)
      refuse(key,
             value.is_null() ? "that is not supported" : "only " + value.dump() + " is supported");
}

} // namespace tenon::models
