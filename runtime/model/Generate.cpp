#include "runtime/model/Generate.h"

#include "runtime/Stopwatch.h"
#include "runtime/model/Evaluate.h"
#include "runtime/model/Ports.h"

#include <cmath>
#include <cstring>

namespace tenon {
namespace {

constexpr int64_t kTokenBytes = sizeof(int32_t);

void checkRequest(const Request &request) {
  if (request.prompt.empty())
    fail("the prompt is empty: the model needs at least one token to continue from");
  const abi::Sampling &sampling = request.sampling;
  if (!std::isfinite(sampling.temperature) || sampling.temperature < 0)
    fail("the temperature must be 0 or more, but is {}", sampling.temperature);
  if (std::isnan(sampling.topP) || sampling.topP <= 0 || sampling.topP > 1)
    fail("top-p must be above 0 and at most 1, but is {}", sampling.topP);
  if (sampling.topK < 0)
    fail("top-k must be 0 or more, but is {}", sampling.topK);
}

/// Tokens pass from one step to the next on the device, so the next step can be queued before the
/// host has seen this one's. If a token then ends its request, the step after it is discarded.
class Generator {
public:
  Generator(Model &model, std::span<const Request> requests, const TokenCallback &onToken)
      : model(model), requests(requests), onToken(onToken), sampled(sampledOutput(model.artifact)),
        streams(requests.size()),
        staging(model.device->allocateStaging(std::ssize(requests) * kTokenBytes)) {}

  Generation run() {
    Generation result;
    Stopwatch watch;
    std::vector<FeedOutputs> first = prefill();
    result.prefillSeconds = watch.lap();
    for (size_t i = 0; i < requests.size(); ++i) {
      begin(i);
      if (!streams[i].stop)
        deliver(i, first[i][0].data());
    }

    // On the host, running ahead would only delay each token.
    size_t depth = model.device->isHost() ? 1 : flights.size();
    size_t launched = 0;
    for (size_t landed = 0; !std::ranges::all_of(streams, &Stream::stopped); ++landed) {
      while (launched - landed < depth && launch(flights[launched % flights.size()]))
        ++launched;
      land(flights[landed % flights.size()]);
      ++result.decodeSteps;
    }
    result.decodeSeconds = watch.lap();

    model.device->finish();
    for (size_t i = 0; i < requests.size(); ++i) {
      const Stream &stream = streams[i];
      requests[i].sequence->truncate(stream.promptEnd + std::max(0, stream.delivered - 1));
      requests[i].sequence->unsettled = false;
      result.stops.push_back(stream.stop.value_or(stream.atLimit));
    }
    return result;
  }

private:
  struct Stream {
    int32_t promptEnd = 0;
    /// The most tokens that it may get, and the reason.
    int32_t limit = 0;
    Stop atLimit = Stop::Length;
    int32_t delivered = 0;
    int32_t lastToken = 0;
    /// Its output row in the newest step, once it has had one.
    int32_t sampledRow = -1;
    std::optional<Stop> stop;

    bool stopped() const { return stop.has_value(); }
  };

  /// A decode step whose tokens the host has yet to read.
  struct Flight {
    std::vector<size_t> requests;
    /// On the device.
    const char *tokens = nullptr;
    Event *landed = nullptr;
  };

  std::vector<FeedOutputs> prefill() {
    std::vector<Feed> feeds;
    for (const Request &request : requests) {
      checkRequest(request);
      feeds.push_back(feedTokens(*request.sequence, request.prompt, 1));
      feeds.back().sampling = request.sampling;
    }
    return evaluate(model, feeds, {&sampled, 1});
  }

  void begin(size_t index) {
    const Request &request = requests[index];
    Stream &stream = streams[index];
    request.sequence->unsettled = true;
    stream.promptEnd = request.sequence->length();
    int64_t room = model.plan.limits.context - stream.promptEnd;
    bool fits = request.maxTokens >= 0 && request.maxTokens <= room;
    stream.limit = static_cast<int32_t>(fits ? request.maxTokens : room);
    stream.atLimit = fits ? Stop::Length : Stop::Context;
    if (stream.limit == 0)
      stream.stop = stream.atLimit;
  }

  void deliver(size_t index, const char *token) {
    Stream &stream = streams[index];
    std::memcpy(&stream.lastToken, token, kTokenBytes);
    if (stream.lastToken < 0 || stream.lastToken >= model.artifact.vocabulary)
      fail("no token could be drawn at position {}: the logits are not finite",
           stream.promptEnd + stream.delivered);
    ++stream.delivered;
    bool goOn = onToken(index, stream.lastToken);
    if (requests[index].endsOn(stream.lastToken))
      stream.stop = Stop::EndToken;
    else if (!goOn)
      stream.stop = Stop::Caller;
    else if (stream.delivered == stream.limit)
      stream.stop = stream.atLimit;
  }

  /// Returns false if no request may need another token.
  bool launch(Flight &flight) {
    std::vector<StepPart> parts;
    flight.requests.clear();
    for (size_t i = 0; i < requests.size(); ++i) {
      Stream &stream = streams[i];
      Sequence &sequence = *requests[i].sequence;
      int32_t drawn = sequence.length() - stream.promptEnd + 1;
      if (stream.stop || drawn == stream.limit)
        continue;
      StepPart part = sequence.advance(1);
      part.sampling = requests[i].sampling;
      part.sampledRow = std::exchange(stream.sampledRow, static_cast<int32_t>(parts.size()));
      if (part.sampledRow == -1)
        part.inputs = {reinterpret_cast<const char *>(&stream.lastToken)};
      parts.push_back(std::move(part));
      flight.requests.push_back(i);
    }
    if (parts.empty())
      return false;
    flight.landed = &model.executor.enqueue(parts);
    flight.tokens = model.executor.output(sampled);
    return true;
  }

  void land(const Flight &flight) {
    flight.landed->wait();
    model.device->downloadNow(staging.get(), flight.tokens,
                              std::ssize(flight.requests) * kTokenBytes);
    for (size_t row = 0; row < flight.requests.size(); ++row)
      if (!streams[flight.requests[row]].stop)
        deliver(flight.requests[row], staging.get() + row * kTokenBytes);
  }

  Model &model;
  std::span<const Request> requests;
  const TokenCallback &onToken;
  size_t sampled;
  std::vector<Stream> streams;
  Memory staging;
  std::array<Flight, kStepsInFlight> flights;
};

} // namespace

Generation generate(Model &model, std::span<const Request> requests, const TokenCallback &onToken) {
  return Generator(model, requests, onToken).run();
}

} // namespace tenon
