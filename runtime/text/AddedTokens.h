#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace tenon::text {

/// A token that is cut out of a text before the rest is split and merged.
struct AddedToken {
  int32_t id;
  std::string content;
  bool special;
  /// Whether it counts only when no letter or digit touches it.
  bool singleWord;
  /// Whether it takes the white space on that side with it.
  bool stripsLeft;
  bool stripsRight;
};

/// Finds added tokens in a text, leftmost first and longest among those.
class AddedTokenFinder {
public:
  using Filter = std::function<bool(const AddedToken &)>;

  /// `token` must outlive the finder.
  void add(std::string_view pattern, const AddedToken &token);

  /// Appends the ids of the tokens in `text` that `accepts`, and in between calls `encodeText` with
  /// the other parts of `text`.
  void encode(std::string_view text, const Filter &accepts,
              const std::function<void(std::string_view)> &encodeText,
              std::vector<int32_t> &ids) const;

private:
  /// The longest token that `text` starts with, if any, and its length.
  std::pair<const AddedToken *, size_t> matchStart(std::string_view text) const;

  /// A trie. `edges` maps a node and a byte to the next node, and node 0 is the root.
  std::vector<const AddedToken *> nodes{nullptr};
  std::unordered_map<size_t, size_t> edges;
};

} // namespace tenon::text
