// Gemma 4. It writes schemas and arguments in a notation of its own, like JSON with sorted, bare
// keys and a token for the quote.

#include "runtime/Error.h"
#include "runtime/text/Unicode.h"
#include "runtime/text/chat/Families.h"

#include <algorithm>
#include <map>

namespace tenon::chat {
namespace {

constexpr std::string_view kQuote = "<|\"|>";

/// Google has revised the template several times, and checkpoints carry each revision.
enum class Revision : uint8_t {
  First,
  /// Reads the results of calls from the tools' messages.
  ToolMessages,
  /// Allows properties that are named like keywords.
  AnyProperty,
  /// Closes each turn once, writes `null` for `None`, and has the model think after a result.
  Canonical,
};

Revision revisionOf(const Template &source) {
  if (source.has("continues_into_next"))
    return Revision::Canonical;
  if (source.has("filter_keys"))
    return Revision::AnyProperty;
  return source.has("tool_call_id") ? Revision::ToolMessages : Revision::First;
}

bool isTruthy(const Json &value) {
  if (value.is_string())
    return !plainText(value).empty();
  return !value.empty() && value != false && value != 0;
}

/// Python's `str`, as far as a schema needs it: a type may be a list of names.
std::string pythonText(const Json &value) {
  if (value.is_string())
    return value;
  return value.is_null() ? "None" : text::replaceAll(toJson(value), "\"", "'");
}

std::string typeName(const Json &type) { return text::toUpperAscii(pythonText(type)); }

/// Jinja's `dictsort`, which ignores case.
auto sortedMembers(const Json &object) {
  std::multimap<std::string, std::pair<std::string_view, const Json &>> sorted;
  for (auto item = object.begin(); object.is_object() && item != object.end(); ++item)
    sorted.insert({text::toLower(item.key()), {item.key(), *item}});
  return std::move(sorted) | std::views::values;
}

/// Writes the notation, with a comma between the items of each pair of brackets.
class Notation {
public:
  Notation(Prompt &prompt, Revision revision) : prompt(prompt), revision(revision) {}

  void writeValue(const Json &value, bool quotesKeys = false) {
    if (value.is_string()) {
      prompt.write("<|\"|>{}<|\"|>", pythonText(value));
    } else if (value.is_array()) {
      open("[");
      for (const Json &element : value)
        item("").writeValue(element, quotesKeys);
      close("]");
    } else if (value.is_object()) {
      open("{");
      for (auto [key, element] : sortedMembers(value))
        item(quotesKeys ? "<|\"|>{}<|\"|>:" : "{}:", key).writeValue(element, quotesKeys);
      close("}");
    } else {
      prompt.writeText(revision == Revision::Canonical ? toJson(value) : pythonText(value));
    }
  }

  void writeDeclaration(const Json &function) {
    prompt.write("declaration:{}{description:", pythonText(function["name"]));
    writeValue(pythonText(member(function, "description")));
    if (const Json &schema = member(function, "parameters"); isTruthy(schema)) {
      prompt.write(",parameters:");
      open("{");
      if (const Json &properties = member(schema, "properties"); isTruthy(properties))
        item("properties:").writeProperties(properties);
      writeRequired(schema);
      // Without a type, the template ends on a comma and leaves the brace open.
      if (const Json &type = member(schema, "type"); isTruthy(type))
        item("type:<|\"|>{}<|\"|>}", typeName(type));
      else
        item("");
    }
    prompt.write("}");
  }

private:
  void writeProperties(const Json &properties, bool skipsKeywords = false) {
    constexpr std::array kKeywords{"description", "type", "properties", "required", "nullable"};
    skipsKeywords |= revision < Revision::AnyProperty;
    open("{");
    for (auto [name, schema] : sortedMembers(properties))
      if (!skipsKeywords || !std::ranges::contains(kKeywords, name))
        item("{}:", name).writeSchema(schema);
    close("}");
  }

