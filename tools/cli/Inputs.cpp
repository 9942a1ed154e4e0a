#include "tools/cli/Inputs.h"

#include "runtime/model/Ports.h"
#include "runtime/model/Text.h"
#include "tools/cli/Console.h"

#include <nlohmann/json.hpp>
#include <unistd.h>

#include <charconv>

namespace tenon::cli {
namespace {

constexpr std::string_view kSeparators = ", \t\r\n";

std::string readText(const std::string &path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string text = readFile(path);
  return text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text;
}

int32_t parseToken(std::string_view word) {
  int32_t id = 0;
  auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), id);
  if (error == std::errc::result_out_of_range)
    fail("token id {:.40} is out of range", word);
  if (error != std::errc() || end != word.data() + word.size())
    fail("{:?} is not a token id", word.substr(0, 40));
  return id;
}

std::vector<int32_t> parseTokens(std::string_view text) {
  std::vector<int32_t> tokens;
  size_t start = text.find_first_not_of(kSeparators);
  if (start != std::string_view::npos && text[start] == '[') {
    for (const nlohmann::json &id : nlohmann::json::parse(text))
      tokens.push_back(parseToken(id.is_primitive() ? id.dump() : id.type_name()));
    return tokens;
  }
  while (start != std::string_view::npos) {
    size_t end = text.find_first_of(kSeparators, start);
    tokens.push_back(parseToken(text.substr(start, end - start)));
    start = text.find_first_not_of(kSeparators, end);
  }
  return tokens;
}

void showLoading(int64_t done, int64_t total) {
  // Anything smaller is over before it could be read.
  if (total >= 1024 * kMebibyte)
    report(done == total ? "\r\x1b[K"
                         : std::format("\rLoading weights: {}% of {}", done * 100 / total,
                                       formatBytes(total)));
}

} // namespace

std::vector<int32_t> readTokensFile(const std::string &path, const fb::ArtifactT &artifact) {
  requireTokenInput(artifact);
  std::string text = readText(path);
  try {
    std::vector<int32_t> tokens = parseTokens(text);
    checkTokens(artifact, tokens);
    return tokens;
  } catch (const nlohmann::json::exception &error) {
    fail("'{}' is not a JSON array of token ids: {}", path, error.what());
  } catch (const Error &error) {
    fail("in '{}': {}", path, error.what());
  }
}

Prompt encodePrompt(const PromptArguments &arguments, const fb::ArtifactT &artifact,
                    const Tokenizer &tokenizer) {
  std::string text = arguments.text ? *arguments.text : readText(arguments.textFile);
  if (!arguments.chat)
    return {tokenizer.encode(text)};
  std::vector<Message> messages;
  if (arguments.system)
    messages.push_back({Role::System, *arguments.system});
  messages.push_back({Role::User, std::move(text)});
  ChatFormat format = loadChatFormat(artifact, tokenizer);
  return {format.encode(messages), format.endOfTurn()};
}

std::unique_ptr<Model> loadModel(const fb::ArtifactT &artifact, ModelOptions options) {
  if (isatty(STDERR_FILENO))
    options.weights.progress = showLoading;
  auto model = std::make_unique<Model>(artifact, options);
  if (artifact.max_context > 0 && options.limits.context > artifact.max_context)
    report(std::format("warning: the context of {} tokens is longer than the model's own {}\n",
                       options.limits.context, artifact.max_context));
  return model;
}

} // namespace tenon::cli
