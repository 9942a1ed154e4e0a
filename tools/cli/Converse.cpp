// `tenon run --chat` without a prompt.
#include "runtime/model/Generate.h"
#include "runtime/model/Text.h"
#include "runtime/text/ReplyParser.h"
#include "tools/cli/Console.h"
#include "tools/cli/Inputs.h"

#include <histedit.h>
#include <unistd.h>

#include <chrono>
#include <clocale>
#include <csignal>

namespace tenon::cli {
namespace {

volatile std::sig_atomic_t interrupted = 0;

/// Ctrl-C must end the wait for a line, but not fail a write that the terminal is holding up.
void catchInterrupts(int flags) {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = 1; };
  action.sa_flags = flags;
  sigaction(SIGINT, &action, nullptr);
}

/// Reads lines, with editing and a history on a terminal.
class LineReader {
public:
  LineReader() {
    std::setlocale(LC_CTYPE, "C.UTF-8");
    editor.reset(el_init("tenon", stdin, stderr, stderr));
    HistEvent event;
    history(past.get(), &event, H_SETSIZE, 1000);
    el_set(editor.get(), EL_HIST, history, past.get());
    el_set(editor.get(), EL_EDITOR, "emacs");
    el_set(editor.get(), EL_PROMPT, +[](EditLine *) { return "> "; });
  }

  /// Nothing at the end of the input. Ctrl-C drops what has been typed.
  std::optional<std::string> read() {
    interrupted = 0;
    int count = 0;
    catchInterrupts(0);
    const char *text = el_gets(editor.get(), &count);
    catchInterrupts(SA_RESTART);
    if (!text && interrupted) {
      report("\n");
      return "";
    }
    if (!text)
      return std::nullopt;
    std::string line(text);
    line.erase(line.find_last_not_of("\r\n") + 1);
    HistEvent event;
    if (!line.empty())
      history(past.get(), &event, H_ENTER, line.c_str());
    return line;
  }

private:
  std::unique_ptr<History, decltype(&history_end)> past{history_init(), history_end};
  std::unique_ptr<EditLine, decltype(&el_end)> editor{nullptr, el_end};
};

/// Appears on a terminal once a prefill has taken a moment.
class PrefillBar {
public:
  PrefillBar(int64_t first, int64_t end) : first(first), end(end) {}

  void update(int64_t length) {
    using namespace std::chrono_literals;
    if (length >= end || std::chrono::steady_clock::now() - start < 200ms || !isatty(STDERR_FILENO))
      return;
    constexpr int kWidth = 30;
    report(std::format("\r[{:<{}}] {} of {} tokens",
                       std::string(kWidth * (length - first) / (end - first), '='), kWidth,
                       length - first, end - first));
    shown = true;
  }
  void clear() {
    if (std::exchange(shown, false))
      report("\r\x1b[K");
  }

private:
  int64_t first, end;
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  bool shown = false;
};

class Conversation {
public:
  Conversation(const RunArguments &arguments, const fb::ArtifactT &artifact)
      : arguments(arguments), tokenizer(loadTokenizer(artifact)),
        format(loadChatFormat(artifact, tokenizer)) {
    clear();
  }

  void clear() {
    messages.clear();
    if (arguments.prompt.system)
      messages.push_back({Role::System, *arguments.prompt.system});
  }

  /// A message that is refused leaves the conversation as it was.
  void answer(Sequence &sequence, const std::string &text) {
    std::vector<Message> asked = messages;
    asked.push_back({Role::User, text});
    Prompt prompt{format.encode(asked), format.endTokens()};
    sequence.recall(std::span(prompt.tokens).first(prompt.tokens.size() - 1));
    Request request = makeRequest(arguments, sequence, prompt, sequence.length());
    ReplyParser parser(format, tokenizer, asked, {});
    Message reply{Role::Assistant};
    PrefillBar bar(sequence.length(), std::ssize(prompt.tokens));
    auto show = [&](const ReplyParser::Piece &piece) {
      bar.clear();
      report(piece.reasoning);
      if (reply.content.empty() && !piece.content.empty() && !reply.reasoning.empty())
        report("\n\n");
      print(piece.content);
      reply.reasoning += piece.reasoning;
      reply.content += piece.content;
    };
    auto onToken = [&](size_t, int32_t token) {
      show(request.endsOn(token) ? ReplyParser::Piece() : parser.push(token));
      return !parser.ended();
    };
    auto goesOn = [&] {
      bar.update(sequence.length());
      return !interrupted;
    };
    Stop stop = generate(sequence.model(), {&request, 1}, onToken, goesOn).stops[0];
    show(parser.finish());
    print("\n");
    if (stop == Stop::Length || stop == Stop::Context)
      report(stop == Stop::Length ? "[cut off by -n]\n"
                                  : "[cut off: the context is full, and /clear empties it]\n");
    messages = std::move(asked);
    messages.push_back(std::move(reply));
  }

private:
  const RunArguments &arguments;
  Tokenizer tokenizer;
  ChatFormat format;
  std::vector<Message> messages;
};

} // namespace

void converse(const RunArguments &arguments, const fb::ArtifactT &artifact, ModelOptions options) {
  Conversation conversation(arguments, artifact);
  // A template may drop a reply's reasoning, and the next turn then goes on from before it.
  options.limits.snapshots = 2;
  std::unique_ptr<Model> model = loadModel(artifact, options);
  Sequence sequence(*model);
  if (isatty(STDIN_FILENO))
    report("Ctrl-C stops a reply, /clear starts afresh, and Ctrl-D ends the chat.\n");
  LineReader reader;
  while (std::optional<std::string> line = reader.read()) {
    try {
      if (line == "/clear")
        conversation.clear();
      else if (!line->empty())
        conversation.answer(sequence, *line);
    } catch (const Error &error) {
      if (sequence.unsettled || !isatty(STDIN_FILENO))
        throw;
      report(std::format("error: {}\n", error.what()));
    }
  }
}

} // namespace tenon::cli
