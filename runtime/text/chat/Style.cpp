#include "runtime/text/chat/Style.h"

#include "runtime/Error.h"
#include "runtime/text/Unicode.h"

#include <algorithm>

namespace tenon::chat {
namespace {

void checkMessages(const Traits &traits, std::span<const Message> messages) {
  if (afterLast(messages, {Role::User, Role::Tool}) <= afterLast(messages, {Role::Assistant}))
    fail("the assistant can only reply in turn: a message of the user or a tool must come after "
         "its last one");
  for (const Message &message : messages) {
    text::checkUtf8(message.content);
    text::checkUtf8(message.reasoning);
    if (!message.calls.empty() && message.role != Role::Assistant)
      fail("only the assistant's messages can have tool calls");
    if (!traits.hasTools && (!message.calls.empty() || message.role == Role::Tool))
      fail("tools are not supported in this model's chat format, nor are their calls and results");
  }
}

Json parseTool(std::string_view text) {
  Json tool = parseObject(text, "a tool");
  const Json &name = member(member(tool, "function"), "name");
  if (member(tool, "type") != "function" || !name.is_string() || plainText(name).empty())
    fail("a tool must have the type 'function' and a function with a name");
  return tool;
}

bool chooseThinking(Thinking mode, const ChatOptions &options) {
  std::optional<bool> wanted = options.thinking;
  if (!options.effort.empty()) {
    bool thinks = options.effort != "none";
    if (wanted == !thinks)
      fail("the reasoning effort '{}' needs thinking to be {}", options.effort,
           thinks ? "on" : "off");
    wanted = thinks;
  }
  if (wanted == true && mode == Thinking::Never)
    fail("this model's chat format has no way to turn thinking on");
  if (wanted == false && mode == Thinking::Always)
    fail("this model's chat format has no way to turn thinking off");
  return wanted.value_or(mode == Thinking::Always || mode == Thinking::OnByDefault);
}

const Effort &chooseEffort(const Traits &traits, std::string_view word) {
  std::span efforts = traits.efforts;
  if (word.empty())
    return traits.defaultEffort;
  if (auto found = std::ranges::find(efforts, word, &Effort::word); found != efforts.end())
    return *found;
  if (efforts.empty())
    fail("this model's chat format has no reasoning effort '{}', nor any other", word);
  fail("this model's chat format has no reasoning effort '{}': expected one of {}", word,
       joined(efforts | std::views::transform(&Effort::word)));
}

bool isNewline(char32_t character) { return character == '\n'; }

std::string readJsonString(Cursor &in) {
  std::string_view value = in.json();
  in.require(value.starts_with('"'));
  return in ? Json::parse(value).get<std::string>() : "";
}

} // namespace

Conversation::Conversation(const Traits &traits, std::span<const Message> messages,
                           const ChatOptions &options)
    : turns(messages), thinking(chooseThinking(traits.thinking, options)),
      thinkingIsDefault(!options.thinking && options.effort.empty()),
      effort(thinking ? chooseEffort(traits, options.effort) : Effort()) {
  if (!options.tools.empty() && !traits.hasTools)
    fail("tools are not supported in this model's chat format");
  for (const std::string &tool : options.tools)
    tools.push_back(parseTool(tool));
  checkMessages(traits, messages);
  if (messages.front().role == Role::System) {
    system = messages.front().content;
    turns = messages.subspan(1);
  }
}

std::string_view strip(std::string_view text) {
  return stripBack(text::trimFront(text, text::isPythonSpace));
}

std::string_view stripBack(std::string_view text) {
  return text::trimBack(text, text::isPythonSpace);
}

std::string_view stripNewlines(std::string_view text) {
  return text::trimBack(stripFrontNewlines(text), isNewline);
}

std::string_view stripFrontNewlines(std::string_view text) {
  return text::trimFront(text, isNewline);
}

std::string_view roleName(Role role) {
  return std::array{"system", "user", "assistant", "tool"}[std::to_underlying(role)];
}

size_t afterLast(std::span<const Message> turns, std::initializer_list<Role> roles) {
  size_t end = turns.size();
  while (end > 0 && !std::ranges::contains(roles, turns[end - 1].role))
    --end;
  return end;
}

std::string gatherSystem(const Conversation &conversation) {
  std::vector<std::string_view> contents;
  if (conversation.system)
    contents.push_back(*conversation.system);
  for (const Message &message : conversation.turns)
    if (message.role == Role::System)
      contents.push_back(message.content);
  return joined(contents, "\n\n");
}

Reply splitThought(std::string_view text) {
  constexpr std::string_view open = "<think>", close = "</think>";
  if (!text.contains(close))
    return {"", text};
  std::string_view thought = text.substr(0, text.find(close));
  if (size_t at = thought.rfind(open); at != std::string_view::npos)
    thought.remove_prefix(at + open.size());
  return {stripNewlines(thought), text.substr(text.rfind(close) + close.size())};
}

Json argumentsOf(const ToolCall &call) {
  if (call.arguments.empty())
    return Json::object();
  return parseObject(call.arguments, "the arguments of a tool call");
}

const Json *findFunction(std::span<const Json> tools, std::string_view name) {
  for (const Json &tool : tools)
    if (tool["function"]["name"].get_ref<const std::string &>() == name)
      return &tool["function"];
  return nullptr;
}

ToolCall readJsonCall(Cursor &in) {
  ToolCall call{.arguments = "{}"};
  in.expect("{");
  do {
    std::string key = readJsonString(in);
    in.expect(":");
    if (key == "name")
      call.name = readJsonString(in);
    else if (key == "arguments" || key == "parameters")
      call.arguments = in.json();
    else
      in.require(key == "type" && readJsonString(in) == "function");
  } while (in.take(","));
  in.expect("}");
  return call;
}

} // namespace tenon::chat
