#include "runtime/server/Replies.h"

#include "runtime/text/Detokenizer.h"
#include "runtime/text/ReplyParser.h"
#include "runtime/text/Unicode.h"

#include <random>

using namespace std::chrono_literals;

namespace tenon::server {
namespace {

std::string uniqueId(std::string_view prefix) {
  std::random_device random;
  return std::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

/// Cuts a text at the first stop string, holding back whatever may turn out to begin one.
class StopStrings {
public:
  explicit StopStrings(std::span<const std::string> stops) : stops(stops) {}

  std::string push(std::string_view text, bool isLast) {
    held += text;
    size_t end = held.size();
    for (const std::string &stop : stops)
      end = std::min(end, held.find(stop));
    found = end < held.size();
    for (size_t at = 0; at < end && !found && !isLast; ++at)
      if (std::ranges::any_of(stops, [&](std::string_view stop) {
            return stop.starts_with(std::string_view(held).substr(at));
          }))
        end = at;
    std::string free = held.substr(0, end);
    held.erase(0, end);
    return free;
  }

  bool found = false;

private:
  std::span<const std::string> stops;
  std::string held;
};

/// Some of a reply, or all of it.
struct Part : ReplyParser::Piece {
  std::vector<Drawn> tokens;
  /// Where each token's text starts, in characters.
  std::vector<int64_t> offsets;
};

/// Turns tokens into parts, and decides when the reply is over.
class Reply {
public:
  Reply(const Served &served, const Completion &request) : request(request), stops(request.stops) {
    if (request.isChat)
      parser.emplace(*served.chat, *served.tokenizer, request.messages, request.chat);
    else if (served.tokenizer)
      detokenizer.emplace(*served.tokenizer, DecodeOptions{.continuation = true});
  }

  void add(Drawn drawn) {
    int32_t token = drawn.token;
    ++tokens;
    part.tokens.push_back(std::move(drawn));
    part.offsets.push_back(characters);
    if (std::ranges::contains(request.order.endTokens, token))
      return;
    addPiece(parser ? parser->push(token)
                    : ReplyParser::Piece{.content = detokenizer ? detokenizer->push(token) : ""},
             false);
    if (!finish && parser && parser->ended() && !request.order.endTokens.empty())
      end(Stop::EndToken);
  }

  void end(Stop stop) {
    addPiece(parser ? parser->finish()
                    : ReplyParser::Piece{.content = detokenizer ? detokenizer->finish() : ""},
             true);
    if (!finish)
      finish = stop != Stop::EndToken ? "length" : calls > 0 ? "tool_calls" : "stop";
  }

  /// What has not been sent yet.
  Part part;
  int64_t tokens = 0, calls = 0;
  const char *finish = nullptr;

private:
  void addPiece(ReplyParser::Piece piece, bool isLast) {
    characters +=
        std::ranges::count_if(piece.content, [](char byte) { return (byte & 0xC0) != 0x80; });
    part.reasoning += piece.reasoning;
    part.content += stops.push(piece.content, isLast || !piece.calls.empty());
    if (stops.found)
      finish = "stop";
    for (ToolCall &call : piece.calls) {
      if (finish)
        return;
      call.id = uniqueId("call_");
      part.calls.push_back(std::move(call));
      ++calls;
      finish = request.oneCall ? "tool_calls" : nullptr;
    }
  }

  const Completion &request;
  std::optional<ReplyParser> parser;
  std::optional<Detokenizer> detokenizer;
  StopStrings stops;
  int64_t characters = 0;
};

/// Writes the JSON of one response.
class Writer {
public:
  Writer(const Served &served, const Completion &request) : served(served), request(request) {}

  /// `part` is the last of the reply's.
  Json describe(const Part &part, const Reply &reply) {
    Json choice = {{"index", 0}};
    if (request.isChat)
      choice[request.streams ? "delta" : "message"] =
          message(part, reply.calls - std::ssize(part.calls));
    else
      choice["text"] = part.content;
    choice["logprobs"] = !request.order.alternatives ? Json()
                         : request.isChat            ? chatLogprobs(part)
                                                     : textLogprobs(part);
    choice["finish_reason"] = reply.finish ? Json(reply.finish) : Json();
    if (request.returnsIds)
      choice["token_ids"] =
          std::ranges::to<std::vector>(part.tokens | std::views::transform(&Choice::token));
    return envelope(Json::array({choice}));
  }

  Json envelope(Json choices) const {
    return {{"id", id},
            {"object", !request.isChat   ? "text_completion"
                       : request.streams ? "chat.completion.chunk"
                                         : "chat.completion"},
            {"created", created},
            {"model", served.name},
            {"choices", std::move(choices)}};
  }

private:
  Json message(const Part &part, int64_t firstCall) {
    Json result = Json::object();
    if (!std::exchange(hasRole, true))
      result = {{"role", "assistant"}, {"content", part.calls.empty() ? Json("") : Json()}};
    if (!part.content.empty())
      result["content"] = part.content;
    if (!part.reasoning.empty())
      result["reasoning_content"] = part.reasoning;
    for (const ToolCall &call : part.calls) {
      Json &entry = result["tool_calls"].emplace_back(
          Json{{"id", call.id},
               {"type", "function"},
               {"function", {{"name", call.name}, {"arguments", call.arguments}}}});
      if (request.streams)
        entry["index"] = firstCall++;
    }
    return result;
  }

  std::string bytesOf(int32_t token) const {
    return served.tokenizer ? tokenBytes(*served.tokenizer, token) : std::to_string(token);
  }
  /// JSON has no infinity, and OpenAI writes this in its place.
  static float finite(float logprob) { return std::max(-9999.0F, logprob); }

  Json chatLogprobs(const Part &part) const {
    auto describeChoice = [&](const Choice &choice) -> Json {
      std::string bytes = bytesOf(choice.token);
      return {{"token", bytes},
              {"logprob", finite(choice.logprob)},
              {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
    };
    Json content = Json::array();
    for (const Drawn &drawn : part.tokens) {
      Json &top = content.emplace_back(describeChoice(drawn))["top_logprobs"] = Json::array();
      for (const Choice &choice : drawn.alternatives)
        top.push_back(describeChoice(choice));
    }
    return {{"content", std::move(content)}};
  }

  Json textLogprobs(const Part &part) const {
    // Texts are keys here, so those that are not UTF-8 must be told apart.
    auto textOf = [&](int32_t token) {
      std::string bytes = bytesOf(token), rest = bytes;
      return text::takeText(rest) == bytes
                 ? bytes
                 : "bytes:" +
                       joined(bytes | std::views::transform([](uint8_t byte) { return byte; }), "",
                              "\\x{:02x}");
    };
    Json tokens = Json::array(), logprobs = Json::array(), top = Json::array();
    for (const Drawn &drawn : part.tokens) {
      tokens.push_back(textOf(drawn.token));
      logprobs.push_back(finite(drawn.logprob));
      Json &choices = top.emplace_back(Json::object());
      for (const Choice &choice : drawn.alternatives)
        choices.emplace(textOf(choice.token), finite(choice.logprob));
      choices.emplace(textOf(drawn.token), finite(drawn.logprob));
    }
    return {{"tokens", tokens},
            {"token_logprobs", logprobs},
            {"top_logprobs", top},
            {"text_offset", part.offsets}};
  }

  const Served &served;
  const Completion &request;
  std::string id = uniqueId(request.isChat ? "chatcmpl-" : "cmpl-");
  std::time_t created = std::time(nullptr);
  bool hasRole = false;
};

} // namespace

void complete(Exchange &exchange, Engine &engine, const Served &served, const Completion &request) {
  Reply reply(served, request);
  Writer writer(served, request);
  std::shared_ptr<Job> job = engine.submit(request.order);
  std::unique_ptr<Job, decltype([](Job *left) { left->cancelled = true; })> cancelAtExit(job.get());
  while (!reply.finish) {
    Job::News news = job->await(50ms);
    for (Drawn &drawn : news.tokens)
      if (!reply.finish)
        reply.add(std::move(drawn));
    if (!reply.finish && news.stop == Stop::NotFinite)
      throw Refusal(500, "no token could be drawn: the logits are not finite");
    if (!reply.finish && news.stop)
      reply.end(*news.stop);
    if (!reply.finish && news.abandoned)
      throw Refusal(503, "the server is shutting down");
    if (request.streams && (reply.finish || !reply.part.tokens.empty()))
      exchange.sendEvent(dump(writer.describe(std::exchange(reply.part, {}), reply)));
    else if (!reply.finish)
      exchange.checkClient();
  }
  cancelAtExit.reset();

  int64_t prompt = std::ssize(request.order.prompt);
  Json last = request.streams ? writer.envelope(Json::array()) : writer.describe(reply.part, reply);
  last["usage"] = {{"prompt_tokens", prompt},
                   {"completion_tokens", reply.tokens},
                   {"total_tokens", prompt + reply.tokens},
                   {"prompt_tokens_details", {{"cached_tokens", job->cached.load()}}}};
  if (!request.streams)
    return exchange.respond(200, "application/json", dump(last));
  if (request.streamsUsage)
    exchange.sendEvent(dump(last));
  exchange.sendEvent("[DONE]");
}

} // namespace tenon::server
