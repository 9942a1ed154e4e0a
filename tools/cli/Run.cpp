#include "runtime/Stopwatch.h"
#include "runtime/model/Evaluate.h"
#include "runtime/model/Generate.h"
#include "runtime/model/Text.h"
#include "runtime/text/Detokenizer.h"
#include "tools/cli/Compiler.h"
#include "tools/cli/Console.h"
#include "tools/cli/Inputs.h"

#include <nlohmann/json.hpp>

namespace tenon::cli {
namespace {

const char *stopName(Stop stop) {
  switch (stop) {
  case Stop::EndToken:
    return "eos";
  case Stop::Length:
    return "length";
  case Stop::Context:
    return "context";
  case Stop::Caller:
  case Stop::NotFinite:
    break;
  }
  return "stop";
}

/// Collects the reply, and streams it if asked: as text, or as ids if there is no tokenizer.
class Reply {
public:
  Reply(const std::optional<Tokenizer> &tokenizer, bool continuation, bool stream)
      : stream(stream) {
    if (tokenizer)
      detokenizer.emplace(*tokenizer, DecodeOptions{.continuation = continuation});
  }

  void add(int32_t token, bool isEnd) {
    if (!detokenizer)
      show(std::format("{}{}", tokens.empty() ? "" : " ", token));
    else if (!isEnd)
      addText(detokenizer->push(token));
    tokens.push_back(token);
  }

  void finish() {
    if (detokenizer)
      addText(detokenizer->finish());
    show("\n");
  }

  std::vector<int32_t> tokens;
  std::string text;

private:
  void addText(const std::string &piece) {
    text += piece;
    show(piece);
  }
  void show(std::string_view piece) const {
    if (stream)
      print(piece);
  }

  bool stream;
  std::optional<Detokenizer> detokenizer;
};

/// Also loads the tokenizer, if there is one.
Prompt readPrompt(const PromptArguments &arguments, const fb::ArtifactT &artifact,
                  std::optional<Tokenizer> &tokenizer, std::span<const int32_t> earlier) {
  bool isText = arguments.isGiven() && arguments.tokensFile.empty();
  if (isText || !artifact.tokenizer.empty())
    tokenizer = loadTokenizer(artifact);
  if (isText)
    return encodePrompt(arguments, artifact, *tokenizer, earlier);
  if (!arguments.tokensFile.empty())
    return {readTokensFile(arguments.tokensFile, artifact)};
  return {.endTokens = arguments.chat && tokenizer
                           ? loadChatFormat(artifact, *tokenizer).endTokens()
                           : std::vector<int32_t>()};
}

} // namespace

void run(const RunArguments &arguments) {
  const auto &[loadPath, savePath] = arguments.state;
  ModelOptions options = arguments.load.options;
  auto artifact = readOrCompile(arguments.load.artifact, options.target, options.weights.path,
                                arguments.drafts.kind == DraftKind::Head);
  if (arguments.drafts.kind != DraftKind::None)
    options.limits.outputRows = kMostDrafts + 1;
  if (!arguments.prompt.isGiven() && loadPath.empty())
    return converse(arguments, *artifact, options);

  Stopwatch watch;
  std::optional<StateFile> saved;
  std::span<const int32_t> earlier;
  if (!loadPath.empty())
    earlier = saved.emplace(loadPath).prefix.tokens;
  // Tried now, so that a path that cannot be written does not cost the whole run.
  bool saves = !savePath.empty();
  if (saves)
    OutputFile(savePath).write("");
  std::optional<Tokenizer> tokenizer;
  Prompt prompt = readPrompt(arguments.prompt, *artifact, tokenizer, earlier);
  if (prompt.tokens.empty() && !earlier.empty() &&
      std::ranges::contains(prompt.endTokens, earlier.back()))
    fail("the reply in '{}' has ended. Give the next message with --prompt.", loadPath);
  std::unique_ptr<Model> model = loadModel(*artifact, options);
  Identity identity = saved || saves ? Identity(*model) : Identity();
  double loadSeconds = watch.lap();

  Sequence sequence(*model);
  if (saved)
    prompt.tokens.insert_range(prompt.tokens.begin(), restoreState(*saved, sequence, identity));
  // With nothing new, the last token is fed again for its logits.
  if (prompt.tokens.empty() && !earlier.empty()) {
    prompt.tokens = {earlier.back()};
    rewind(sequence, sequence.length() - 1);
  }
  int32_t cached = sequence.length();
  double restoreSeconds = watch.lap();

  Request request = makeRequest(arguments, sequence, prompt);
  Reply reply(tokenizer, !arguments.prompt.chat, !arguments.json);
  Generation result = generate(*model, {&request, 1}, [&](size_t, int32_t token) {
    reply.add(token, request.endsOn(token));
    return true;
  });
  reply.finish();
  if (saves)
    saveState(*model, identity, sequence.state(),
              std::span(reply.tokens).last(reply.tokens.empty() ? 0 : 1), savePath);

  double prefillRate = static_cast<double>(prompt.tokens.size()) / result.prefillSeconds;
  int64_t decoded = result.decodeSteps + result.accepted;
  double decodeMs = decoded == 0 ? 0 : 1e3 * result.decodeSeconds / static_cast<double>(decoded);
  if (arguments.json)
    return printJson({{"tokens", reply.tokens},
                      {"text", reply.text},
                      {"prompt_tokens", cached + prompt.tokens.size()},
                      {"stop", stopName(result.stops[0])},
                      {"cached_tokens", cached},
                      {"drafted_tokens", result.drafted},
                      {"accepted_tokens", result.accepted},
                      {"device", model->device->name()},
                      {"context", model->plan.limits.context},
                      {"seed", arguments.sampling.seed},
                      {"timings",
                       {{"load_ms", 1e3 * loadSeconds},
                        {"driver_ms", 1e3 * model->device->driverSeconds()},
                        {"weights_ms", 1e3 * model->weights.loadSeconds},
                        {"restore_ms", 1e3 * restoreSeconds},
                        {"prefill_ms", 1e3 * result.prefillSeconds},
                        {"prefill_tokens_per_s", prefillRate},
                        {"decode_ms", decodeMs}}}});
  report(
      std::format("{}: loaded in {:.3f} s (driver {:.3f} s, weights {:.3f} s)\n"
                  "{} prompt tokens at {:.0f} tokens/s, {} generated at {:.3f} ms each, stop: {}\n",
                  model->device->name(), loadSeconds, model->device->driverSeconds(),
                  model->weights.loadSeconds, prompt.tokens.size(), prefillRate,
                  reply.tokens.size(), decodeMs, stopName(result.stops[0])));
  if (result.drafted > 0)
    report(std::format("{} of {} drafts were right\n", result.accepted, result.drafted));
}

} // namespace tenon::cli
