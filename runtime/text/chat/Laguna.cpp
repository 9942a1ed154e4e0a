// Laguna. The first templates put each tag on a line of its own, and later ones have no newlines.

#include "runtime/text/chat/Families.h"

#include <set>

namespace tenon::chat {
namespace {

constexpr std::string_view kBeforeTools =
    "### Tools\n\nYou may call functions to assist with the user query.\n"
    "All available function signatures are listed below:\n<available_tools>\n";
constexpr std::string_view kThoughtInstruction =
    "Wrap your thinking in '<think>', '</think>' tags, followed by a function call. ";
constexpr std::string_view kCallInstruction =
    "For each function call, return an unescaped XML-like object with function name and arguments "
    "within '<tool_call>' and '</tool_call>' tags, like here:\n";
constexpr std::string_view kThoughtExample = "<think> your thoughts here </think>\n";
constexpr std::string_view kCallExample =
    "<tool_call>function-name\n<arg_key>argument-key</arg_key>\n"
    "<arg_value>value-of-argument-key</arg_value>\n</tool_call>";

/// The types that `schema` allows, as far as it says. `root` is what its references point into.
std::set<std::string> allowedTypes(const Json &schema, const Json &root) {
  std::set<std::string> types;
  std::set<const Json *> seen;
  for (std::vector<const Json *> open{&schema}; !open.empty();) {
    const Json &next = *open.back();
    open.pop_back();
    if (!next.is_object() || !seen.insert(&next).second)
      continue;
    // To iterate over what is not a list visits the value itself.
    for (const auto &[key, value] : next.items()) {
      for (const Json &item : value) {
        if (key == "type")
          types.insert(item == "integer" ? "number" : plainText(item));
        else if (key == "enum" || key == "const")
          types.insert((key == "enum" ? item : value).type_name());
        else if (key == "anyOf" || key == "oneOf" || key == "allOf")
          open.push_back(&item);
      }
    }
    if (std::string path = plainText(member(next, "$ref")); path.starts_with("#/")) {
      const Json *target = &root;
      for (auto step : std::string_view(path).substr(2) | std::views::split('/'))
        target = &member(*target, std::string_view(step));
      open.push_back(target);
    }
  }
  return types;
}

/// The format writes a string without quotes, so only the schema can tell `"1"` from `1`.
std::string argumentJson(std::string_view value, const Json *function, std::string_view key) {
  if (!isJson(value))
    return toJson(value);
  std::string type = nlohmann::json::parse(value).type_name();
  std::set<std::string> types;
  if (function) {
    const Json &root = member(*function, "parameters");
    types = allowedTypes(member(member(root, "properties"), key), root);
  }
  bool isString = type == "string" || (types.contains("string") && !types.contains(type));
  return isString ? toJson(value) : std::string(value);
}

class Laguna : public Style {
public:
  explicit Laguna(const Template &source)
      : Style({.turnMarkers = {"〈|EOS|〉"},
               .endOfTurn = "</assistant>",
               .otherEnds = {"〈|EOS|〉"},
               .hasTools = source.has("<available_tools>", "<arg_key>"),
               .thinking = source.matches(R"(enable_thinking\s*\|\s*default\(true\))")
                               ? Thinking::OnByDefault
                               : Thinking::OffByDefault}),
        defaultSystem(source.match(R"(set system_message = "\K[^"]+)")),
        spacious(source.has("<user>\n")), newline(spacious ? "\n" : "") {}

  void write(Prompt &prompt, const Conversation &conversation) const override {
    prompt.writeBos("〈|EOS|〉");
    writeSystem(prompt, conversation);
    for (const Message &message : conversation.turns) {
      if (message.role == Role::Assistant) {
        writeReply(prompt, message, conversation.thinking);
        continue;
      }
      std::string tag(message.role == Role::Tool ? "tool_response" : roleName(message.role));
      prompt.write("<" + tag + ">{}{}{}</" + tag + ">\n", newline, message.content, newline);
    }
    prompt.write("<assistant>{}", newline);
    prompt.write(conversation.thinking ? "<think>" : "</think>");
  }

  ReplySyntax replySyntax(const Conversation &conversation) const override {
    return {.thought = conversation.thinking ? Thought::Open : Thought::Closed,
            .thoughtOpen = {"", "<think>", newline},
            .thoughtClose = {newline, "</think>", newline},
            .callOpen = {newline, "<tool_call>"},
            .callClose = "</tool_call>",
            .end = {newline, "</assistant>"}};
  }

  std::vector<ToolCall> readCalls(Cursor &in, std::span<const Json> tools) const override {
    in.expect("<tool_call>");
    std::string name(in.before("< \n"));
    const Json *function = findFunction(tools, name);
    ObjectText arguments;
    while (in.skipSpace().take("<arg_key>")) {
      std::string_view key = in.until("</arg_key>");
      in.skipSpace().expect("<arg_value>");
      arguments.add(key, argumentJson(in.until("</arg_value>"), function, key));
    }
    in.expect("</tool_call>");
    return {{.name = std::move(name), .arguments = arguments.str()}};
  }

private:
  void writeSystem(Prompt &prompt, const Conversation &conversation) const {
    std::string_view system = stripBack(conversation.system.value_or(defaultSystem));
    if (system.empty() && conversation.tools.empty() && (spacious || !conversation.thinking))
      return;
    prompt.write("<system>{}{}{}", newline, system.empty() ? "" : newline, system);
    if (!conversation.tools.empty()) {
      prompt.write(spacious || !system.empty() ? "\n\n" : "");
      writeTools(prompt, conversation);
    }
    prompt.write("{}</system>\n", newline);
  }

  void writeTools(Prompt &prompt, const Conversation &conversation) const {
    prompt.write(kBeforeTools);
    for (const Json &tool : conversation.tools)
      prompt.write("{}\n", toJson(tool));
    prompt.write("</available_tools>");
    if (!spacious)
      return;
    prompt.write("\n\n");
    prompt.write(conversation.thinking ? kThoughtInstruction : "");
    prompt.write(kCallInstruction);
    prompt.write(conversation.thinking ? kThoughtExample : "");
    prompt.write(kCallExample);
  }

  void writeReply(Prompt &prompt, const Message &message, bool thinking) const {
    prompt.write("<assistant>{}", newline);
    if (spacious) {
      auto [thought, content] = splitThought(message.content);
      if (std::string_view reasoning = message.reasoning.empty() ? thought : message.reasoning;
          !reasoning.empty())
        prompt.write("<think>\n{}\n", strip(reasoning));
      content = strip(content);
      prompt.write("</think>\n{}{}", content, content.empty() ? "" : "\n");
    } else {
      if (thinking)
        prompt.write("<think>{}", message.reasoning);
      prompt.write("</think>{}", message.content);
    }
    for (const ToolCall &call : message.calls) {
      prompt.write("<tool_call>{}{}", call.name, newline);
      for (Json arguments = argumentsOf(call); const auto &[key, value] : arguments.items())
        prompt.write("<arg_key>{}</arg_key>{}<arg_value>{}</arg_value>{}", key, newline,
                     plainText(value), newline);
      prompt.write("</tool_call>{}", newline);
    }
    prompt.write("</assistant>\n");
  }

  std::string defaultSystem;
  /// Whether it is the first layout, in which `newline` is not empty.
  bool spacious;
  std::string_view newline;
};

} // namespace

StylePtr laguna(const Template &source) { return std::make_shared<Laguna>(source); }

} // namespace tenon::chat
