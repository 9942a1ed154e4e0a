// Runs the model on a thread of its own, for requests from any thread.
#pragma once

#include "runtime/Stopwatch.h"
#include "runtime/model/Scheduler.h"
#include "runtime/state/StateFolder.h"

#include <condition_variable>
#include <mutex>
#include <thread>

namespace tenon::server {

struct Choice {
  int32_t token;
  float logprob;
};

struct Drawn : Choice {
  /// The likeliest first.
  std::vector<Choice> alternatives;
};

/// What to generate.
struct Order {
  std::vector<int32_t> prompt;
  int64_t maxTokens = -1;
  abi::Sampling sampling = kGreedy;
  std::vector<int32_t> endTokens;
  /// If set, tokens come with their log-probabilities, and this many alternatives.
  std::optional<int32_t> alternatives;
};

/// Passes one request's tokens from the engine to whoever waits for them.
class Job {
public:
  struct News {
    std::vector<Drawn> tokens;
    std::optional<Stop> stop;
    /// The engine has stopped before the request did.
    bool abandoned = false;
  };

  /// What has happened since the last call, which may be nothing.
  News await(std::chrono::milliseconds patience);

  std::atomic<bool> cancelled = false;
  /// Tokens of the prompt that were not computed again. Set before the first news.
  std::atomic<int32_t> cached = 0;

private:
  friend class Engine;
  void tell(const std::function<void(News &)> &add);

  /// Only the engine uses these. An order that is preempted takes its tokens into its prompt.
  Order order;
  bool resumes = false;
  std::optional<Stopwatch> sinceArrival = Stopwatch();

  std::mutex mutex;
  std::condition_variable changed;
  News news;
};

struct EngineOptions {
  /// Requests that may wait beside those that run.
  int64_t queue = 128;
  DraftOptions drafts;
  std::filesystem::path stateFolder;
  int64_t stateFolderBytes = 16L << 30;
};

class Engine {
public:
  /// `onFailure` is called if the engine ends by itself.
  Engine(Model &model, const EngineOptions &options, const StateFolder::Report &report,
         std::function<void()> onFailure);

  /// Refuses the order if the queue is full or the engine has stopped.
  std::shared_ptr<Job> submit(Order order);
  /// Abandons every request, and saves the snapshots.
  void stop();
  /// After `stop`: throws what made it fail, if anything did.
  void rethrow() const;

  /// In Prometheus' text format.
  std::string metrics() const;

private:
  struct Running {
    Running(Model &model, std::shared_ptr<Job> job) : job(std::move(job)), sequence(model) {}

    std::shared_ptr<Job> job;
    Sequence sequence;
    bool preempted = false, over = false;
  };

  void loop(const std::stop_token &token);
  void admit();
  void start(Running &one, int64_t room);
  void deliver(Running &one, int32_t token, std::span<const float> logits);
  void makeRoom();
  int64_t pagesFor(const Order &order, int64_t further) const;
  int64_t pagesInUse(int64_t further) const;

  Model &model;
  const EngineOptions options;
  Scheduler scheduler;
  std::optional<StateFolder> folder;
  /// The oldest first.
  std::list<Running> running;

  mutable std::mutex mutex;
  std::condition_variable_any arrived;
  std::deque<std::shared_ptr<Job>> waiting;
  bool stopped = false;
  std::exception_ptr failure;
  struct {
    int64_t open = 0, requests = 0, rejected = 0, preempted = 0, pages = 0;
    int64_t prompt = 0, cached = 0, generated = 0, firstTokens = 0;
    double firstTokenSeconds = 0;
    Scheduler::Counts steps;
  } counts;

  std::jthread thread;
};

} // namespace tenon::server
