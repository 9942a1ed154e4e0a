// DeepSeek V4 and V4.1, as the encoders in their downloads write them. Tool calls are in DSML.

#include "runtime/Error.h"
#include "runtime/text/chat/Families.h"

#include <algorithm>
#include <map>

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

std::vector<Effort> previewEfforts() {
  return {{"high", ""}, {"max", std::string(kAbsoluteEffort)}};
}

std::vector<Effort> v4Efforts() {
  return {{"low", ""}, {"high", std::string(kAbsoluteEffort)}, {"max", std::string(kBeyondEffort)}};
}

std::vector<Effort> v41Efforts() {
  auto text = [](int budget) {
    return std::format("Reasoning Effort: {} (range 1-100, the higher the value, the more "
                       "thorough the reasoning)\n\n",
                       budget);
  };
  return {{"high", text(75)}, {"low", text(50)}, {"max", text(100)}};
}

/// The turns, with the results between two replies in the order of their calls.
std::vector<const Message *> inCallOrder(std::span<const Message> turns) {
  std::vector<const Message *> ordered;
  std::map<std::string_view, size_t> ranks;
  auto isInput = [](const Message &m) { return m.role == Role::User || m.role == Role::Tool; };
  auto shareTurn = [&](const Message &a, const Message &b) { return isInput(a) && isInput(b); };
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
enum class Version : uint8_t { V4, V4Port, V41 };

class DeepSeekV4 : public Style {
public:
  DeepSeekV4(Version version, std::vector<Effort> efforts)
      : Style({.turnMarkers = {"<｜begin▁of▁sentence｜>", "<｜User｜>", "<｜Assistant｜>"},
               .endOfTurn = "<｜end▁of▁sentence｜>",
               .hasTools = true,
               .thinking = Thinking::OffByDefault,
               .efforts = std::move(efforts)}),
        isPort(version == Version::V4Port), isV41(version == Version::V41) {
    if (isV41)
      traits.turnMarkers.push_back("<｜System｜>");
  }

  void write(Prompt &prompt, const Conversation &conversation) const override {
    prompt.write("<｜begin▁of▁sentence｜>");
    writeSystem(prompt, conversation);
    std::span turns = conversation.turns;
    std::vector<const Message *> ordered = inCallOrder(turns);
    size_t firstThought = firstWithThought(conversation);
    std::optional<Role> previous;
    auto inUserTurn = [&] { return previous == Role::User || previous == Role::Tool; };
    auto asksForReply = [&] {
      return inUserTurn() || isPort || (isV41 && previous == Role::System);
    };
    for (size_t i = 0; i < turns.size(); ++i) {
      const Message &message = isPort ? turns[i] : *ordered[i];
      if (message.role == Role::System) {
        if (isPort)
          continue;
        prompt.write(isV41 ? "<｜System｜>{}" : "{}", message.content);
      } else if (message.role == Role::Assistant) {
        if (asksForReply())
          writeReplyHeader(prompt, i >= firstThought);
        writeReply(prompt, message, i >= firstThought);
      } else {
        prompt.write(inUserTurn() ? "\n\n" : "<｜User｜>");
        prompt.write(message.role == Role::Tool ? "<tool_result>{}</tool_result>" : "{}",
                     message.content);
      }
      previous = message.role;
    }
    if (!asksForReply())
      fail("DeepSeek-V4's chat format cannot ask for a reply after a system message");
    writeReplyHeader(prompt, conversation.thinking);
  }

  ReplySyntax replySyntax(bool thinking) const override {
    return {.thought = thinking ? Thought::Open : Thought::Closed,
            .thoughtClose = {"", thinking ? "</think>" : ""},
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
    return afterLast(turns, {Role::User, isV41 ? Role::System : Role::Tool});
  }

  void writeSystem(Prompt &prompt, const Conversation &conversation) const {
    std::string system =
        isPort ? gatherSystem(conversation) : std::string(conversation.system.value_or(""));
    if (isV41 && (conversation.system || conversation.thinking || !conversation.tools.empty()))
      prompt.write("<｜System｜>");
    prompt.write("{}{}", conversation.effort, system);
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
    if (!isPort && reply.reasoning.empty() && reply.content.starts_with("<think>"))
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

  bool isPort;
  bool isV41;
  Element calls{isV41 ? " calls" : "tool_calls", ">"};
  Element invoke{isV41 ? " invoke" : "invoke", " name=\""};
  Element parameter{isV41 ? " parameter" : "parameter", " name=\""};
};

} // namespace

StylePtr deepSeekV4() { return std::make_shared<DeepSeekV4>(Version::V4, v4Efforts()); }
StylePtr deepSeekV41() { return std::make_shared<DeepSeekV4>(Version::V41, v41Efforts()); }

StylePtr deepSeekV4(const Template &source) {
  // Every template of V4.1 is a port, and those differ from each other.
  if (source.has("<｜System｜>"))
    return deepSeekV41();
  if (!source.has("tool_calls>", kAfterTools))
    refuseTemplate("is a DeepSeek with an unknown way to write tools");
  std::vector<Effort> efforts;
  if (source.has(kAbsoluteEffort))
    efforts = source.has(kBeyondEffort) ? v4Efforts() : previewEfforts();
  return std::make_shared<DeepSeekV4>(Version::V4Port, std::move(efforts));
}

} // namespace tenon::chat
