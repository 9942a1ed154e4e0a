// DeepSeek V4 and V4.1, as DeepSeek's own encoders write them. Tool calls are in DSML.

#include "runtime/text/chat/Families.h"

#include <format>
#include <map>
#include <ranges>

namespace tenon::chat {
namespace {

/// The fields are the names of the elements for all calls, one call and one argument.
constexpr std::string_view kBeforeTools =
    "## Tools\n\nYou have access to a set of tools to help answer the user's question. You can "
    "invoke tools by writing a \"<{0}>\" block like the following:\n\n"
    "<{0}>\n"
    "<{1} name=\"$TOOL_NAME\">\n"
    "<{2} name=\"$PARAMETER_NAME\" string=\"true|false\">$PARAMETER_VALUE</{2}>\n...\n"
    "</{1}>\n"
    "<{1} name=\"$TOOL_NAME2\">\n...\n"
    "</{1}>\n"
    "</{0}>\n\n"
    "String parameters should be specified as is and set `string=\"true\"`. For all other types "
    "(numbers, booleans, arrays, objects), pass the value in JSON format and set "
    "`string=\"false\"`.\n\n"
    "If thinking_mode is enabled (triggered by <think>), you MUST output your complete reasoning "
    "inside <think>...</think> BEFORE any tool calls or final response.\n\n"
    "Otherwise, output directly after </think> with tool calls or final response.\n\n"
    "### Available Tool Schemas\n\n";
constexpr std::string_view kAfterTools = "\nYou MUST strictly follow the above defined tool name "
                                         "and parameter schemas to invoke tool calls.\n";

constexpr std::string_view kAbsoluteEffort =
    "Reasoning Effort: Absolute maximum with no shortcuts permitted.\n"
    "You MUST be very thorough in your thinking and comprehensively decompose the problem to "
    "resolve the root cause, rigorously stress-testing your logic against all potential paths, "
    "edge cases, and adversarial scenarios.\n"
    "Explicitly write out your entire deliberation process, documenting every intermediate step, "
    "considered alternative, and rejected hypothesis to ensure absolutely no assumption is left "
    "unchecked.\n\n";
constexpr std::string_view kBeyondEffort =
    "Reasoning Effort: Beyond maximum — exhaustive, relentless, and uncompromising.\n"
    "You MUST reason with the utmost depth and rigor, leaving absolutely nothing to chance: "
    "exhaustively decompose the problem into its most fundamental components, trace every causal "
    "chain to its root, and resolve the underlying cause rather than any surface symptom.\n"
    "Do not stop reasoning until you have independently verified the solution from multiple "
    "angles and are certain that no assumption remains unchecked and no error remains "
    "undiscovered.\n\n";

/// DeepSeek has three levels, to which its API maps OpenAI's other words.
std::vector<Effort> levels(std::string_view low, std::string_view high, std::string_view max) {
  return {{"minimal", "low", std::string(low)},  {"low", "low", std::string(low)},
          {"medium", "high", std::string(high)}, {"high", "high", std::string(high)},
          {"xhigh", "high", std::string(high)},  {"max", "max", std::string(max)}};
}

std::string budgetText(int budget) {
  return std::format("Reasoning Effort: {} (range 1-100, the higher the value, the more thorough "
                     "the reasoning)\n\n",
                     budget);
}

bool isInUserTurn(Role role) { return role == Role::User || role == Role::Tool; }

/// The turns, with the results between two replies in the order of their calls.
std::vector<const Message *> inCallOrder(std::span<const Message> turns) {
  std::vector<const Message *> ordered;
  std::map<std::string_view, size_t> ranks;
  auto shareTurn = [](const Message &a, const Message &b) {
    return isInUserTurn(a.role) && isInUserTurn(b.role);
  };
  for (auto turn : turns | std::views::chunk_by(shareTurn)) {
    if (!turn.front().calls.empty())
      ranks.clear();
    for (auto [rank, call] : std::views::enumerate(turn.front().calls))
      ranks[call.id] = call.id.empty() ? 0 : rank;
    std::multimap<size_t, const Message *> results;
    for (const Message &message : turn)
      if (message.role == Role::Tool)
        results.emplace(ranks[message.callId], &message);
    auto result = results.begin();
    for (const Message &message : turn)
      ordered.push_back(message.role == Role::Tool ? result++->second : &message);
  }
  return ordered;
}

/// `V4Port` is the Jinja template that GGUF files of V4 carry, which departs from the encoder.
/// Unlike `V41First`, the release of October keeps a thought across results of undeclared tools.
enum class Version : uint8_t { V4, V4Port, V41First, V41 };

class DeepSeekV4 : public Style {
public:
  explicit DeepSeekV4(Version version)
      : Style({.turnMarkers = {"<｜begin▁of▁sentence｜>", "<｜User｜>", "<｜Assistant｜>"},
               .endOfTurn = "<｜end▁of▁sentence｜>",
               .hasTools = true,
               .thinking = Thinking::OffByDefault,
               .efforts = levels("", kAbsoluteEffort, kBeyondEffort)}),
        version(version) {
    if (isV41) {
      traits.turnMarkers.push_back("<｜System｜>");
      traits.efforts = levels(budgetText(50), budgetText(75), budgetText(100));
      traits.defaultEffort.text = budgetText(75);
    }
  }

