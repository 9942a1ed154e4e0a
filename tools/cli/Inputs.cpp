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
  return std::string(withoutByteOrderMark(readFile(path)));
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

/// What follows a reply whose last token is `last`, if the user then says `text`.
std::vector<int32_t> nextTurn(const ChatFormat &format, const std::string &text, int32_t last) {
  auto after = [&](const char *reply) {
    return format.encode(std::array{Message{Role::User, "a"}, Message{Role::Assistant, reply},
                                    Message{Role::User, text}});
  };
  std::vector<int32_t> one = after("b"), other = after("c");
  std::vector<int32_t> turn(
      std::mismatch(one.rbegin(), one.rend(), other.rbegin(), other.rend()).first.base(),
      one.end());
  if (auto end = std::ranges::find(turn, format.endOfTurn()); end != turn.end() && last == *end)
    turn.erase(turn.begin(), end + 1);
  return turn;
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
                    const Tokenizer &tokenizer, std::span<const int32_t> earlier) {
  std::string text = arguments.text ? *arguments.text : readText(arguments.textFile);
  if (!arguments.chat)
    return {tokenizer.encode(text, {.addBos = earlier.empty()})};
  ChatFormat format = loadChatFormat(artifact, tokenizer);
  if (!earlier.empty())
    return {nextTurn(format, text, earlier.back()), format.endTokens()};
  std::vector<Message> messages;
  if (arguments.system)
    messages.push_back({Role::System, *arguments.system});
  messages.push_back({Role::User, std::move(text)});
  return {format.encode(messages), format.endTokens()};
}

Request makeRequest(const RunArguments &arguments, Sequence &sequence, const Prompt &prompt,
                    size_t first) {
  Request request{.sequence = &sequence,
                  .prompt = std::span(prompt.tokens).subspan(first),
                  .maxTokens = arguments.maxTokens,
                  .sampling = arguments.sampling,
                  .drafter = makeDrafter(sequence.model(), arguments.drafts.kind),
                  .mostDrafts = arguments.drafts.most};
  if (!arguments.ignoreEos) {
    request.endTokens = sequence.model().artifact.end_tokens;
    request.endTokens.append_range(prompt.endTokens);
  }
  return request;
}

std::span<const int32_t> restoreState(const StateFile &file, Sequence &sequence,
                                      const Identity &identity) {
  std::span<const int32_t> pending = file.restore(sequence, identity);
  if (!file.isCurrent(identity))
    report(
        std::format("The sequence was saved by other code, so its {} tokens are computed again.\n",
                    pending.size()));
  return pending;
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
