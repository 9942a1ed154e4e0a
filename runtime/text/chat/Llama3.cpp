// Llama 3, and the date header and JSON tools of 3.1 to 3.3.

#include "runtime/Error.h"
#include "runtime/text/chat/Families.h"
#include "runtime/text/chat/jinja/Library.h"

namespace tenon::chat {
namespace {

// The template has these as four strings, and no space before the last.
constexpr auto kToolInstructions = std::to_array<std::string_view>({
    "Given the following functions, please respond with a JSON for a function call ",
    "with its proper arguments that best answers the given prompt.\n\n",
    "Respond in the format {\"name\": function name, \"parameters\": dictionary of argument name "
    "and its value}.",
    "Do not use variables.\n\n",
});

void writeHeader(Prompt &prompt, std::string_view role) {
  prompt.write("<|start_header_id|>{}<|end_header_id|>\n\n", role);
}

class Llama3 : public Style {
public:
  Llama3()
      : Style({.turnMarkers = {"<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>"},
               .endOfTurn = "<|eot_id|>",
               .otherEnds = {"<|eom_id|>", "<|end_of_text|>"}}) {}

  explicit Llama3(const Template &source) : Llama3() {
    trims = source.matches(R"(\|\s*trim)");
    cutoff = source.match(R"(Cutting Knowledge Date: [^\n]*\n)");
    if (cutoff.empty())
      return;
    if (!source.has("strftime_now"))
      fixedDate = source.match(R"(set date_string = ['"]\K[^'"]+)");
    traits.hasTools =
        std::ranges::all_of(kToolInstructions, [&](auto part) { return source.has(part); });
  }

  void write(Prompt &prompt, const Conversation &conversation) const override {
    prompt.writeBos("<|begin_of_text|>");
    writeSystem(prompt, conversation);
    std::span turns = conversation.turns;
    if (!conversation.tools.empty()) {
      // The template takes the first message for the user's, whatever its role.
      writeHeader(prompt, "user");
      for (std::string_view part : kToolInstructions)
        prompt.write(part);
      for (const Json &tool : conversation.tools)
        prompt.write("{}\n\n", toJson(tool, 4));
      prompt.write("{}<|eot_id|>", trimmed(turns.front().content));
      turns = turns.subspan(1);
    }
    for (const Message &message : turns)
      writeTurn(prompt, message);
    writeHeader(prompt, "assistant");
  }

  // A `<|python_tag|>` before the call is dropped like any special token.
  ReplySyntax replySyntax(const Conversation &conversation) const override {
    return {.callOpen = {"", "{"}, .callClose = "}}", .callIsWholeReply = true};
  }

  std::vector<ToolCall> readCalls(Cursor &in, std::span<const Json> tools) const override {
    ToolCall call = readJsonCall(in);
    // Nothing else tells a call from an answer in JSON.
    in.require(findFunction(tools, call.name));
    return {call};
  }

private:
  void writeSystem(Prompt &prompt, const Conversation &conversation) const {
    if (!conversation.system && cutoff.empty())
      return;
    writeHeader(prompt, "system");
    if (!conversation.tools.empty())
      prompt.write("Environment: ipython\n");
    if (!cutoff.empty())
      prompt.write("{}Today Date: {}\n\n", cutoff,
                   fixedDate.value_or(jinja::formatTime(conversation.now, "%d %b %Y")));
    prompt.write("{}<|eot_id|>", trimmed(conversation.system.value_or("")));
  }

  void writeTurn(Prompt &prompt, const Message &message) const {
    if (message.calls.size() > 1)
      fail("Llama 3's chat format allows one tool call in a message, not {}", message.calls.size());
    writeHeader(prompt, message.role == Role::Tool ? "ipython" : roleName(message.role));
    if (message.role == Role::Tool)
      prompt.writeText(toJson(message.content));
    else if (message.calls.empty())
      prompt.writeText(trimmed(message.content));
    else
      prompt.write(R"({"name": "{}", "parameters": {}})", message.calls.front().name,
                   toJson(argumentsOf(message.calls.front())));
    prompt.write("<|eot_id|>");
  }

  std::string_view trimmed(std::string_view text) const { return trims ? strip(text) : text; }

  bool trims = true;
  /// The line about the model's knowledge. If there is one, the date follows it.
  std::string cutoff;
  std::optional<std::string> fixedDate;
};

} // namespace

StylePtr llama3() { return std::make_shared<Llama3>(); }
StylePtr llama3(const Template &source) { return std::make_shared<Llama3>(source); }

} // namespace tenon::chat
