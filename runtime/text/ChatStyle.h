#pragma once

#include <array>
#include <string>
#include <string_view>

namespace tenon {

/// The tokens that give a conversation its structure, in all formats. A message cannot write one.
inline constexpr auto kChatMarkers = std::to_array<std::string_view>({
    "<｜begin▁of▁sentence｜>",
    "<｜end▁of▁sentence｜>",
    "<｜System｜>",
    "<｜User｜>",
    "<｜Assistant｜>",
    "<think>",
    "</think>",
    "<|im_start|>",
    "<|im_end|>",
    "<|begin_of_text|>",
    "<|start_header_id|>",
    "<|end_header_id|>",
    "<|eot_id|>",
    "<bos>",
    "<start_of_turn>",
    "<end_of_turn>",
});

/// What a chat format writes around the messages.
struct ChatStyle {
  struct Turn {
    std::string before;
    std::string after;
  };

  /// Whether the start is the tokenizer's own BOS, which the template does not spell out.
  bool startsWithBos = false;
  std::string start;
  Turn system;
  Turn user;
  Turn assistant;
  /// Asks for the next reply.
  std::string reply;
  std::string endOfTurn;

  /// Whether a conversation without a system message gets `defaultSystem` as one.
  bool needsSystem = false;
  std::string defaultSystem;
  /// Whether the system turn goes inside the first user turn, as it is.
  bool systemInUserTurn = false;
  /// Whether the system turn opens with today's date and an empty line.
  bool writesDate = false;
  /// Whether white space around a message is dropped.
  bool trims = false;
  /// Whether earlier replies lose everything up to `</think>`, and the newlines after that.
  bool dropsReasoning = false;
  bool dropsNewlinesAfterReasoning = false;
};

/// The style that a Jinja chat template writes. Fails if it is not one that Tenon knows.
ChatStyle recognizeChatStyle(std::string_view chatTemplate);

/// `hasSystemMarker` tells whether the tokenizer has DeepSeek's, which came with V4.1.
ChatStyle chatStyleNamed(std::string_view name, bool hasSystemMarker);

} // namespace tenon
