#include "runtime/model/Sequence.h"

namespace tenon {

Sequence::Sequence(Model &model) : owner(model) {
  if (model.slots.empty())
    fail("cannot create a sequence: the model was loaded with room for {}, and all are in use",
         model.plan.limits.sequences);
  slot = model.slots.take();
}

Sequence::~Sequence() {
  for (int32_t page : pages)
    owner.pages.give(page);
  owner.slots.give(slot);
}

void Sequence::checkRoom(int64_t rows) const {
  if (unsettled)
    fail("the sequence is in the middle of a call, or was left so by a failure");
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

StepPart Sequence::advance(int32_t rows) {
  int64_t mapped = std::ssize(pages);
  while (std::ssize(pages) * owner.plan.pageTokens < tokens + rows)
    pages.push_back(owner.pages.take());
  if (std::ssize(pages) > mapped)
    owner.executor.mapPages(slot, mapped, std::span(pages).subspan(mapped));
  int32_t start = std::exchange(tokens, tokens + rows);
  return {.slot = slot, .start = start, .rows = rows, .firstOutput = start, .firstWanted = start};
}

void Sequence::repeatPages(int32_t length) {
  if (length == tokens)
    return;
  checkRoom(length - tokens);
  size_t full = tokens / owner.plan.pageTokens;
  advance(length - tokens);
  for (size_t index = 0; index < owner.artifact.caches.size(); ++index) {
    const fb::CacheT &cache = *owner.artifact.caches[index];
    if (cache.capacity > 0)
      continue;
    for (size_t plane = 0; plane < cache.planes.size(); ++plane) {
      char *pool = owner.executor.plane(index, plane);
      int64_t bytes = owner.plan.pageTokens / cache.ratio * cache.planes[plane];
      for (size_t page = full; page < pages.size(); ++page)
        owner.device->copy(pool + pages[page] * bytes, pool + pages[page % full] * bytes, bytes);
    }
  }
  owner.device->finish();
}

std::string Sequence::readPlane(size_t cache, size_t plane) const {
  const fb::CacheT &declared = *owner.artifact.caches[cache];
  const char *rows = owner.executor.plane(cache, plane);
  int64_t rowBytes = declared.planes[plane];
  std::string bytes;
  if (declared.capacity > 0) {
    int64_t ringBytes = declared.capacity * rowBytes;
    owner.executor.read(rows + slot * ringBytes, ringBytes, bytes);
    return bytes;
  }
  int64_t pageBytes = owner.plan.pageTokens / declared.ratio * rowBytes;
  int64_t total = tokens / declared.ratio * rowBytes;
  for (int32_t page : pages)
    owner.executor.read(rows + page * pageBytes, std::min(pageBytes, total - std::ssize(bytes)),
                        bytes);
  return bytes;
}

} // namespace tenon
