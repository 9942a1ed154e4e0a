#pragma once

#include "runtime/text/chat/Style.h"
#include "runtime/text/chat/jinja/Program.h"

namespace tenon::chat {

/// Holds each prompt to the checkpoint's template. The template's own text cannot be the prompt,
/// since it does not tell the format's markers from those in a message.
class Witness {
public:
  explicit Witness(std::string_view source);

  /// Fails unless the template gives the text of `prompt` for `conversation`, with or without the
  /// BOS.
  void confirm(const Prompt &prompt, const Traits &traits, const Conversation &conversation) const;

private:
  jinja::Program program;
};

} // namespace tenon::chat
