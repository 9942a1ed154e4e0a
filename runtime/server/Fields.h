// Reads a request's JSON, so that whatever is not understood is refused by name.
#pragma once

#include "runtime/server/Http.h"

#include <nlohmann/json.hpp>

#include <set>

namespace tenon::server {

using Json = nlohmann::ordered_json;

/// Refuses what is not JSON, or is nested too deeply to handle safely.
Json parseBody(std::string_view text);

/// Bytes that are not UTF-8 become U+FFFD.
std::string dump(const Json &value);

/// The members of an object. One that is null counts as absent.
class Fields {
public:
  /// `path` names the object in refusals.
  explicit Fields(const Json &object, std::string path = {});

  /// Null if it is absent.
  const Json &any(const std::string &name);
  std::optional<bool> flag(const std::string &name);
  std::optional<int64_t> integer(const std::string &name, int64_t least, int64_t most);
  std::optional<double> number(const std::string &name, double least, double most);
  std::optional<std::string> text(const std::string &name);
  std::string requiredText(const std::string &name);
  /// Empty if it is absent.
  Fields object(const std::string &name);
  std::vector<Fields> objects(const std::string &name);

  /// Each member of `neutral`, a JSON object, is the only value that its field may have.
  void allowOnly(std::string_view neutral);
  /// Refuses any member that has not been asked for.
  void finish() const;
  [[noreturn]] void refuse(const std::string &name, std::string_view rule) const;

  const Json &whole() const { return *members; }

private:
  std::string pathOf(const std::string &name) const {
    return path.empty() ? name : path + "." + name;
  }

  const Json *members;
  std::string path;
  std::set<std::string> known;
};

} // namespace tenon::server
