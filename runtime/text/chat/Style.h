#pragma once

#include "runtime/text/Chat.h"
#include "runtime/text/chat/Cursor.h"
#include "runtime/text/chat/Json.h"
#include "runtime/text/chat/Prompt.h"

#include <ctime>

namespace tenon::chat {

enum class Thinking : uint8_t { Never, Always, OffByDefault, OnByDefault };

struct Effort {
  std::string_view word;
  /// The template's word for it.
  std::string_view level;
  /// What the prompt says to ask for it.
  std::string text;
};

/// What a format needs of a tokenizer, and what it can express.
struct Traits {
  /// These must be tokens. Markers of thoughts and tools may be spelled out, as a tokenizer without
  /// them would do for the template.
  std::vector<std::string_view> turnMarkers;
  std::string_view endOfTurn;
  /// These end a reply too, where the tokenizer has them.
  std::vector<std::string_view> otherEnds;
  bool hasTools = false;
  /// Whether the template takes the text of arguments, and writes it as it is.
  bool keepsArgumentText = false;
  Thinking thinking = Thinking::Never;
  std::vector<Effort> efforts;
  /// It applies if the model is to think and no effort is named.
  Effort defaultEffort;
};

/// A request that a format can express, with its defaults filled in.
struct Conversation {
  Conversation(const Traits &traits, std::span<const Message> messages, const ChatOptions &options);

  /// The content of the first message, if that is the system's, and all other messages.
  std::optional<std::string_view> system;
  std::span<const Message> turns;
  std::vector<Json> tools;
  bool thinking;
  /// Whether the request left that to the format.
  bool thinkingIsDefault;
  /// Empty unless the model is to think.
  Effort effort;
  std::time_t now = std::time(nullptr);
};

/// A tag in a reply, and the white space around it that is the format's and not the model's.
struct Tag {
  std::string_view before;
  std::string_view text;
  std::string_view after;
};

/// What the prompt has done about the reply's thought. If it is optional, the model may open one.
enum class Thought : uint8_t { Optional, Open, Closed };

/// How a reply is laid out. A tag that the format does not have is empty.
struct ReplySyntax {
  Thought thought = Thought::Optional;
  /// The start of the turn, if the model may have to write that itself.
  Tag turnOpen;
  Tag thoughtOpen;
  Tag thoughtClose;
  Tag callOpen;
  std::string_view callClose;
  /// A special token that stands between those two, and is kept where a call is only content.
  std::string_view inCall;
  bool callIsWholeReply = false;
  /// The end of the turn, if the model may spell it out.
  Tag end;
};

/// One family of chat formats.
class Style {
public:
  explicit Style(Traits traits) : traits(std::move(traits)) {}
  virtual ~Style() = default;

  /// Writes the conversation and asks for the reply.
  virtual void write(Prompt &prompt, const Conversation &conversation) const = 0;

  virtual ReplySyntax replySyntax(const Conversation &conversation) const { return {}; }
  /// Reads from the start of `callOpen` to the end of `callClose`.
  virtual std::vector<ToolCall> readCalls(Cursor &in, std::span<const Json> tools) const {
    return {};
  }

  Traits traits;
};

/// Python's `strip` and `rstrip`. Jinja's `trim` is the former.
std::string_view strip(std::string_view text);
std::string_view stripBack(std::string_view text);
std::string_view stripNewlines(std::string_view text);
std::string_view stripFrontNewlines(std::string_view text);

std::string_view roleName(Role role);
/// The index after that of the last message with one of `roles`, or 0.
size_t afterLast(std::span<const Message> turns, std::initializer_list<Role> roles);
/// The contents of all system messages, wherever they stand, with empty lines between them.
std::string gatherSystem(const Conversation &conversation);

struct Reply {
  std::string_view reasoning;
  std::string_view content;
};
/// Takes apart a reply that a client sent as one text, with its thought before a `</think>`.
Reply splitThought(std::string_view text);

Json argumentsOf(const ToolCall &call);
/// The `function` of the tool called `name`, or null.
const Json *findFunction(std::span<const Json> tools, std::string_view name);
/// Reads `{"name": ..., "arguments": ...}`, in which the arguments may be called `parameters`.
ToolCall readJsonCall(Cursor &in);

} // namespace tenon::chat