  void write(Prompt &prompt, const Conversation &conversation) const override {
    prompt.writeBos("<｜begin▁of▁sentence｜>");
    writeSystem(prompt, conversation);
    std::span turns = conversation.turns;
    std::vector<const Message *> ordered = inCallOrder(turns);
    size_t firstThought = firstWithThought(conversation);
    Role previous = Role::Assistant;
    for (size_t i = 0; i < turns.size(); ++i) {
      const Message &message = isPort ? turns[i] : *ordered[i];
      if (message.role == Role::System) {
        if (!isV41)
          continue;
        prompt.write("<｜System｜>{}", message.content);
      } else if (message.role == Role::Assistant) {
        // V4.1's encoder writes this header as the end of the message before.
        if (previous != Role::Assistant || !isV41)
          writeReplyHeader(prompt, i >= firstThought);
        writeReply(prompt, message, i >= firstThought);
      } else {
        prompt.write(isInUserTurn(previous) ? "\n\n" : "<｜User｜>");
        prompt.write(message.role == Role::Tool ? "<tool_result>{}</tool_result>" : "{}",
                     message.content);
      }
      previous = message.role;
    }
    writeReplyHeader(prompt, conversation.thinking);
  }

  ReplySyntax replySyntax(const Conversation &conversation) const override {
    return {.thought = conversation.thinking ? Thought::Open : Thought::Closed,
            .thoughtClose = {"", conversation.thinking ? "</think>" : ""},
            .callOpen = {"\n\n", calls.open},
            .callClose = calls.close};
  }

  std::vector<ToolCall> readCalls(Cursor &in, std::span<const Json> tools) const override {
    std::vector<ToolCall> read;
    in.expect(calls.open);
    while (in.skipSpace().take(invoke.open)) {
      std::string name(in.before("\"<\n"));
      in.expect("\">");
      ObjectText arguments;
      while (in.skipSpace().take(parameter.open)) {
        std::string_view key = in.until("\" string=\"");
        bool isString = !in.take("false\">");
        if (isString)
          in.expect("true\">");
        std::string_view value = in.until(parameter.close);
        in.require(isString || isJson(value));
        arguments.add(key, isString ? toJson(value) : value);
      }
      in.expect(invoke.close);
      read.push_back({.name = std::move(name), .arguments = arguments.str()});
    }
    in.expect(calls.close);
    in.require(!read.empty());
    return read;
  }

  /// The encoders know only the field, but a client may have left a thought in the content.
  bool splitsThought = true;

private:
  struct Element {
    Element(std::string_view local, std::string_view openEnd)
        : name(std::format("｜DSML｜{}", local)), open(std::format("<{}{}", name, openEnd)),
          close(std::format("</{}>", name)) {}
    std::string name, open, close;
  };

