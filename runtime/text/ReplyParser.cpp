#include "runtime/text/ReplyParser.h"

#include "runtime/text/Detokenizer.h"
#include "runtime/text/Unicode.h"
#include "runtime/text/chat/Style.h"

#include <algorithm>
#include <utility>

namespace tenon {

using namespace chat;

/// Works on text, since a model may spell a tag in more than one way.
class ReplyParser::Stream {
public:
  Stream(std::shared_ptr<const Style> style, const Tokenizer &tokenizer, Conversation conversation)
      : style(std::move(style)), tokenizer(tokenizer),
        detokenizer(tokenizer, {.keepSpecial = true}),
        syntax(this->style->replySyntax(conversation)), tools(std::move(conversation.tools)) {
    if (syntax.thought == Thought::Open)
      enter(State::Reasoning, syntax.thoughtOpen.after);
    else if (syntax.thought == Thought::Closed)
      enter(State::Content, syntax.thoughtClose.after);
  }

  Piece push(int32_t token) {
    // A stray special token is dropped, unless it may be part of an argument.
    if (state == State::Call || !tokenizer.isSpecial(token) || isSyntax(tokenizer.spelling(token)))
      held += detokenizer.push(token);
    return drain();
  }

  Piece finish() {
    finished = true;
    held += detokenizer.finish();
    if (held.ends_with(syntax.end.before))
      held.resize(held.size() - syntax.end.before.size());
    return drain();
  }

  bool ended() const { return state == State::Ended; }

private:
  enum class State : uint8_t { Start, Reasoning, Content, Call, Ended };
  enum class Match : uint8_t { No, Maybe, Yes };

  bool isSyntax(std::string_view marker) const {
    return std::ranges::any_of(std::array{syntax.turnOpen.text, syntax.thoughtOpen.text,
                                          syntax.thoughtClose.text, syntax.callOpen.text,
                                          syntax.callClose, syntax.inCall},
                               [&](std::string_view text) { return text.contains(marker); });
  }

  Piece drain() {
    rest = held;
    while (step()) {
    }
    held.erase(0, held.size() - rest.size());
    return std::exchange(piece, {});
  }

  /// Reads up to the next change of state, or returns false if that needs more text.
  bool step() {
    for (; !padding.empty() && rest.starts_with(padding.front()); padding.remove_prefix(1))
      rest.remove_prefix(1);
    if (ended())
      rest = {};
    if (rest.empty())
      return false;
    padding = {};
    return state == State::Start ? readStart() : state == State::Call ? readCalls() : readText();
  }

  bool readStart() {
    Match turn = match(syntax.turnOpen, 0);
    Match found = std::max(turn, match(syntax.thoughtOpen, 0));
    if (turn == Match::Yes)
      pass(syntax.turnOpen, State::Start);
    else if (found == Match::Yes)
      pass(syntax.thoughtOpen, State::Reasoning);
    else if (found == Match::No)
      enter(!tools.empty() && match(syntax.callOpen, 0) == Match::Yes ? State::Call
                                                                      : State::Content);
    return found != Match::Maybe;
  }

  bool readText() {
    bool reasoning = state == State::Reasoning;
    bool mayCall = !tools.empty() && !syntax.callIsWholeReply;
    Tag next = reasoning ? syntax.thoughtClose : mayCall ? syntax.callOpen : Tag();
    for (size_t at = 0; at < rest.size(); ++at) {
      Match end = match(syntax.end, at);
      Match found = std::max(end, match(next, at));
      if (found == Match::No)
        continue;
      emit(at);
      if (found == Match::Maybe)
        return false;
      if (end == Match::Yes)
        enter(State::Ended);
      else if (reasoning)
        pass(next, State::Content);
      else
        enter(State::Call);
      return true;
    }
    emit(rest.size());
    return false;
  }

  bool readCalls() {
    if (!isWorthTrying())
      return false;
    Cursor in(rest);
    in.take(syntax.callOpen.before);
    std::vector<ToolCall> calls = style->readCalls(in, tools);
    if (in.starved() && !finished)
      return false;
    size_t length = rest.size() - in.rest().size();
    // What is passed on as a call must be one that a later prompt can hold.
    auto isValid = [](const ToolCall &call) {
      return !call.name.empty() && call.arguments.starts_with('{') && isJson(call.arguments);
    };
    if (in && std::ranges::all_of(calls, isValid)) {
      piece.calls.append_range(calls);
      rest.remove_prefix(length);
      spaceAfterCall.emplace();
    } else {
      emit(length);
    }
    enter(State::Content);
    return true;
  }

  /// A call is read from its start each time. To stay linear, that is done when the first closing
  /// tag arrives, which is nearly always its own, and otherwise only when its text has doubled.
  bool isWorthTrying() {
    if (finished || rest.size() >= 2 * attempts.length) {
      attempts.length = rest.size();
      return true;
    }
    if (attempts.sawClose)
      return false;
    size_t from = attempts.searched - std::min(attempts.searched, syntax.callClose.size());
    attempts.searched = rest.size();
    attempts.sawClose = rest.substr(from).contains(syntax.callClose);
    return attempts.sawClose;
  }

  Match match(const Tag &tag, size_t at) const {
    if (tag.text.empty())
      return Match::No;
    Cursor in(rest.substr(at));
    in.take(tag.before);
    return in.take(tag.text) ? Match::Yes : in.starved() && !finished ? Match::Maybe : Match::No;
  }

  void pass(const Tag &tag, State next) {
    rest.remove_prefix(rest.find(tag.text) + tag.text.size());
    enter(next, tag.after);
  }

  void enter(State next, std::string_view expectedPadding = {}) {
    state = next;
    padding = expectedPadding;
    attempts = {};
  }

  void emit(size_t length) {
    std::string_view part = rest.substr(0, length);
    rest.remove_prefix(length);
    if (state == State::Reasoning)
      piece.reasoning += part;
    else if (spaceAfterCall && text::trimFront(part).empty())
      *spaceAfterCall += part;
    else
      piece.content.append(std::exchange(spaceAfterCall, {}).value_or("")).append(part);
  }

  std::shared_ptr<const Style> style;
  const Tokenizer &tokenizer;
  Detokenizer detokenizer;
  ReplySyntax syntax;
  std::vector<Json> tools;

  State state = State::Start;
  bool finished = false;
  /// The text whose meaning is still open, and the part of it that `drain` has yet to read.
  std::string held;
  std::string_view rest;
  /// White space that belongs to the last tag, as far as it does follow.
  std::string_view padding;
  /// This is content only if more content follows.
  std::optional<std::string> spaceAfterCall;
  struct {
    size_t length = 0;
    size_t searched = 0;
    bool sawClose = false;
  } attempts;
  Piece piece;
};

ReplyParser::ReplyParser(const ChatFormat &format, const Tokenizer &tokenizer,
                         std::span<const Message> messages, const ChatOptions &options)
    : stream(std::make_unique<Stream>(format.style, tokenizer,
                                      Conversation(format.style->traits, messages, options))) {}

ReplyParser::ReplyParser(ReplyParser &&) noexcept = default;
ReplyParser &ReplyParser::operator=(ReplyParser &&) noexcept = default;
ReplyParser::~ReplyParser() = default;

ReplyParser::Piece ReplyParser::push(int32_t token) { return stream->push(token); }
ReplyParser::Piece ReplyParser::finish() { return stream->finish(); }
bool ReplyParser::ended() const { return stream->ended(); }

} // namespace tenon
