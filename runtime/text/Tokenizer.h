#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tenon {

struct EncodeOptions {
  /// Whether the text of a special token stands for that token.
  bool parseSpecial = true;
  /// Whether to add what the post-processor puts around a text, which is usually just a BOS. A text
  /// that itself starts with that BOS does not get a second one.
  bool addBos = true;
};

/// A control token, or text in which nothing is read as a control token.
using PromptPart = std::variant<int32_t, std::string>;

/// How a tokenizer.json turns a token back into bytes.
struct TokenDecoding {
  /// The text that stands for a space in the vocabulary, if any.
  std::string space;
  bool byteLevel = false;
  bool byteFallback = false;
  /// Whether the space that encoding put before a text is removed again.
  bool stripsLeadingSpace = false;
};

/// The BPE tokenizer that a tokenizer.json describes. Safe to share between threads.
class Tokenizer {
public:
  /// Fails if `json` is damaged or has a step that is not implemented, which the error names.
  explicit Tokenizer(std::string_view json);
  Tokenizer(Tokenizer &&) noexcept;
  Tokenizer &operator=(Tokenizer &&) noexcept;
  ~Tokenizer();

  /// Fails if `text` is not valid UTF-8.
  std::vector<int32_t> encode(std::string_view text, EncodeOptions options = {}) const;

  /// Encodes the parts as one text, and adds no BOS. Within the text parts, special tokens stay
  /// text, as do the added tokens whose spelling `isReserved`.
  std::vector<int32_t> encodeParts(std::span<const PromptPart> parts,
                                   bool (*isReserved)(std::string_view)) const;

  /// One more than the largest id. A model's vocabulary may be padded beyond this.
  int32_t size() const;
  /// The token as tokenizer.json writes it. Empty for an id that has no token.
  std::string_view spelling(int32_t id) const;
  std::optional<int32_t> find(std::string_view spelling) const;
  bool isSpecial(int32_t id) const;
  const TokenDecoding &decoding() const;

private:
  struct Pipeline;
  std::unique_ptr<const Pipeline> pipeline;
};

} // namespace tenon
