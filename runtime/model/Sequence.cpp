#include "runtime/model/Sequence.h"

namespace tenon {

void Sequence::checkSettled() const {
  if (unsettled)
    fail("the sequence is in the middle of a call, or was left so by a failure");
}

void Sequence::checkRoom(int64_t rows) const {
  checkSettled();
  int32_t tokens = length();
  int64_t context = owner.plan.limits.context;
  if (rows <= context - tokens)
    return;
  if (tokens == 0)
    fail("cannot take {} tokens: the context holds at most {}. Shorten the input, or load the "
         "model with --context {} or more.",
         rows, context, rows);
  fail("cannot add {} tokens: the sequence holds {} and the context at most {}. The sequence is "
       "unchanged. Shorten the input, or load the model with --context {} or more.",
       rows, tokens, context, tokens + rows);
}

StepPart Sequence::advance(int32_t rows, int32_t firstOutput, int32_t goal) {
  int32_t start = length();
  owner.pool.grow(own, start + rows);
  // Rows are also computed for the rings' spare slots, so that the last few tokens can be undone.
  int32_t slack = owner.pool.ringSlack.value_or(1);
  if (owner.pool.ringSlack)
    own.floor = std::max(own.floor, goal - slack);
  return {.slot = own.slot,
          .start = start,
          .rows = rows,
          .firstOutput = firstOutput,
          .firstWanted = std::min(firstOutput, goal - slack)};
}

void Sequence::truncate(int32_t length) {
  if (length > own.length || (length > 0 && length < own.floor))
    fail("the caches cannot go back to {} tokens, but only to {}", length, own.floor);
  owner.pool.cut(own, length);
}

int32_t Sequence::recall(std::span<const int32_t> tokens) {
  checkSettled();
  return owner.pool.recall(own, tokens);
}

void Sequence::copyFrom(const Sequence &other) {
  other.checkSettled();
  owner.pool.copy(other.own, own);
}

void Sequence::replace(Prefix prefix) {
  owner.pool.cut(own, 0);
  owner.pool.grow(own, prefix.length);
  static_cast<Prefix &>(own) = std::move(prefix);
}

void Sequence::pretendLength(int32_t length) {
  if (length <= own.length)
    return owner.pool.cut(own, length);
  checkRoom(length - own.length);
  size_t full = own.length / owner.plan.pageTokens;
  owner.pool.grow(own, length);
  own.tokens.resize(length);
  for (size_t page = full; page < own.pages.size(); ++page)
    owner.pool.copyPage(own.pages[page % full], own.pages[page]);
  owner.device->finish();
}

std::string Sequence::readPlane(size_t cache, size_t plane) const {
  const fb::CacheT &declared = *owner.artifact.caches[cache];
  std::string bytes;
  if (int64_t ringBytes = declared.capacity * declared.planes[plane]; ringBytes > 0)
    owner.executor.read(owner.executor.plane(cache, plane) + own.slot * ringBytes, ringBytes,
                        bytes);
  else
    for (auto [start, size] : owner.pool.extents(own, cache, plane))
      owner.executor.read(start, size, bytes);
  return bytes;
}

} // namespace tenon
