#pragma once

#include "runtime/text/Tokenizer.h"

#include <filesystem>

namespace tenon {

enum class Role : uint8_t { System, User, Assistant, Tool };

struct ToolCall {
  std::string id;
  std::string name;
  /// The text of a JSON object. An empty text stands for `{}`.
  std::string arguments;
};

struct Message {
  Role role;
  std::string content;
  /// What an assistant thought first. The format decides whether the model sees it again.
  std::string reasoning;
  std::vector<ToolCall> calls;
  /// The call that a tool's message answers.
  std::string callId;
};

struct ChatOptions {
  /// The JSON text of each tool, as OpenAI's API has it: `{"type": "function", "function": {...}}`.
  std::vector<std::string> tools;
  /// Whether the model reasons before it answers. The default is the template's own.
  std::optional<bool> thinking;
  /// OpenAI's `reasoning_effort`, or empty. `none` turns thinking off, and any other turns it on.
  std::string effort;
};

namespace chat {
class Markers;
class Style;
class Witness;
} // namespace chat

/// Turns a conversation into the tokens that a model was trained on. Safe to share between threads.
class ChatFormat {
public:
  /// Recognizes the checkpoint's `chatTemplate`. If that is empty, uses the format called `name`:
  /// `chatml`, `llama3`, `gemma` or `deepseek`. Fails if there is neither, if the template is not
  /// known, or if the tokenizer lacks the format's markers. `tokenizer` must outlive the format.
  ChatFormat(const Tokenizer &tokenizer, std::string_view chatTemplate, std::string_view name = {});

  /// The conversation, up to where the assistant's reply begins. Fails if it leaves nothing to
  /// reply to, if the format cannot express it or the options, or if the template gives other text.
  std::vector<int32_t> encode(std::span<const Message> messages,
                              const ChatOptions &options = {}) const;

  /// The token with which the model ends its reply.
  int32_t endOfTurn() const { return ends.front(); }
  /// Every token that ends a reply, including those that wait for a tool's result.
  std::vector<int32_t> endTokens() const { return ends; }

private:
  friend class ReplyParser;

  std::shared_ptr<const chat::Style> style;
  std::shared_ptr<const chat::Markers> markers;
  /// Null if there is no template.
  std::shared_ptr<const chat::Witness> witness;
  std::vector<int32_t> ends;
};

/// The chat template of the checkpoint in `folder`, or an empty string if it has none.
std::string readChatTemplate(const std::filesystem::path &folder);

} // namespace tenon
