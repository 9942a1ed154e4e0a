#pragma once

#include "runtime/text/Tokenizer.h"

namespace tenon {

struct DecodeOptions {
  /// Whether special tokens appear in the text.
  bool keepSpecial = false;
  /// Whether the tokens continue an earlier text, so that a space at their start is kept.
  bool continuation = false;
};

/// Turns tokens into text as they arrive. Every piece is valid UTF-8: the bytes of an unfinished
/// character are held back, and bytes that form no character become U+FFFD.
class Detokenizer {
public:
  explicit Detokenizer(const Tokenizer &tokenizer, DecodeOptions options = {});

  /// The text that `id` completes, which may be empty. An id that has no token adds nothing.
  std::string push(int32_t id);
  /// What is still held back. Call it once, after the last token.
  std::string finish();

private:
  const Tokenizer &tokenizer;
  bool keepSpecial;
  bool stripSpace;
  std::string pending;
};

/// What a token stands for, which need not be whole characters.
std::string tokenBytes(const Tokenizer &tokenizer, int32_t id);

/// All the pieces of a `Detokenizer`, joined.
std::string detokenize(const Tokenizer &tokenizer, std::span<const int32_t> ids,
                       DecodeOptions options = {});

} // namespace tenon
