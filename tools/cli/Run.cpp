#include "runtime/Stopwatch.h"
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

} // namespace

void run(const RunArguments &arguments) {
  auto artifact = readOrCompile(arguments.load.artifact, arguments.load.options.target,
                                arguments.load.options.weights.path);
  Stopwatch watch;
  std::optional<Tokenizer> tokenizer;
  Prompt prompt;
  if (arguments.prompt.tokensFile.empty()) {
    prompt = encodePrompt(arguments.prompt, *artifact, tokenizer.emplace(loadTokenizer(*artifact)));
  } else {
    prompt.tokens = readTokensFile(arguments.prompt.tokensFile, *artifact);
    if (!artifact->tokenizer.empty())
      tokenizer = loadTokenizer(*artifact);
  }
  std::unique_ptr<Model> model = loadModel(*artifact, arguments.load.options);
  double loadSeconds = watch.lap();

  Sequence sequence(*model);
  Request request{&sequence, prompt.tokens, arguments.maxTokens, arguments.sampling};
  if (!arguments.ignoreEos) {
    request.endTokens = artifact->end_tokens;
    if (prompt.endOfTurn)
      request.endTokens.push_back(*prompt.endOfTurn);
  }
  Reply reply(tokenizer, !arguments.prompt.chat, !arguments.json);
  Generation result = generate(*model, {&request, 1}, [&](size_t, int32_t token) {
    reply.add(token, request.endsOn(token));
    return true;
  });
  reply.finish();

  double prefillRate = static_cast<double>(prompt.tokens.size()) / result.prefillSeconds;
  double decodeMs = result.decodeSteps == 0
                        ? 0
                        : 1e3 * result.decodeSeconds / static_cast<double>(result.decodeSteps);
  if (arguments.json)
    return printJson({{"tokens", reply.tokens},
                      {"text", reply.text},
                      {"prompt_tokens", prompt.tokens.size()},
                      {"stop", stopName(result.stops[0])},
                      {"device", model->device->name()},
                      {"context", model->plan.limits.context},
                      {"seed", arguments.sampling.seed},
                      {"timings",
                       {{"load_ms", 1e3 * loadSeconds},
                        {"driver_ms", 1e3 * model->device->driverSeconds()},
                        {"weights_ms", 1e3 * model->weights.loadSeconds},
                        {"prefill_ms", 1e3 * result.prefillSeconds},
                        {"prefill_tokens_per_s", prefillRate},
                        {"decode_ms", decodeMs}}}});
  report(
      std::format("{}: loaded in {:.3f} s (driver {:.3f} s, weights {:.3f} s)\n"
                  "{} prompt tokens at {:.0f} tokens/s, {} generated at {:.3f} ms each, stop: {}\n",
                  model->device->name(), loadSeconds, model->device->driverSeconds(),
                  model->weights.loadSeconds, prompt.tokens.size(), prefillRate,
                  reply.tokens.size(), decodeMs, stopName(result.stops[0])));
}

} // namespace tenon::cli
