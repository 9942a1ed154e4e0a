// Drawing tokens for requests that come and go: the loop behind every interface.
#pragma once

#include "runtime/model/Drafts.h"

#include <deque>

namespace tenon {

enum class Stop : uint8_t { EndToken, Length, Context, Caller, NotFinite };

struct Request {
  Sequence *sequence;
  /// At least one token.
  std::span<const int32_t> prompt;
  /// Negative for no limit.
  int64_t maxTokens = -1;
  abi::Sampling sampling = kGreedy;
  std::vector<int32_t> endTokens;
  /// A draft is accepted if it is the token drawn, so drafts never change the output.
  std::shared_ptr<Drafter> drafter;
  int32_t mostDrafts = DraftOptions().most;
  bool wantsLogits = false;
  /// A length within the prompt at which to take a snapshot, as one is taken at its end.
  int32_t branch = 0;

  bool endsOn(int32_t token) const { return std::ranges::contains(endTokens, token); }
};

/// Fails unless the request can be carried out.
void checkRequest(const Request &request);

/// Prompts and decode steps take turns, so a row's bits never depend on another request's prompt.
///
/// Tokens pass from one step to the next on the device, so the next step can be queued before the
/// host has seen this one's. If a token then ends its request, the step after it is discarded.
class Scheduler {
public:
  struct Listener {
    /// Gets each token, an end token included, and any logits. Returning false ends the request.
    std::function<bool(int32_t token, std::span<const float> logits)> onToken;
    /// The sequence then holds its prompt and all its new tokens but the last, for which the
    /// context still has room. If it was stopped within its prompt, it holds some prefix.
    std::function<void(Stop)> onStop;
  };

  /// While other requests decode, a step takes at most `promptRows` rows of prompts.
  explicit Scheduler(Model &model, int64_t promptRows = kLargestChunk);

  /// A request that is refused changes nothing. Neither of these may be called by a listener.
  void add(const Request &request, Listener listener);
  void cancel(const Sequence &sequence);

  bool isIdle() const { return streams.empty(); }
  /// Queues what it can, then waits for the oldest step and delivers its tokens.
  void step();

  struct Counts {
    int64_t decodeSteps = 0, drafted = 0, accepted = 0;
  } counts;

private:
  struct Stream {
    Request request;
    Listener listener;
    int32_t promptEnd;
    /// The most tokens that it may get, and the reason.
    int32_t limit;
    Stop atLimit;
    int32_t delivered = 0;
    /// The output row of its next token, while the host has not seen that.
    int32_t sampledRow = -1;
    bool stopped = false;

    bool isPrefilling() const { return request.sequence->length() < promptEnd; }
    bool isDecoding() const {
      return !isPrefilling() && request.sequence->length() - promptEnd + 1 < limit;
    }
  };

  /// A step whose tokens the host has yet to read.
  struct Flight {
    /// A stream that has an output row, and one more for each draft after the first of `inputs`.
    struct Entry {
      std::shared_ptr<Stream> stream;
      std::vector<int32_t> inputs;
    };
    std::vector<Entry> entries;
    int32_t outputRows = 0;
    bool decodes = false;
    /// Whether the next step must wait: it depends on the drafts, or would overwrite the logits.
    bool blocks = false;
    /// On the device.
    const char *tokens = nullptr;
    Event *landed = nullptr;
  };

  bool launch();
  std::vector<StepPart> planPrompts(Flight &flight, int64_t rows);
  std::vector<StepPart> planDecoding(Flight &flight, int64_t decoders);
  void land(const Flight &flight);
  void deliver(Stream &stream, int32_t token, int32_t row);
  void stop(Stream &stream, Stop reason);

  Model &model;
  int64_t promptRows;
  size_t sampled;
  Memory staging;
  std::vector<std::shared_ptr<Stream>> streams;
  std::deque<Flight> flights;
  bool decodedLast = true;
};

} // namespace tenon