  void writeSchema(const Json &schema) {
    std::string type = typeName(member(schema, "type"));
    open("{");
    if (const Json &description = member(schema, "description"); isTruthy(description))
      item("description:").writeValue(pythonText(description));
    if (const Json &choices = member(schema, "enum"); type == "STRING" && isTruthy(choices))
      item("enum:").writeValue(choices, true);
    if (const Json &items = member(schema, "items");
        type == "ARRAY" && items.is_object() && !items.empty())
      item("items:").writeItems(items);
    if (isTruthy(member(schema, "nullable")))
      item("nullable:true");
    if (type == "OBJECT") {
      // If it lists no properties, the template takes its other members for them.
      bool listed = member(schema, "properties").is_object();
      item("properties:").writeProperties(listed ? schema["properties"] : schema, !listed);
      writeRequired(schema);
    }
    item("type:").writeValue(type);
    close("}");
  }

  void writeItems(const Json &schema) {
    open("{");
    for (auto [key, value] : sortedMembers(schema)) {
      if (value.is_null())
        continue;
      item("{}:", key);
      if (key == "properties")
        writeProperties(value);
      else if (key == "type" && value.is_array())
        writeValue(value | std::views::transform(typeName) | std::ranges::to<std::vector>());
      else
        writeValue(key == "type" ? Json(typeName(value)) : value, true);
    }
    close("}");
  }

  void writeRequired(const Json &schema) {
    if (const Json &required = member(schema, "required"); isTruthy(required))
      item("required:").writeValue(required);
  }

  void open(std::string_view bracket) {
    prompt.write(bracket);
    isFirst = true;
  }

  void close(std::string_view bracket) {
    prompt.write(bracket);
    isFirst = false;
  }

  Notation &item(std::string_view markup, const auto &...texts) {
    prompt.write(std::exchange(isFirst, false) ? "" : ",");
    prompt.write(markup, texts...);
    return *this;
  }

  Prompt &prompt;
  Revision revision;
  bool isFirst = true;
};

/// Turns a value in the notation into JSON text.
std::string readValue(Cursor &in, size_t depth) {
  in.skipSpace().require(depth <= kMaxJsonDepth);
  if (in.take(kQuote))
    return toJson(in.until(kQuote));
  if (in.take("None"))
    return "null";
  auto readItems = [&](std::string_view close, auto readItem) {
    if (in.skipSpace().take(close))
      return;
    do
      readItem();
    while (in.skipSpace().take(","));
    in.expect(close);
  };
  if (in.take("[")) {
    std::vector<std::string> elements;
    readItems("]", [&] { elements.push_back(readValue(in, depth + 1)); });
    return '[' + joined(elements) + ']';
  }
  if (in.take("{")) {
    ObjectText object;
    readItems("}", [&] {
      std::string_view key = in.skipSpace().take(kQuote) ? in.until(kQuote) : in.before(":<");
      in.expect(":");
      object.add(key, readValue(in, depth + 1));
    });
    return object.str();
  }
  return std::string(in.json());
}

/// A reply without the thoughts that a client left in it, and without space around it.
std::string withoutThoughts(std::string_view content) {
  std::string kept;
  for (auto range : std::views::split(content, std::string_view("<channel|>"))) {
    std::string_view part(range);
    kept += part.substr(0, part.find("<|channel>"));
  }
  return std::string(strip(kept));
}

class Gemma4 : public Style {
public:
  explicit Gemma4(const Template &source)
      : Style({.turnMarkers = {"<bos>", "<|turn>"},
               .endOfTurn = "<turn|>",
               .otherEnds = {"<|tool_response>", "<eos>"}}),
        revision(revisionOf(source)),
        writesEmptyThought(source.replyPart().has("<|channel>thought\n<channel|>")) {
    traits.hasTools =
        revision != Revision::First && source.has("declaration:", "<|tool_call>call:");
    if (source.has("<|think|>"))
      traits.thinking = Thinking::OffByDefault;
  }

