// Gemma up to 3, which has neither thoughts nor tools.

#include "runtime/Error.h"
#include "runtime/text/chat/Families.h"

namespace tenon::chat {
namespace {

class Gemma3 : public Style {
public:
  explicit Gemma3(bool hasSystem)
      : Style({.turnMarkers = {"<bos>", "<start_of_turn>"},
               .endOfTurn = "<end_of_turn>",
               .otherEnds = {"<eos>"}}),
        hasSystem(hasSystem) {}

  void write(Prompt &prompt, const Conversation &conversation) const override {
    if (conversation.system && !hasSystem)
      fail("this model's chat format has no system message");
    prompt.writeBos("<bos>");
    for (auto [i, message] : std::views::enumerate(conversation.turns)) {
      if ((message.role == Role::User) != (i % 2 == 0))
        fail("Gemma's chat format needs user and assistant messages in turn, the user's first");
      prompt.write("<start_of_turn>{}\n",
                   message.role == Role::Assistant ? "model" : roleName(message.role));
      if (i == 0 && conversation.system)
        prompt.write("{}\n\n", *conversation.system);
      prompt.write("{}<end_of_turn>\n", strip(message.content));
    }
    prompt.write("<start_of_turn>model\n");
  }

private:
  bool hasSystem;
};

} // namespace

StylePtr gemma3() { return std::make_shared<Gemma3>(true); }

StylePtr gemma3(const Template &source) {
  return std::make_shared<Gemma3>(!source.has("System role not supported"));
}

} // namespace tenon::chat
