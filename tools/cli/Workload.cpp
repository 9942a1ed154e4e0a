#include "tools/cli/Workload.h"

#include "runtime/Stopwatch.h"
#include "runtime/checkpoint/Fill.h"
#include "runtime/model/Evaluate.h"
#include "runtime/model/Generate.h"
#include "runtime/model/Ports.h"
#include "tools/cli/Inputs.h"

#include <cstring>

namespace tenon::cli {

static int64_t addedRows(const WorkloadArguments &arguments) {
  return std::max(std::ranges::max(arguments.prefills), arguments.decode + 1);
}

std::unique_ptr<Model> loadForWorkloads(const fb::ArtifactT &artifact,
                                        const WorkloadArguments &arguments) {
  ModelOptions options = arguments.load.options;
  options.limits.sequences = std::ranges::max(arguments.batches);
  if (!isLanguageModel(artifact))
    options.limits.outputRows = std::ranges::max(arguments.prefills) * options.limits.sequences;
  if (options.limits.context == 0)
    options.limits.context = std::ranges::max(arguments.depths) + addedRows(arguments);
  return loadModel(artifact, options);
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

Workload::Workload(Model &model, const WorkloadArguments &arguments, int64_t batch, int64_t depth)
    : model(model), sampling(arguments.sampling), depth(static_cast<int32_t>(depth)),
      random(depth) {
  for (int64_t i = 0; i < batch; ++i)
    sequences.emplace_back(model).checkRoom(depth + addedRows(arguments));
  int64_t rows = std::min(depth, 2 * std::max(model.plan.limits.chunk, model.plan.pageTokens));
  feed(rows, 1, rows);
  for (Sequence &sequence : sequences)
    sequence.pretendLength(this->depth);
}

double Workload::prefill(int64_t rows) {
  rewind();
  return feed(rows, isLanguageModel(model.artifact) ? 1 : rows, rows);
}

double Workload::decode(int64_t steps) {
  rewind();
  if (!isLanguageModel(model.artifact))
    return feed(steps, steps, 1);
  std::string prompts = randomRows(std::ssize(sequences))[0];
  std::vector<Request> requests(sequences.size());
  for (size_t i = 0; i < sequences.size(); ++i)
    requests[i] = {
        &sequences[i], {reinterpret_cast<const int32_t *>(prompts.data()) + i, 1}, steps, sampling};
  // The prompt's one token takes a decode step too.
  Generation result = generate(model, requests, [](size_t, int32_t) { return true; });
  return result.prefillSeconds + result.decodeSeconds;
}

std::vector<std::string> Workload::randomRows(int64_t count) {
  std::vector<std::string> ports;
  for (const auto &port : model.artifact.inputs) {
    std::string &bytes = ports.emplace_back(checkedProduct(count, rowBytes(*port)), '\0');
    if (port->element != fb::Element::I32 && port->element != fb::Element::I64) {
      fb::SourceT normal;
      normal.element = port->element;
      normal.deviation = 1;
      FillTable(normal).fill(random(), bytes);
      continue;
    }
    // An integer may be an index, so it is a token id, or else 0.
    std::uniform_int_distribution<int32_t> anyToken(0, std::max(model.artifact.vocabulary - 1, 0));
    for (size_t at = 0; at < bytes.size(); at += unitBytes(port->element)) {
      int32_t token = anyToken(random);
      std::memcpy(&bytes[at], &token, sizeof token);
    }
  }
  return ports;
}

double Workload::feed(int64_t rows, int64_t wanted, int64_t rowsAtOnce) {
  std::deque<std::vector<std::string>> inputs;
  std::vector<Feed> feeds;
  for (Sequence &sequence : sequences) {
    feeds.push_back({&sequence, rows, {}, wanted, sampling});
    for (const std::string &port : inputs.emplace_back(randomRows(rows)))
      feeds.back().inputs.push_back(port.data());
  }
  Stopwatch watch;
  evaluate(model, feeds, {}, {&rowsAtOnce, 1});
  return watch.lap();
}

/// Rings keep rows of the run before, which are as realistic as any.
void Workload::rewind() {
  random.seed(depth + 1);
  for (Sequence &sequence : sequences)
    sequence.pretendLength(depth);
}

} // namespace tenon::cli
