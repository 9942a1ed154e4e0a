// Exposes the text layer to the tests beside this file. It reads a JSON list of requests on stdin,
// applies them to the checkpoint folder that it is given, and prints a list of answers.

#include "runtime/Error.h"
#include "runtime/Files.h"
#include "runtime/text/Chat.h"
#include "runtime/text/CompressedVocabulary.h"
#include "runtime/text/Detokenizer.h"
#include "runtime/text/ReplyParser.h"
#include "runtime/text/SyntheticTokenizer.h"
#include "runtime/text/chat/jinja/Program.h"

#include <nlohmann/json.hpp>

#include <iostream>
#include <map>

using namespace tenon;
using nlohmann::json;

namespace {

/// From the form that OpenAI's API has.
Message toMessage(const json &given) {
  static const std::map<std::string, Role> kRoles = {{"system", Role::System},
                                                     {"user", Role::User},
                                                     {"assistant", Role::Assistant},
                                                     {"tool", Role::Tool}};
  Message message{.role = kRoles.at(given["role"]),
                  .content = given["content"],
                  .reasoning = given.value("reasoning_content", ""),
                  .callId = given.value("tool_call_id", "")};
  for (const json &call : given.value("tool_calls", json::array()))
    message.calls.push_back({call["id"], call["function"]["name"], call["function"]["arguments"]});
  return message;
}

class Driver {
public:
  explicit Driver(std::filesystem::path folder) : folder(std::move(folder)) {}

  json answer(const json &request) {
    if (request.contains("encode"))
      return encode(request["encode"], request);
    if (request.contains("encode_file"))
      return encode(readFile(request["encode_file"].get<std::string>()), request);
    if (request.contains("decode"))
      return decode(request);
    if (request.contains("chat"))
      return chat(request);
    if (request.contains("render"))
      return render(request);
    if (request.contains("synthesize"))
      return synthesize(request);
    CompressedVocabulary compressed = compressVocabulary(tokenizer());
    return {{"ids", compressed.ids}, {"count", compressed.count}};
  }

private:
  const Tokenizer &tokenizer() {
    if (!loaded)
      loaded.emplace(readFile(folder / "tokenizer.json"));
    return *loaded;
  }

  json encode(const std::string &text, const json &request) {
    return tokenizer().encode(text, {.parseSpecial = request.value("parse_special", true),
                                     .addBos = request.value("add_bos", true)});
  }

  /// Printing the pieces fails unless each is valid UTF-8.
  json decode(const json &request) {
    Detokenizer detokenizer(tokenizer(), {.keepSpecial = request.value("keep_special", false),
                                          .continuation = request.value("continuation", false)});
    json pieces;
    for (int32_t id : request["decode"])
      pieces.push_back(detokenizer.push(id));
    pieces.push_back(detokenizer.finish());
    return pieces;
  }

  /// With `may_fail`, a refusal is an answer, so that one run can take many.
  json chat(const json &request) try {
    ChatFormat format(tokenizer(), readChatTemplate(folder), request.value("format", ""));
    std::vector<Message> messages;
    for (const json &message : request["chat"])
      messages.push_back(toMessage(message));
    ChatOptions options{.tools = request.value("tools", std::vector<std::string>()),
                        .effort = request.value("effort", "")};
    if (request.contains("thinking"))
      options.thinking = request["thinking"].get<bool>();
    if (request.contains("reply"))
      return parse(ReplyParser(format, tokenizer(), messages, options), request["reply"]);
    if (request.contains("ends"))
      return format.endTokens();
    return {{"ids", format.encode(messages, options)}, {"end", format.endOfTurn()}};
  } catch (const Error &error) {
    if (!request.contains("may_fail"))
      throw;
    return {{"error", error.what()}};
  }

  /// Printing the pieces fails unless each is valid UTF-8.
  static json parse(ReplyParser parser, const json &reply) {
    json pieces;
    auto add = [&](const ReplyParser::Piece &piece) {
      json calls = json::array();
      for (const ToolCall &call : piece.calls)
        calls.push_back({{"name", call.name}, {"arguments", call.arguments}});
      pieces.push_back({{"reasoning", piece.reasoning},
                        {"content", piece.content},
                        {"calls", calls},
                        {"ended", parser.ended()}});
    };
    for (int32_t id : reply)
      add(parser.push(id));
    add(parser.finish());
    return pieces;
  }

  /// The variables are a JSON text, to keep the order of their keys.
  static json render(const json &request) try {
    return chat::jinja::Program(request["render"].get<std::string>())
        .render(chat::Json::parse(request.value("variables", "{}")), std::time(nullptr));
  } catch (const Error &error) {
    return {{"error", error.what()}};
  }

  static json synthesize(const json &request) {
    std::optional<int32_t> compressed;
    if (!request["compressed"].is_null())
      compressed = request["compressed"].get<int32_t>();
    return synthesizeTokenizer(request["synthesize"], compressed);
  }

  std::filesystem::path folder;
  std::optional<Tokenizer> loaded;
};

} // namespace

int main(int argc, char **argv) try {
  if (argc != 2)
    fail("usage: tenon-test-text FOLDER < REQUESTS");
  Driver driver(argv[1]);
  json answers;
  for (const json &request : json::parse(std::cin))
    answers.push_back(driver.answer(request));
  std::cout << answers;
} catch (const Error &error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
