#include "runtime/device/ThreadPool.h"

#include <algorithm>
#include <chrono>

namespace tenon {
namespace {

constexpr auto kSpinTime = std::chrono::microseconds(500);

/// Spins for a few microseconds at most, then lets any other thread have the core.
template <typename Condition>
bool spinUntil(Condition ready) {
  for (int i = 0; i < 256; ++i) {
    if (ready())
      return true;
    __builtin_ia32_pause();
  }
  std::this_thread::yield();
  return false;
}

} // namespace

ThreadPool::ThreadPool(int threads) : threads(threads) {
  for (int thread = 1; thread < threads; ++thread)
    workers.emplace_back([this, thread](const std::stop_token &stop) { serve(stop, thread); });
}

void ThreadPool::run(int64_t count, const Body &body) {
  if (count == 1)
    return body(0, 0);
  this->body = &body;
  this->count = count;
  unfinished = count;
  unclaimed = count;
  if (sleepers > 0) {
    std::scoped_lock lock(mutex);
    wake.notify_all();
  }
  work(0);
  while (!spinUntil([this] { return unfinished == 0; })) {
  }
}

void ThreadPool::work(int thread) {
  int64_t done = 0;
  for (int64_t left = unclaimed; left > 0;) {
    // Long runs at first keep the counter quiet and a thread's reads adjacent. Short ones at the
    // end balance the load.
    int64_t share = std::max<int64_t>(1, left / (int64_t{2} * threads));
    if (!unclaimed.compare_exchange_weak(left, left - share))
      continue;
    for (int64_t index = count - left; index < count - left + share; ++index)
      (*body)(index, thread);
    done += share;
    left = unclaimed;
  }
  if (done > 0)
    unfinished -= done;
}

void ThreadPool::serve(const std::stop_token &stop, int thread) {
  using Clock = std::chrono::steady_clock;
  auto hasWork = [this] { return unclaimed > 0; };
  Clock::time_point lastWork = Clock::now();
  while (!stop.stop_requested()) {
    if (!spinUntil(hasWork)) {
      if (Clock::now() - lastWork < kSpinTime)
        continue;
      std::unique_lock lock(mutex);
      ++sleepers;
      wake.wait(lock, stop, hasWork);
      --sleepers;
    }
    work(thread);
    lastWork = Clock::now();
  }
}

} // namespace tenon
