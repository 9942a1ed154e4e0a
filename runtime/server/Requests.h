// OpenAI's two kinds of request.
#pragma once

#include "runtime/server/Engine.h"
#include "runtime/server/Fields.h"
#include "runtime/text/Chat.h"

#include <expected>

namespace tenon::server {

/// What requests may know of the model. Safe to share between threads.
struct Served {
  Served(const Model &model, std::string name);
  Served(const Served &) = delete;
  Served &operator=(const Served &) = delete;
  ~Served() = default;

  const fb::ArtifactT &artifact;
  std::string name;
  int64_t context;
  std::optional<Tokenizer> tokenizer;
  /// Or why the model cannot chat.
  std::expected<ChatFormat, std::string> chat;
};

struct Completion {
  bool isChat = false;
  Order order;
  std::vector<Message> messages;
  ChatOptions chat;
  std::vector<std::string> stops;
  bool oneCall = false;
  bool streams = false, streamsUsage = false, returnsIds = false;
};

Completion readChatRequest(const Json &body, const Served &served);
Completion readTextRequest(const Json &body, const Served &served);

} // namespace tenon::server
