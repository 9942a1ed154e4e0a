#pragma once

#include "runtime/text/Tokenizer.h"

namespace tenon::chat {

/// The tokens of a tokenizer that give a conversation its structure, in any format.
class Markers {
public:
  explicit Markers(const Tokenizer &tokenizer);

private:
  friend class Prompt;

  struct Marker {
    std::string_view spelling;
    int32_t id;
  };
  const Tokenizer &tokenizer;
  std::vector<Marker> present;
};

/// Collects a prompt, keeping the format's markers apart from what the messages say.
class Prompt {
public:
  explicit Prompt(const Markers &markers) : markers(markers) {}

  /// Writes the format's own `markup`, with the next of `texts` for each `{}`. A marker becomes its
  /// token only in `markup`, and only if the tokenizer has one for it.
  void write(std::string_view markup, const auto &...texts) {
    (writeField(markup, texts), ...);
    writeMarkup(markup);
  }
  void writeText(std::string_view text) { parts.emplace_back(std::string(text)); }
  void writeBos(std::string_view marker);
  /// The tokenizer's own BOS, for a format that has none.
  void writeBos();

  std::vector<int32_t> encode() const;
  /// With each marker spelled out.
  std::string text() const;
  /// Empty if none was written.
  std::string_view bos() const { return bosSpelling; }

private:
  void writeField(std::string_view &markup, std::string_view text);
  void writeMarkup(std::string_view markup);

  const Markers &markers;
  std::vector<PromptPart> parts;
  std::string_view bosSpelling;
};

} // namespace tenon::chat