  void write(Prompt &prompt, const Conversation &conversation) const override {
    prompt.writeBos("<bos>");
    writeSystem(prompt, conversation);
    std::span turns = conversation.turns;
    size_t afterRequest = afterLast(turns, {Role::User});
    Role previous = Role::System;
    for (size_t i = 0, next; i < turns.size(); i = next) {
      const Message &message = turns[i];
      if (message.role == Role::Tool)
        fail("in Gemma 4's chat format, a tool's message must follow the call that it answers");
      next = i + 1;
      while (!message.calls.empty() && next < turns.size() && turns[next].role == Role::Tool)
        ++next;
      if (message.role != Role::Assistant) {
        prompt.write("<|turn>{}\n{}<turn|>\n", roleName(message.role), strip(message.content));
      } else {
        if (previous != Role::Assistant || revision == Revision::First)
          prompt.write("<|turn>model\n");
        std::span results = turns.subspan(i + 1, next - i - 1);
        writeReply(prompt, message, results, i >= afterRequest);
        prompt.write(replyEnd(message, !results.empty(), turns.subspan(next)));
      }
      previous = message.role;
    }
    // After a tool's result, the model goes on with its turn.
    if (turns.back().role != Role::Tool) {
      prompt.write("<|turn>model\n");
      if (writesEmptyThought && !conversation.thinking)
        prompt.write("<|channel>thought\n<channel|>");
    } else if (opensThought(conversation)) {
      prompt.write("<|channel>thought\n");
    }
  }

  // Even when it is not to think, the model may write an empty thought. And if its call came with
  // content, the template has closed the turn in which it is to go on.
  ReplySyntax replySyntax(const Conversation &conversation) const override {
    return {.thought = opensThought(conversation) ? Thought::Open : Thought::Optional,
            .turnOpen = {"", "<|turn>model", "\n"},
            .thoughtOpen = {"", "<|channel>thought", "\n"},
            .thoughtClose = {"\n", "<channel|>"},
            .callOpen = {"", "<|tool_call>"},
            .callClose = "<tool_call|>",
            .inCall = kQuote};
  }

  std::vector<ToolCall> readCalls(Cursor &in, std::span<const Json> tools) const override {
    in.expect("<|tool_call>");
    in.expect("call:");
    ToolCall call{.name = std::string(in.before("{< \n")), .arguments = readValue(in, 0)};
    in.skipSpace().expect("<tool_call|>");
    return {call};
  }

private:
  bool opensThought(const Conversation &conversation) const {
    return revision == Revision::Canonical && conversation.thinking &&
           conversation.turns.back().role == Role::Tool;
  }

  void writeSystem(Prompt &prompt, const Conversation &conversation) const {
    if (!conversation.system && !conversation.thinking && conversation.tools.empty())
      return;
    prompt.write("<|turn>system\n");
    if (conversation.thinking)
      prompt.write(revision == Revision::First ? "<|think|>" : "<|think|>\n");
    prompt.writeText(strip(conversation.system.value_or("")));
    for (const Json &tool : conversation.tools) {
      prompt.write("<|tool>");
      Notation(prompt, revision).writeDeclaration(tool["function"]);
      prompt.write("<tool|>");
    }
    prompt.write("<turn|>\n");
  }

  void writeReply(Prompt &prompt, const Message &message, std::span<const Message> results,
                  bool isRecent) const {
    if (isRecent && !message.reasoning.empty() &&
        (!message.calls.empty() || revision == Revision::Canonical))
      prompt.write("<|channel>thought\n{}\n<channel|>", message.reasoning);
    std::map<std::string_view, std::string_view> names;
    for (const ToolCall &call : message.calls) {
      prompt.write("<|tool_call>call:{}", call.name);
      Notation(prompt, revision).writeValue(argumentsOf(call));
      prompt.write("<tool_call|>");
      names[call.id] = call.name;
    }
    for (const Message &result : results)
      prompt.write("<|tool_response>response:{}{value:<|\"|>{}<|\"|>}<tool_response|>",
                   names.try_emplace(result.callId, "unknown").first->second, result.content);
    prompt.writeText(withoutThoughts(message.content));
  }

  std::string_view replyEnd(const Message &message, bool hasResults,
                            std::span<const Message> later) const {
    if (!message.calls.empty() && !hasResults)
      return "<|tool_response>";
    if (revision == Revision::Canonical && !later.empty())
      return later.front().role == Role::Assistant ? "" : "<turn|>\n";
    bool isBlank = revision == Revision::ToolMessages ? message.content.empty()
                                                      : withoutThoughts(message.content).empty();
    return hasResults && isBlank ? "" : "<turn|>\n";
  }

  Revision revision;
  /// Whether the reply opens with an empty thought when the model is not to think.
  bool writesEmptyThought;
};

} // namespace

StylePtr gemma4(const Template &source) { return std::make_shared<Gemma4>(source); }

} // namespace tenon::chat
