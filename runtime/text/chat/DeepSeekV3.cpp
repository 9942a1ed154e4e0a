// DeepSeek from V3 to V3.1, and R1, all without their tools.

#include "runtime/text/chat/Families.h"

namespace tenon::chat {
namespace {

class DeepSeekV3 : public Style {
public:
  explicit DeepSeekV3(const Template &source)
      : Style({.turnMarkers = {"<｜begin▁of▁sentence｜>", "<｜User｜>", "<｜Assistant｜>"},
               .endOfTurn = "<｜end▁of▁sentence｜>"}),
        splitsThought(source.splitsThought()), splitsOnce(source.has("</think>', 1)")),
        headerEndsUserTurn(source.matches(R"(content\W* \+ '<｜Assistant｜>')")) {
    if (source.has("<｜System｜>"))
      traits.turnMarkers.push_back(systemMarker = "<｜System｜>");
    if (source.has("system_prompt"))
      systems = source.has("is_first_sp") ? Systems::Gathered : Systems::LastOnly;

    // V3 never thinks and R1 always does. Later models have a switch, and mark replies with it.
    Template reply = source.replyPart();
    if (reply.has("thinking")) {
      traits.thinking = Thinking::OffByDefault;
      noThought = reply.has("<think></think>") ? "<think></think>" : "</think>";
    } else if (reply.has("<think>")) {
      traits.thinking = Thinking::Always;
    }
  }

  void write(Prompt &prompt, const Conversation &conversation) const override {
    prompt.writeBos("<｜begin▁of▁sentence｜>");
    size_t afterSystem = afterLast(conversation.turns, {Role::System});
    if (systems == Systems::Gathered)
      writeSystem(prompt, gatherSystem(conversation));
    else if (systems == Systems::LastOnly && afterSystem > 0)
      writeSystem(prompt, conversation.turns[afterSystem - 1].content);
    else if (conversation.system)
      writeSystem(prompt, *conversation.system);

    std::string_view header = headerEndsUserTurn ? "" : "<｜Assistant｜>";
    bool afterUser = false;
    for (const Message &message : conversation.turns) {
      if (message.role == Role::User) {
        prompt.write(headerEndsUserTurn ? "<｜User｜>{}<｜Assistant｜>" : "<｜User｜>{}",
                     message.content);
        afterUser = true;
      } else if (message.role == Role::Assistant) {
        if (std::exchange(afterUser, false) || noThought.empty()) {
          prompt.write(header);
          prompt.write(noThought);
        }
        prompt.write("{}<｜end▁of▁sentence｜>", withoutThought(message.content));
      } else if (systems == Systems::InPlace) {
        writeSystem(prompt, message.content);
      }
    }
    prompt.write(header);
    if (traits.thinking == Thinking::Always)
      prompt.write("<think>\n");
    else
      prompt.write(conversation.thinking ? "<think>" : noThought);
  }

  ReplySyntax replySyntax(const Conversation &conversation) const override {
    bool thinking = conversation.thinking;
    if (traits.thinking == Thinking::OffByDefault)
      return thinking ? ReplySyntax{.thought = Thought::Open, .thoughtClose = {"", "</think>"}}
                      : ReplySyntax();
    // R1's first template is like V3's, and leaves it to the model to open its thought.
    return {.thought = thinking ? Thought::Open : Thought::Optional,
            .thoughtOpen = {"", "<think>", "\n"},
            .thoughtClose = {"\n", "</think>", "\n\n"}};
  }

private:
  /// What becomes of several system messages. Unless they stay in place, they go to the front.
  enum class Systems : uint8_t { InPlace, Gathered, LastOnly };

  void writeSystem(Prompt &prompt, std::string_view content) const {
    prompt.write(systemMarker);
    prompt.writeText(content);
  }

  std::string_view withoutThought(std::string_view content) const {
    constexpr std::string_view kClose = "</think>";
    size_t at = splitsOnce ? content.find(kClose) : content.rfind(kClose);
    return splitsThought && at != std::string_view::npos ? content.substr(at + kClose.size())
                                                         : content;
  }

  bool splitsThought;
  /// Whether a thought ends at the first `</think>`, and not the last.
  bool splitsOnce;
  /// Whether each user's message asks for a reply, even if none follows.
  bool headerEndsUserTurn;
  std::string_view systemMarker;
  Systems systems = Systems::InPlace;
  /// What opens a reply without a thought, if there is a switch.
  std::string_view noThought;
};

} // namespace

StylePtr deepSeekV3(const Template &source) { return std::make_shared<DeepSeekV3>(source); }

} // namespace tenon::chat
