#include "runtime/server/Fields.h"

#include "runtime/Files.h"

#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

namespace tenon::server {
namespace {

/// Copying and printing JSON recurse, and an object that keeps its order is searched linearly.
constexpr size_t kDeepest = 64, kMostMembers = 1024;

/// RapidJSON looks for these names.
// NOLINTBEGIN(readability-identifier-naming)
struct ShapeCheck : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, ShapeCheck> {
  bool StartArray() {
    if (++depth > kDeepest)
      throw Refusal(400, std::format("the body is nested more than {} deep", kDeepest));
    return true;
  }
  bool EndArray(size_t) {
    --depth;
    return true;
  }
  bool StartObject() { return StartArray(); }
  bool EndObject(size_t members) {
    if (members > kMostMembers)
      throw Refusal(400,
                    std::format("the body has an object of more than {} members", kMostMembers));
    return EndArray(0);
  }

  size_t depth = 0;
};
// NOLINTEND(readability-identifier-naming)

const Json kNull, kEmptyObject = Json::object();

} // namespace

Json parseBody(std::string_view text) {
  text = withoutByteOrderMark(text);
  rapidjson::MemoryStream stream(text.data(), text.size());
  ShapeCheck check;
  if (auto result = rapidjson::Reader().Parse<rapidjson::kParseNumbersAsStringsFlag>(stream, check);
      !result)
    throw Refusal(400,
                  std::format("the body is not JSON: it goes wrong at byte {}", result.Offset()));
  try {
    return Json::parse(text);
  } catch (const Json::exception &error) {
    throw Refusal(400, std::format("the body is not JSON: {:.200}", error.what()));
  }
}

std::string dump(const Json &value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Fields::Fields(const Json &object, std::string path) : members(&object), path(std::move(path)) {
  if (!object.is_object())
    throw Refusal(
        400, (this->path.empty() ? "the body" : "'" + this->path + "'") + " must be a JSON object",
        this->path);
}

void Fields::refuse(const std::string &name, std::string_view rule) const {
  throw Refusal(400, std::format("'{}' {}", pathOf(name), rule), pathOf(name));
}

const Json &Fields::any(const std::string &name) {
  known.insert(name);
  auto found = members->find(name);
  return found == members->end() ? kNull : *found;
}

std::optional<bool> Fields::flag(const std::string &name) {
  const Json &value = any(name);
  if (value.is_null())
    return std::nullopt;
  if (!value.is_boolean())
    refuse(name, "must be true or false");
  return value.get<bool>();
}

std::optional<int64_t> Fields::integer(const std::string &name, int64_t least, int64_t most) {
  const Json &value = any(name);
  if (value.is_null())
    return std::nullopt;
  if (!value.is_number_integer() ||
      (value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX) ||
      value.get<int64_t>() < least || value.get<int64_t>() > most)
    refuse(name, std::format("must be a whole number from {} to {}", least, most));
  return value.get<int64_t>();
}

std::optional<double> Fields::number(const std::string &name, double least, double most) {
  const Json &value = any(name);
  if (value.is_null())
    return std::nullopt;
  if (!value.is_number() || value.get<double>() < least || value.get<double>() > most)
    refuse(name, std::format("must be a number from {} to {}", least, most));
  return value.get<double>();
}

std::optional<std::string> Fields::text(const std::string &name) {
  return any(name).is_null() ? std::nullopt : std::optional(requiredText(name));
}

std::string Fields::requiredText(const std::string &name) {
  if (!any(name).is_string())
    refuse(name, "must be a string");
  return any(name).get<std::string>();
}

Fields Fields::object(const std::string &name) {
  return Fields(any(name).is_null() ? kEmptyObject : any(name), pathOf(name));
}

std::vector<Fields> Fields::objects(const std::string &name) {
  const Json &list = any(name);
  if (!list.is_null() && !list.is_array())
    refuse(name, "must be a list");
  std::vector<Fields> items;
  for (const Json &item : list)
    items.emplace_back(item, std::format("{}[{}]", pathOf(name), items.size()));
  return items;
}

void Fields::allowOnly(std::string_view neutral) {
  Json values = Json::parse(neutral);
  for (const auto &[name, value] : values.items())
    if (!any(name).is_null() && any(name) != value)
      refuse(name, "is not supported with any value but " + value.dump());
}

void Fields::finish() const {
  for (const auto &[name, value] : members->items())
    if (!value.is_null() && !known.contains(name))
      refuse(name, "is not supported");
}

} // namespace tenon::server
