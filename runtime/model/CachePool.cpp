#include "runtime/model/CachePool.h"

namespace tenon {

int32_t Prefix::shared(std::span<const int32_t> wanted) const {
  auto same = std::ranges::mismatch(tokens, wanted).in1 - tokens.begin();
  return std::min(length, static_cast<int32_t>(same));
}

int32_t Prefix::reusable(std::span<const int32_t> wanted) const {
  int32_t rows = shared(wanted);
  return rows >= floor ? rows : 0;
}

bool Prefix::covers(const Prefix &other) const {
  return floor <= other.floor && length >= other.length && shared(other.tokens) >= other.length;
}

int32_t CachePool::Numbers::take() {
  if (returned.empty())
    return fresh++;
  int32_t number = returned.back();
  returned.pop_back();
  return number;
}

CachePool::CachePool(const fb::ArtifactT &artifact, const MemoryPlan &plan, Device &device,
                     Executor &executor)
    : artifact(artifact), plan(plan), device(device), executor(executor), slots{plan.slots()},
      pages{plan.limits.pages} {
  for (const auto &cache : artifact.caches)
    if (cache->capacity > 0)
      ringSlack = std::min(ringSlack.value_or(INT32_MAX), cache->capacity - (cache->window - 1));
}

SequenceState CachePool::open() {
  if (sequences == plan.limits.sequences)
    fail("cannot create a sequence: the model was loaded with room for {}, and all are in use",
         sequences);
  ++sequences;
  return {.slot = slots.take()};
}

void CachePool::close(SequenceState &state) {
  release(state);
  --sequences;
}

void CachePool::release(SequenceState &state) {
  cut(state, 0);
  slots.returned.push_back(state.slot);
}

void CachePool::dropOldest() {
  release(kept.back());
  kept.pop_back();
}

int32_t CachePool::takePage() {
  while (pages.empty() && !kept.empty())
    dropOldest();
  if (pages.empty())
    fail("the caches are full: all their {} pages are in use", pages.size);
  int32_t page = pages.take();
  holders.resize(pages.fresh);
  holders[page] = 1;
  return page;
}

void CachePool::grow(SequenceState &state, int32_t length) {
  size_t changed = state.pages.size();
  if (state.length % plan.pageTokens != 0) {
    int32_t &last = state.pages.back();
    while (holders[last] > 1 && pages.empty() && !kept.empty())
      dropOldest();
    if (holders[last] > 1) {
      int32_t shared = std::exchange(last, takePage());
      --holders[shared];
      copyPage(shared, last);
      --changed;
    }
  }
  while (std::ssize(state.pages) * plan.pageTokens < length)
    state.pages.push_back(takePage());
  executor.mapPages(state.slot, state.pages, changed);
  state.length = length;
}

void CachePool::cut(SequenceState &state, int32_t length) {
  for (; std::ssize(state.pages) > divideUp(length, plan.pageTokens); state.pages.pop_back())
    if (--holders[state.pages.back()] == 0)
      pages.returned.push_back(state.pages.back());
  state.length = length;
  state.floor = std::min(state.floor, length);
  state.tokens.resize(std::min<size_t>(state.tokens.size(), length));
}

int64_t CachePool::pageBytes(const fb::CacheT &cache, size_t plane) const {
  return plan.pageTokens / cache.ratio * cache.planes[plane];
}

void CachePool::copyPage(int32_t from, int32_t to) {
  for (auto [index, cache] : std::views::enumerate(artifact.caches))
    for (size_t plane = 0; cache->capacity == 0 && plane < cache->planes.size(); ++plane) {
      char *rows = executor.plane(index, plane);
      int64_t bytes = pageBytes(*cache, plane);
      device.copy(rows + to * bytes, rows + from * bytes, bytes);
    }
}

void CachePool::copy(const SequenceState &from, SequenceState &to) {
  copyRows(from, to);
  executor.mapPages(to.slot, to.pages, 0);
}

void CachePool::copyRows(const SequenceState &from, SequenceState &to) {
  cut(to, 0);
  static_cast<Prefix &>(to) = from;
  to.pages = from.pages;
  for (int32_t page : to.pages)
    ++holders[page];
  cut(to, to.length);
  for (auto [index, cache] : std::views::enumerate(artifact.caches))
    for (size_t plane = 0; cache->capacity > 0 && plane < cache->planes.size(); ++plane) {
      char *rows = executor.plane(index, plane);
      int64_t bytes = cache->capacity * cache->planes[plane];
      device.copy(rows + to.slot * bytes, rows + from.slot * bytes, bytes);
    }
}

void CachePool::keep(const SequenceState &state) {
  if (plan.limits.snapshots == 0 || state.length == 0 || state.floor > state.length ||
      std::ssize(state.tokens) < state.length)
    return;
  for (auto next = kept.begin(); next != kept.end();) {
    auto other = next++;
    if (other->covers(state))
      return kept.splice(kept.begin(), kept, other);
    if (state.covers(*other)) {
      release(*other);
      kept.erase(other);
    }
  }
  if (std::ssize(kept) == plan.limits.snapshots)
    dropOldest();
  kept.push_front({.slot = slots.take()});
  copyRows(state, kept.front());
}

int32_t CachePool::recall(SequenceState &state, std::span<const int32_t> tokens) {
  int32_t rows = state.reusable(tokens), shared = state.shared(tokens);
  auto best = kept.end();
  for (auto other = kept.begin(); other != kept.end(); ++other) {
    int32_t same = other->shared(tokens);
    shared = std::max(shared, same);
    if (same > rows && same >= other->floor)
      std::tie(rows, best) = std::pair(same, other);
  }
  if (best != kept.end()) {
    kept.splice(kept.begin(), kept, best);
    copy(*best, state);
  }
  cut(state, rows);
  return shared;
}

std::vector<CachePool::Extent> CachePool::extents(const SequenceState &state, size_t cache,
                                                  size_t plane) const {
  const fb::CacheT &declared = *artifact.caches[cache];
  bool isRing = declared.capacity > 0;
  int64_t rowBytes = declared.planes[plane];
  int64_t run = isRing ? declared.capacity : plan.pageTokens / declared.ratio;
  int64_t row = isRing ? std::max(state.floor - (declared.window - 1), 0) : 0;
  std::vector<Extent> found;
  for (int64_t end = state.length / declared.ratio; row < end;) {
    int64_t place = (isRing ? state.slot : state.pages[row / run]) * run + row % run;
    int64_t rows = std::min(run - row % run, end - row);
    char *start = executor.plane(cache, plane) + place * rowBytes;
    if (found.empty() || found.back().start + found.back().bytes != start)
      found.push_back({start, 0});
    found.back().bytes += rows * rowBytes;
    row += rows;
  }
  return found;
}

} // namespace tenon
