#include "runtime/model/Evaluate.h"

#include "runtime/model/Ports.h"

#include <set>

namespace tenon {
namespace {

void checkFeeds(const Model &model, std::span<const Feed> feeds) {
  std::set<const Sequence *> seen;
  for (const Feed &feed : feeds) {
    if (&feed.sequence->model() != &model)
      fail("a sequence in the batch belongs to another model");
    if (!seen.insert(feed.sequence).second)
      fail("a sequence is in the batch twice");
    feed.sequence->checkRoom(feed.rows);
  }
}

/// Gathers rows into steps, and runs each when it is full.
class Batcher {
public:
  Batcher(Model &model, std::span<const Feed> feeds, std::span<const size_t> ports)
      : model(model), feeds(feeds), ports(ports), fed(feeds.size()),
        results(feeds.size(), FeedOutputs(ports.size())) {
    for (size_t i = 0; i < feeds.size(); ++i)
      for (size_t port = 0; port < ports.size(); ++port)
        results[i][port].reserve(std::min(feeds[i].wanted, feeds[i].rows) * outputBytes(port));
  }

  int64_t rowsLeft(size_t feed) const { return feeds[feed].rows - fed[feed]; }

  void add(size_t feed, int64_t rows) {
    const Limits &limits = model.plan.limits;
    while (rows > 0) {
      int64_t unwanted = std::max<int64_t>(0, rowsLeft(feed) - feeds[feed].wanted);
      int64_t taken =
          std::min({rows, limits.chunk - stepRows, unwanted + limits.outputRows - stepOutputs});
      if (taken > 0)
        addPart(feed, static_cast<int32_t>(taken), static_cast<int32_t>(unwanted));
      rows -= taken;
      if (rows > 0)
        flush();
    }
  }

  void flush() {
    if (parts.empty())
      return;
    model.executor.enqueue(parts);
    int64_t row = 0;
    for (size_t i = 0; i < parts.size(); ++i) {
      for (size_t port = 0; port < ports.size(); ++port)
        model.executor.read(model.executor.output(ports[port]) + row * outputBytes(port),
                            parts[i].outputRows() * outputBytes(port), results[partFeeds[i]][port]);
      row += parts[i].outputRows();
    }
    parts.clear();
    partFeeds.clear();
    stepRows = stepOutputs = 0;
  }

  std::vector<FeedOutputs> takeResults() { return std::move(results); }

private:
  int64_t outputBytes(size_t port) const { return rowBytes(*model.artifact.outputs[ports[port]]); }

  void addPart(size_t index, int32_t rows, int32_t unwanted) {
    const Feed &feed = feeds[index];
    int32_t start = feed.sequence->length();
    StepPart part = feed.sequence->advance(rows, start + unwanted,
                                           static_cast<int32_t>(start + rowsLeft(index)));
    part.sampling = feed.sampling;
    for (size_t port = 0; port < feed.inputs.size(); ++port)
      part.inputs.push_back(feed.inputs[port] +
                            fed[index] * rowBytes(*model.artifact.inputs[port]));
    fed[index] += rows;
    stepRows += rows;
    stepOutputs += part.outputRows();
    parts.push_back(std::move(part));
    partFeeds.push_back(index);
  }

  Model &model;
  std::span<const Feed> feeds;
  std::span<const size_t> ports;
  std::vector<int64_t> fed;
  std::vector<FeedOutputs> results;

  std::vector<StepPart> parts;
  std::vector<size_t> partFeeds;
  int64_t stepRows = 0;
  int64_t stepOutputs = 0;
};

} // namespace

std::vector<int32_t> copyTokens(const char *from, size_t count) {
  std::vector<int32_t> tokens(count);
  std::copy_n(from, count * kTokenBytes, reinterpret_cast<char *>(tokens.data()));
  return tokens;
}

Feed feedTokens(Sequence &sequence, std::span<const int32_t> tokens, int64_t wanted) {
  requireTokenInput(sequence.model().artifact);
  checkTokens(sequence.model().artifact, tokens);
  return {&sequence, std::ssize(tokens), {reinterpret_cast<const char *>(tokens.data())}, wanted};
}

std::vector<FeedOutputs> evaluate(Model &model, std::span<const Feed> feeds,
                                  std::span<const size_t> ports,
                                  std::span<const int64_t> schedule) {
  checkFeeds(model, feeds);
  Batcher batcher(model, feeds, ports);
  int64_t longest = 0;
  for (const Feed &feed : feeds) {
    feed.sequence->unsettled = true;
    if (isLanguageModel(model.artifact))
      feed.sequence->noteTokens(copyTokens(feed.inputs[0], feed.rows));
    longest = std::max(longest, feed.rows);
  }
  while (longest > 0) {
    int64_t size = schedule.empty() ? longest : schedule.front();
    if (schedule.size() > 1)
      schedule = schedule.subspan(1);
    for (size_t i = 0; i < feeds.size(); ++i)
      batcher.add(i, std::min(size, batcher.rowsLeft(i)));
    batcher.flush();
    longest -= size;
  }
  for (const Feed &feed : feeds)
    if (feed.rows > kMostDrafts)
      model.pool.keep(feed.sequence->state());
  model.device->finish();
  for (const Feed &feed : feeds)
    feed.sequence->unsettled = false;
  return batcher.takeResults();
}

void append(Sequence &sequence, std::span<const int32_t> tokens) {
  Feed feed = feedTokens(sequence, tokens, 0);
  evaluate(sequence.model(), {&feed, 1}, {});
}

void rewind(Sequence &sequence, int64_t length) {
  requireTokenInput(sequence.model().artifact);
  sequence.checkSettled();
  if (length < 0 || length > sequence.length())
    fail("cannot go back to {} tokens: the sequence holds {}", length, sequence.length());
  std::vector tokens(std::from_range, sequence.tokens().first(length));
  sequence.recall(tokens);
  append(sequence, std::span(tokens).subspan(sequence.length()));
}

} // namespace tenon