  /// Replies from this index on keep their reasoning.
  size_t firstWithThought(const Conversation &conversation) const {
    std::span turns = conversation.turns;
    if (!conversation.thinking)
      return turns.size();
    if (!conversation.tools.empty() || (isPort && afterLast(turns, {Role::Tool}) > 0))
      return 0;
    return version == Version::V41 ? afterLast(turns, {Role::User, Role::System}) : turns.size();
  }

  void writeSystem(Prompt &prompt, const Conversation &conversation) const {
    // V4 has no marker for a later system message.
    std::string system =
        isV41 ? std::string(conversation.system.value_or("")) : gatherSystem(conversation);
    if (isV41 && (conversation.system || conversation.thinking || !conversation.tools.empty()))
      prompt.write("<｜System｜>");
    prompt.write("{}{}", conversation.effort.text, system);
    if (conversation.tools.empty())
      return;
    prompt.write(isPort && system.empty() ? "" : "\n\n");
    prompt.write(std::format(kBeforeTools, calls.name, invoke.name, parameter.name));
    for (const Json &tool : conversation.tools)
      prompt.write("{}\n", toJson(tool["function"]));
    prompt.write(kAfterTools);
  }

  static void writeReplyHeader(Prompt &prompt, bool withThought) {
    prompt.write(withThought ? "<｜Assistant｜><think>" : "<｜Assistant｜></think>");
  }

  void writeReply(Prompt &prompt, const Message &message, bool withThought) const {
    Reply reply{message.reasoning, message.content};
    if (splitsThought && reply.reasoning.empty() && reply.content.starts_with("<think>"))
      reply = splitThought(reply.content);
    if (withThought)
      prompt.write("{}</think>", reply.reasoning);
    prompt.writeText(reply.content);
    if (!message.calls.empty()) {
      prompt.write("\n\n" + calls.open + "\n");
      for (const ToolCall &call : message.calls)
        writeCall(prompt, call);
      prompt.write(calls.close);
    }
    prompt.write("<｜end▁of▁sentence｜>");
  }

  void writeCall(Prompt &prompt, const ToolCall &call) const {
    Json arguments = argumentsOf(call);
    prompt.write(invoke.open + "{}\">\n{}", call.name, arguments.empty() ? "\n" : "");
    for (const auto &[key, value] : arguments.items())
      prompt.write(parameter.open + "{}\" string=\"{}\">{}" + parameter.close + "\n", key,
                   value.is_string() ? "true" : "false", plainText(value));
    prompt.write(invoke.close + "\n");
  }

  Version version;
  bool isPort = version == Version::V4Port;
  bool isV41 = version >= Version::V41First;
  Element calls{isV41 ? " calls" : "tool_calls", ">"};
  Element invoke{isV41 ? " invoke" : "invoke", " name=\""};
  Element parameter{isV41 ? " parameter" : "parameter", " name=\""};
};

} // namespace

StylePtr deepSeekV4() { return std::make_shared<DeepSeekV4>(Version::V4); }
StylePtr deepSeekV41() { return std::make_shared<DeepSeekV4>(Version::V41); }

StylePtr deepSeekV4(const Template &source) {
  bool isV41 = source.has("<｜System｜>");
  auto style = std::make_shared<DeepSeekV4>(!isV41                      ? Version::V4Port
                                            : source.has("starts_turn") ? Version::V41
                                                                        : Version::V41First);
  style->splitsThought = false;
  if (source.has("thinking_mode is not defined"))
    style->traits.thinking = Thinking::OnByDefault;
  // The preview of V4 has only its plain way to think, and one above it.
  if (!isV41 && !source.has(kBeyondEffort))
    style->traits.efforts = {{"high", "high", ""}, {"max", "max", std::string(kAbsoluteEffort)}};
  return style;
}

} // namespace tenon::chat
