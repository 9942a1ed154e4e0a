#pragma once

#include "runtime/text/chat/Json.h"

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace tenon::chat::jinja {

class Value;
struct Arguments;

using List = std::vector<Value>;
using Dict = std::vector<std::pair<std::string, Value>>;
using Function = std::function<Value(const Arguments &)>;
/// The only thing that a template can change.
struct Namespace {
  Dict members;
};

/// A value with Python's meaning, which is cheap to copy. What Python would raise, it fails on.
class Value {
public:
  /// Jinja's `Undefined`.
  Value() = default;
  Value(std::nullptr_t) : data(nullptr) {}
  Value(std::same_as<bool> auto flag) : data(flag) {}
  Value(int64_t integer) : data(integer) {}
  Value(std::string text);
  Value(std::string_view text) : Value(std::string(text)) {}
  Value(const char *text) : Value(std::string(text)) {}
  Value(List list);
  Value(Dict dict);
  Value(Namespace initial);
  Value(Function function);

  static Value fromJson(const Json &json);
  /// A list that is true even if it is empty.
  static Value generator(List list);

  /// The content if it is a `T`, or null.
  template <typename T>
  const T *as() const {
    if constexpr (std::is_class_v<T>) {
      auto *shared = std::get_if<std::shared_ptr<T>>(&data);
      return shared ? shared->get() : nullptr;
    } else {
      return std::get_if<T>(&data);
    }
  }
  bool isDefined() const { return data.index() != 0; }
  bool isTrue() const;
  std::optional<long double> number() const;

  /// These fail on any other type.
  const std::string &string() const;
  int64_t integer() const;
  const Dict &dict() const;

  /// Python's `str`.
  std::string text() const;
  /// `level` is how deep this value lies in the one that is asked for.
  Json json(size_t level = 0) const;
  /// What a loop over it visits.
  List elements() const;
  int64_t length() const;
  bool contains(const Value &part) const;

  /// `value[key]` and `value.name`.
  Value item(const Value &key) const;
  Value attribute(std::string_view name) const;
  Value slice(const Value &start, const Value &stop, const Value &step) const;
  void setAttribute(std::string_view name, Value value) const;

  bool operator==(const Value &other) const;
  bool operator<(const Value &other) const;
  Value operator+(const Value &other) const;

  /// Fails, saying that this value cannot be used for `purpose`.
  [[noreturn]] void refuse(std::string_view purpose) const;

private:
  void hold(const Value &part);

  std::variant<std::monostate, std::nullptr_t, bool, int64_t, uint64_t, double,
               std::shared_ptr<std::string>, std::shared_ptr<List>, std::shared_ptr<Dict>,
               std::shared_ptr<Namespace>, std::shared_ptr<Function>>
      data;
  /// Bounded, since values are destroyed by recursion.
  uint8_t depth = 0;
  bool isGenerator = false;
};

struct Arguments {
  /// The value of each of `names`, which is undefined if it was not given. Fails on any other.
  List bind(std::span<const std::string_view> names) const;
  template <size_t N>
  List bind(const std::string_view (&names)[N]) const {
    return bind(std::span<const std::string_view>(names));
  }

  List positional;
  Dict named;
};

const Value *find(const Dict &dict, std::string_view key);
void assign(Dict &dict, std::string_view key, Value value);

} // namespace tenon::chat::jinja
