// ChatML, and what Qwen2.5 and Qwen3 add to it.

#include "runtime/text/chat/Families.h"

#include <algorithm>
#include <ranges>

namespace tenon::chat {
namespace {

constexpr std::string_view kBeforeTools =
    "# Tools\n\nYou may call one or more functions to assist with the user query.\n\n"
    "You are provided with function signatures within <tools></tools> XML tags:\n<tools>";
constexpr std::string_view kAfterTools =
    "\n</tools>\n\nFor each function call, return a json object with function name and arguments "
    "within <tool_call></tool_call> XML tags:\n<tool_call>\n"
    "{\"name\": <function-name>, \"arguments\": <args-json-object>}\n</tool_call><|im_end|>\n";

/// Some clients wrap a tool's result themselves, and send it as the user's message.
bool isRequest(const Message &message) {
  return message.role == Role::User && !(message.content.starts_with("<tool_response>") &&
                                         message.content.ends_with("</tool_response>"));
}

class ChatMl : public Style {
public:
  ChatMl() : Style({.turnMarkers = {"<|im_start|>"}, .endOfTurn = "<|im_end|>"}) {}

  explicit ChatMl(const Template &source) : ChatMl() {
    Template reply = source.replyPart();
    if (reply.matches(R"(assistant\n<think>\n['"])") && !reply.has("enable_thinking"))
      traits.thinking = Thinking::Always;
    else if (reply.has("enable_thinking is false", "<think>\n\n</think>\n\n"))
      traits.thinking = Thinking::OnByDefault;
    defaultSystem = source.match(R"(<\|im_start\|>system\n\K[^<{}+~]+(?=<\|im_end\|>))");
    traits.hasTools = source.has(kBeforeTools, kAfterTools, "<tool_response>");
    startsWithBos = source.has("bos_token");
    trims = source.matches(R"(content\W*\|\s*trim)") && !source.has("+ message.content +");
    splitsThought = source.splitsThought();
    keepsRecentThoughts = source.has("last_query_index");
    alwaysSpacesTools = source.has("\n\n# Tools");
    traits.keepsArgumentText = source.has("arguments is string");
  }

  void write(Prompt &prompt, const Conversation &conversation) const override {
    if (startsWithBos)
      prompt.writeBos();
    writeSystem(prompt, conversation);
    std::span turns = conversation.turns;
    size_t afterRequest =
        std::ranges::find_if(turns | std::views::reverse, isRequest).base() - turns.begin();
    for (size_t i = 0; i < turns.size(); ++i) {
      const Message &message = turns[i];
      if (message.role == Role::Assistant) {
        writeReply(prompt, message, afterRequest > 0 && i >= afterRequest);
      } else if (message.role == Role::Tool) {
        if (i == 0 || turns[i - 1].role != Role::Tool)
          prompt.write("<|im_start|>user");
        prompt.write("\n<tool_response>\n{}\n</tool_response>", trimmed(message.content));
        if (i + 1 == turns.size() || turns[i + 1].role != Role::Tool)
          prompt.write("<|im_end|>\n");
      } else {
        writeTurn(prompt, message.role, message.content);
      }
    }
    prompt.write("<|im_start|>assistant\n");
    if (traits.thinking == Thinking::Always)
      prompt.write("<think>\n");
    else if (traits.thinking != Thinking::Never && !conversation.thinking)
      prompt.write("<think>\n\n</think>\n\n");
  }

  ReplySyntax replySyntax(const Conversation &conversation) const override {
    ReplySyntax syntax{.callOpen = {"\n", "<tool_call>"}, .callClose = "</tool_call>"};
    if (conversation.thinking) {
      syntax.thought = traits.thinking == Thinking::Always ? Thought::Open : Thought::Optional;
      syntax.thoughtOpen = {"", "<think>", "\n"};
      syntax.thoughtClose = {"\n", "</think>", "\n\n"};
    }
    return syntax;
  }

  std::vector<ToolCall> readCalls(Cursor &in, std::span<const Json> tools) const override {
    in.expect("<tool_call>");
    ToolCall call = readJsonCall(in.skipSpace());
    in.skipSpace().expect("</tool_call>");
    return {call};
  }

private:
  void writeSystem(Prompt &prompt, const Conversation &conversation) const {
    bool hasSystem = conversation.system || !defaultSystem.empty();
    std::string_view system = conversation.system.value_or(defaultSystem);
    if (conversation.tools.empty()) {
      if (hasSystem)
        writeTurn(prompt, Role::System, system);
      return;
    }
    prompt.write("<|im_start|>system\n{}{}", trimmed(system),
                 hasSystem || alwaysSpacesTools ? "\n\n" : "");
    prompt.write(kBeforeTools);
    for (const Json &tool : conversation.tools)
      prompt.write("\n{}", toJson(tool));
    prompt.write(kAfterTools);
  }

  void writeTurn(Prompt &prompt, Role role, std::string_view content) const {
    prompt.write("<|im_start|>{}\n{}<|im_end|>\n", roleName(role), trimmed(content));
  }

  void writeReply(Prompt &prompt, const Message &message, bool isRecent) const {
    Reply reply{message.reasoning, message.content};
    if (splitsThought && reply.reasoning.empty() && reply.content.contains("</think>")) {
      reply = splitThought(reply.content);
      reply.content = stripFrontNewlines(reply.content);
    }
    prompt.write("<|im_start|>assistant\n");
    if (keepsRecentThoughts && isRecent && !reply.reasoning.empty())
      prompt.write("<think>\n{}\n</think>\n\n{}", stripNewlines(reply.reasoning),
                   trimmed(stripFrontNewlines(reply.content)));
    else
      prompt.writeText(trimmed(reply.content));
    for (const ToolCall &call : message.calls) {
      if (!reply.content.empty() || &call != message.calls.data())
        prompt.write("\n");
      std::string rewritten = toJson(argumentsOf(call));
      prompt.write("<tool_call>\n{\"name\": \"{}\", \"arguments\": {}}\n</tool_call>", call.name,
                   traits.keepsArgumentText && !call.arguments.empty() ? call.arguments
                                                                       : rewritten);
    }
    prompt.write("<|im_end|>\n");
  }

  std::string_view trimmed(std::string_view text) const { return trims ? strip(text) : text; }

  bool startsWithBos = false;
  std::string defaultSystem;
  bool trims = false;
  bool splitsThought = false;
  /// Whether replies since the user's last message keep their reasoning.
  bool keepsRecentThoughts = false;
  /// Whether an empty line comes before the tools even if no system message does.
  bool alwaysSpacesTools = false;
};

} // namespace

StylePtr chatMl() { return std::make_shared<ChatMl>(); }
StylePtr chatMl(const Template &source) { return std::make_shared<ChatMl>(source); }

} // namespace tenon::chat
