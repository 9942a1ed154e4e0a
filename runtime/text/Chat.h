#pragma once

#include "runtime/text/Tokenizer.h"

#include <filesystem>

namespace tenon {

enum class Role : uint8_t { System, User, Assistant };

struct Message {
  Role role;
  std::string content;
};

struct ChatStyle;

/// Turns a conversation into the tokens that a model was trained on.
class ChatFormat {
public:
  /// Recognizes the checkpoint's `chatTemplate`. If that is empty, uses the format called `name`:
  /// `chatml`, `llama3`, `gemma` or `deepseek`. Fails if there is neither, if the template is not
  /// known, or if the tokenizer lacks the format's markers. `tokenizer` must outlive the format.
  ChatFormat(const Tokenizer &tokenizer, std::string_view chatTemplate, std::string_view name = {});

  /// The conversation, up to where the assistant's reply begins. It must be an optional system
  /// message and then user and assistant messages in turn, ending with the user's.
  std::vector<int32_t> encode(std::span<const Message> messages) const;

  /// The token with which the model ends its reply.
  int32_t endOfTurn() const;

private:
  const Tokenizer *tokenizer;
  std::shared_ptr<const ChatStyle> style;
  std::vector<int32_t> markers;
};

/// The chat template of the checkpoint in `folder`, or an empty string if it has none.
std::string readChatTemplate(const std::filesystem::path &folder);

} // namespace tenon
