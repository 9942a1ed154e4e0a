// `score` and `eval`, which differ only in where the rows come from.
#include "runtime/artifact/ArtifactFile.h"
#include "runtime/checkpoint/SafetensorsWriter.h"
#include "runtime/model/Evaluate.h"
#include "runtime/model/Logits.h"
#include "runtime/model/Ports.h"
#include "tools/cli/Console.h"
#include "tools/cli/Inputs.h"

#include <bit>
#include <cmath>

namespace tenon::cli {
namespace {

/// Device memory for the outputs of one step.
constexpr int64_t kOutputBudget = 256 * kMebibyte;

std::vector<size_t> writtenPorts(const fb::ArtifactT &artifact, bool ofDrafts = false) {
  std::vector<size_t> ports;
  bool hasHead = draftProgram(*artifact.targets[0]) != nullptr;
  for (size_t i = 0; i < artifact.outputs.size(); ++i)
    if (const std::string &name = artifact.outputs[i]->name;
        name != kSampledPort && (hasHead && name.starts_with(kDraftPorts)) == ofDrafts)
      ports.push_back(i);
  return ports;
}

Shape withRows(int64_t rows, Shape shape) {
  shape.insert(shape.begin(), rows);
  return shape;
}

ModelOptions optionsFor(const ScoreArguments &arguments, const fb::ArtifactT &artifact,
                        std::span<const Feed> feeds) {
  int64_t outputRowBytes = 1;
  for (const auto &port : artifact.outputs)
    outputRowBytes += rowBytes(*port);
  int64_t wanted = 0;
  int64_t longest = 0;
  for (const Feed &feed : feeds) {
    wanted += feed.wanted;
    longest = std::max(longest, feed.rows);
  }
  if (longest == 0)
    fail("'{}' is empty: there is nothing to run", arguments.inputs[0]);

  ModelOptions options = arguments.load.options;
  options.limits.sequences = std::ssize(feeds);
  options.limits.outputRows = std::min(wanted, kOutputBudget / outputRowBytes);
  if (arguments.drafts)
    options.limits.outputRows = std::max<int64_t>(options.limits.outputRows, kMostDrafts);
  if (options.limits.context == 0 && artifact.max_context == 0 && arguments.state.load.empty())
    options.limits.context = longest;
  return options;
}

void addCaches(const Sequence &sequence, const std::string &prefix, std::deque<std::string> &planes,
               std::vector<OutputTensor> &tensors) {
  const auto &caches = sequence.model().artifact.caches;
  for (size_t cache = 0; cache < caches.size(); ++cache)
    for (size_t plane = 0; plane < caches[cache]->planes.size(); ++plane) {
      const std::string &bytes = planes.emplace_back(sequence.readPlane(cache, plane));
      int64_t width = caches[cache]->planes[plane];
      tensors.push_back(
          borrowTensor(std::format("{}caches.{}.{}", prefix, caches[cache]->name, plane),
                       {"U8", {std::ssize(bytes) / width, width}}, bytes));
    }
}

/// What the draft head proposes after the sequence's last token, as if that had just been drawn.
void addDrafts(Sequence &sequence, std::deque<std::string> &kept,
               std::vector<OutputTensor> &tensors) {
  const fb::ArtifactT &artifact = sequence.model().artifact;
  std::vector<size_t> ports = writtenPorts(artifact, /*ofDrafts=*/true);
  int32_t anchor = sequence.tokens().back();
  rewind(sequence, sequence.length() - 1);
  for (auto [index, rows] : std::views::zip(ports, runDraftHead(sequence, anchor, ports))) {
    const fb::PortT &port = *artifact.outputs[index];
    Shape shape = withRows(std::ssize(rows) / rowBytes(port), port.shape);
    tensors.push_back(borrowTensor(port.name, storedType(port.element, shape),
                                   kept.emplace_back(std::move(rows))));
  }
}

/// Gives each feed a sequence, runs them and writes the output file. Returns the `writtenPorts`.
std::vector<FeedOutputs> runAndWrite(const ScoreArguments &arguments, const fb::ArtifactT &artifact,
                                     std::vector<Feed> feeds) {
  for (Feed &feed : feeds)
    feed.wanted = std::min(feed.rows, arguments.last.value_or(feed.rows));
  const auto &[loadPath, savePath] = arguments.state;
  bool keepsState = !loadPath.empty() || !savePath.empty();
  if (feeds.size() > 1 && (keepsState || arguments.drafts))
    fail("--load-state, --save-state and --draft take one sequence, but there are {}",
         feeds.size());
  std::unique_ptr<Model> model = loadModel(artifact, optionsFor(arguments, artifact, feeds));
  Identity identity = keepsState ? Identity(*model) : Identity();
  std::deque<Sequence> sequences;
  for (Feed &feed : feeds)
    feed.sequence = &sequences.emplace_back(*model);
  if (!loadPath.empty())
    append(sequences[0], restoreState(StateFile(loadPath), sequences[0], identity));
  std::vector<size_t> ports = writtenPorts(artifact);
  std::vector<FeedOutputs> outputs = evaluate(*model, feeds, ports, arguments.steps);
  if (!savePath.empty())
    saveState(*model, identity, sequences[0].state(), {}, savePath);

  std::vector<OutputTensor> tensors;
  std::deque<std::string> planes;
  for (size_t i = 0; i < feeds.size(); ++i) {
    std::string prefix = feeds.size() > 1 ? std::format("{}.", i) : "";
    for (size_t j = 0; j < ports.size(); ++j) {
      const fb::PortT &port = *artifact.outputs[ports[j]];
      tensors.push_back(borrowTensor(
          prefix + port.name, storedType(port.element, withRows(feeds[i].wanted, port.shape)),
          outputs[i][j]));
    }
    if (arguments.caches)
      addCaches(sequences[i], prefix, planes, tensors);
  }
  if (arguments.drafts)
    addDrafts(sequences[0], planes, tensors);
  // Odd sizes go last, so that they put nothing else out of alignment.
  std::ranges::sort(tensors, std::greater(), [](const OutputTensor &tensor) {
    return std::countr_zero(static_cast<uint64_t>(tensor.bytes));
  });
  OutputFile file(arguments.output);
  writeSafetensors(file, tensors);
  file.commit();
  return outputs;
}

double negativeLogLikelihood(std::span<const float> logits, int32_t token) {
  return logSumExp(logits) - logits[token];
}

/// The logits are those of the last rows.
void printPerplexity(std::span<const int32_t> tokens, const std::string &logits,
                     size_t vocabulary) {
  std::span values(reinterpret_cast<const float *>(logits.data()), logits.size() / sizeof(float));
  size_t rows = values.size() / vocabulary;
  if (rows < 2)
    return printLine("perplexity: undefined, since no token is predicted");
  double total = 0;
  for (size_t row = 0; row + 1 < rows; ++row)
    total += negativeLogLikelihood(values.subspan(row * vocabulary, vocabulary),
                                   tokens.last(rows)[row + 1]);
  printLine("perplexity: {:.4f}", std::exp(total / static_cast<double>(rows - 1)));
}

Feed feedFromFile(const Checkpoint &file, const fb::ArtifactT &artifact) {
  if (artifact.inputs.empty())
    fail("the model has no inputs, so nothing says how many rows to run");
  const StoredTensor *first = file.find(artifact.inputs[0]->name);
  Feed feed{.rows = first && !first->type.shape.empty() ? first->type.shape[0] : 1};
  for (const auto &port : artifact.inputs) {
    std::string_view data =
        file.data(file.require(port->name, port->element, withRows(feed.rows, port->shape)));
    feed.inputs.push_back(data.data());
    if (port->name == kTokensPort && port->element == fb::Element::I32 && artifact.vocabulary > 0)
      checkTokens(artifact, copyTokens(data.data(), data.size() / kTokenBytes));
  }
  return feed;
}

} // namespace

void score(const ScoreArguments &arguments) {
  auto artifact = readArtifact(arguments.load.artifact);
  std::vector<size_t> ports = writtenPorts(*artifact);
  size_t logits = std::ranges::find(ports, logitsOutput(*artifact)) - ports.begin();
  std::deque<std::vector<int32_t>> tokens;
  std::vector<Feed> feeds;
  for (const std::string &path : arguments.inputs) {
    const auto &ids = tokens.emplace_back(readTokensFile(path, *artifact));
    feeds.push_back(
        {.rows = std::ssize(ids), .inputs = {reinterpret_cast<const char *>(ids.data())}});
  }
  std::vector<FeedOutputs> outputs = runAndWrite(arguments, *artifact, std::move(feeds));
  for (size_t i = 0; i < tokens.size(); ++i)
    printPerplexity(tokens[i], outputs[i][logits], artifact->vocabulary);
}

void eval(const ScoreArguments &arguments) {
  auto artifact = readArtifact(arguments.load.artifact);
  std::deque<Checkpoint> files;
  std::vector<Feed> feeds(arguments.inputs.size());
  for (size_t i = 0; i < feeds.size(); ++i)
    feeds[i] = feedFromFile(files.emplace_back(arguments.inputs[i]), *artifact);
  runAndWrite(arguments, *artifact, std::move(feeds));
}

} // namespace tenon::cli
