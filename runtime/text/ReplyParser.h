#pragma once

#include "runtime/text/Chat.h"

namespace tenon {

/// Splits a reply into reasoning, content and tool calls as its tokens arrive. The pieces join to
/// the same result however the text falls into tokens, and the whole takes linear time.
///
/// Calls are read only if the options have tools. One that is malformed or unfinished is content.
class ReplyParser {
public:
  /// Texts are valid UTF-8. Calls are whole, and their ids are empty.
  struct Piece {
    std::string reasoning;
    std::string content;
    std::vector<ToolCall> calls;
  };

  /// For the reply to `format.encode(messages, options)`. Only `tokenizer` must outlive the parser.
  ReplyParser(const ChatFormat &format, const Tokenizer &tokenizer,
              std::span<const Message> messages, const ChatOptions &options);
  ReplyParser(ReplyParser &&) noexcept;
  ReplyParser &operator=(ReplyParser &&) noexcept;
  ~ReplyParser();

  /// What `token` completes. Give it every token of the reply but the one that ends it.
  Piece push(int32_t token);
  /// What is still held back. Call it once, after the last token.
  Piece finish();

  /// Whether the model spelled out its end marker in ordinary tokens, as Laguna may. The caller
  /// should then stop generating. Later tokens are ignored.
  bool ended() const;

private:
  class Stream;
  std::unique_ptr<Stream> stream;
};

} // namespace tenon
