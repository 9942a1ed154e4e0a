#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace tenon {

/// Runs loops in parallel. A decode step is hundreds of loops of a few microseconds each, so idle
/// threads spin for a while before they sleep.
class ThreadPool {
public:
  /// Must not throw. `thread` is below the pool's size.
  using Body = std::function<void(int64_t index, int thread)>;

  /// The thread that calls `run` counts as one.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool &) = delete;
  ThreadPool &operator=(const ThreadPool &) = delete;
  ~ThreadPool() = default;

  /// Returns when `body` has run for every index below `count`.
  void run(int64_t count, const Body &body);

  int size() const { return threads; }

private:
  void serve(const std::stop_token &stop, int thread);
  void work(int thread);

  int threads;
  /// A thread may read these only while it holds a claim.
  const Body *body = nullptr;
  int64_t count = 0;
  /// Indices nobody has claimed. A loop never waits for a thread that has claimed none, so one
  /// that the system has put aside holds nothing up.
  alignas(64) std::atomic<int64_t> unclaimed = 0;
  alignas(64) std::atomic<int64_t> unfinished = 0;
  alignas(64) std::atomic<int> sleepers = 0;
  std::mutex mutex;
  std::condition_variable_any wake;
  std::vector<std::jthread> workers;
};

} // namespace tenon
