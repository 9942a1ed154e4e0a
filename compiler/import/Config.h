// Reads config.json. Every error names the file and the key.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::models {

struct Range {
  int64_t least, most;
};

/// Far above any real model, and low enough that no index within a row overflows.
constexpr Range kWidths{1, 1 << 20};
constexpr Range kHeadCounts{1, 1 << 10};
constexpr Range kHeadWidths{2, 1 << 10};
constexpr Range kLayerCounts{1, 512};
constexpr Range kExpertCounts{1, 4096};
constexpr int64_t kMostPicks = 32;
constexpr Range kVocabularies{1, 1 << 24};
constexpr Range kLengths{1, 1 << 30};

/// One JSON object. A key whose value is null counts as absent, and reading an absent key fails.
class Config {
public:
  /// `file` is for errors.
  Config(std::string_view text, std::string file);

  /// This object, with the keys of the JSON object `defaults` wherever it lacks them.
  Config withDefaults(std::string_view defaults) const;
  /// The object under `key`, which is empty if the key is absent.
  Config operator[](std::string_view key) const;
  /// The settings of the text model, which multimodal releases nest.
  Config textModel() const { return has("text_config") ? (*this)["text_config"] : *this; }

  /// Without its defaults.
  const nlohmann::json &asJson() const { return *object; }

  bool has(std::string_view key) const { return find(key) != nullptr; }
  /// Those of this object, without its defaults.
  std::vector<std::string> keys() const;
  /// Whether the key has the value that `json` spells.
  bool is(std::string_view key, std::string_view json) const;
  bool flag(std::string_view key) const;
  int64_t integer(std::string_view key, Range range) const;
  /// A number that float32 can hold. It must be positive, or with `orZero` not negative.
  double number(std::string_view key, bool orZero = false) const;
  std::string text(std::string_view key) const;
  /// A list, in which one integer may stand alone. Empty if the key is absent.
  std::vector<int64_t> integers(std::string_view key, Range range) const;
  std::vector<std::string> texts(std::string_view key) const;
  /// A list of objects. Empty if the key is absent.
  std::vector<Config> objects(std::string_view key) const;

  /// The value that goes with the key's text.
  template <typename Value>
  Value choose(std::string_view key,
               const std::vector<std::pair<std::string_view, Value>> &choices) const {
    std::string chosen = text(key);
    std::string names;
    for (const auto &[name, value] : choices) {
      if (name == chosen)
        return value;
      (names += names.empty() ? "" : ", ") += name;
    }
    refuse(key, "must be one of: " + names);
  }

  /// Fails if a key of the JSON object `supported` has any other value here.
  void allowOnly(std::string_view supported) const;
  /// Fails with "KEY is VALUE, but `rule`".
  [[noreturn]] void refuse(std::string_view key, std::string_view rule) const;

private:
  const nlohmann::json *find(std::string_view key) const;
  const nlohmann::json &require(std::string_view key) const;

  std::shared_ptr<const nlohmann::json> object, defaults;
  std::string file, path;
};

} // namespace tenon::models
