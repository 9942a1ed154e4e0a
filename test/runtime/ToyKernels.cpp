// What a compiler might emit for the toy model. Each block of a step's kernel does one row.
#include "test/runtime/ToyMath.h"

#include <cstring>

using namespace tenon;
using namespace tenon::toy;

namespace {

struct Buffers {
  void *const *next;

  template <typename T = uint32_t>
  T *take() {
    return static_cast<T *>(*next++);
  }
};

int64_t pagedRow(const abi::Row &row, const int32_t *pages, int32_t position) {
  return int64_t{pages[row.pages + position / kPageTokens]} * kPageTokens + position % kPageTokens;
}

} // namespace

#define KERNEL(name)                                                                               \
  static void name(int32_t rowBegin, int32_t rowEnd, int32_t span, int32_t block,                  \
                   Buffers buffers);                                                               \
  extern "C" void toy_##name(int32_t rowBegin, int32_t rowEnd, int32_t span, int32_t block,        \
                             void *scratch, void *const *buffers) {                                \
    name(rowBegin, rowEnd, span, block, {buffers});                                                \
  }                                                                                                \
  static void name(int32_t rowBegin, int32_t rowEnd, int32_t span, int32_t block, Buffers buffers)

KERNEL(fill) {
  const uint32_t *table = buffers.take();
  char *tensor = buffers.take<char>();
  int64_t first = block * abi::kFillChunksPerBlock;
  int64_t last = std::min<int64_t>(span, first + abi::kFillChunksPerBlock);
  for (int64_t i = first * 16 / rowEnd; i < last * 16 / rowEnd; ++i)
    std::memcpy(tensor + i * rowEnd,
                &table[abi::fillHash<uint32_t>(rowBegin, i) % abi::kFillTableSize], rowEnd);
}

KERNEL(pack) {
  const uint32_t *a = buffers.take();
  const uint32_t *b = buffers.take();
  buffers.take()[block] = a[block] - b[block];
}

KERNEL(commit) {
  const abi::Row &row = buffers.take<abi::Row>()[rowBegin + block];
  uint32_t token = buffers.take()[rowBegin + block];
  uint32_t embedded = buffers.take()[token];
  const int32_t *pages = buffers.take<int32_t>();
  buffers.take()[pagedRow(row, pages, row.position)] = embedded;
}

KERNEL(score) {
  const abi::Row &row = buffers.take<abi::Row>()[rowBegin + block];
  const int32_t *pages = buffers.take<int32_t>();
  const uint32_t *history = buffers.take();
  uint32_t *scores = buffers.take() + block * abi::scoreStride(span, 1, kMostEntries);
  for (int32_t i = 0; i <= row.position; ++i)
    scores[i] = history[pagedRow(row, pages, i)] * (i + 1);
}

KERNEL(total) {
  const abi::Row &row = buffers.take<abi::Row>()[rowBegin + block];
  const uint32_t *scores = buffers.take() + block * abi::scoreStride(span, 1, kMostEntries);
  const uint32_t *mix = buffers.take();
  uint32_t state = *buffers.take();
  for (int32_t i = 0; i <= row.position; ++i)
    state += scores[i];
  for (int i = 0; i < kSlices * kSliceLength; ++i)
    state += mix[i] * (i + 1);
  buffers.take()[rowBegin + block] = state;
}

KERNEL(head) {
  const abi::Row &row = buffers.take<abi::Row>()[rowBegin + block];
  if (row.output == -1)
    return;
  uint32_t state = buffers.take()[rowBegin + block];
  const uint32_t *token = buffers.take() + rowBegin + block;
  const uint32_t *ring = buffers.take() + int64_t{row.slot} * kRingCapacity;
  for (int32_t at = std::max(0, row.position - kWindow + 1); at <= row.position; ++at)
    state = state * 31 + (at >= row.start ? token[at - row.position] : ring[at % kRingCapacity]);
  float *logits = buffers.take<float>() + int64_t{row.output} * kVocabulary;
  for (int i = 0; i < kVocabulary; ++i)
    logits[i] = logit(state, i);
  const abi::Sampling &sampling = buffers.take<abi::Sampling>()[row.output];
  buffers.take<int32_t>()[row.output] = draw(logits, row.position, sampling);
}

KERNEL(flush) {
  const abi::Row &row = buffers.take<abi::Row>()[rowBegin + block];
  uint32_t token = buffers.take()[rowBegin + block];
  if (row.position >= row.end - kRingCapacity)
    buffers.take()[row.slot * kRingCapacity + row.position % kRingCapacity] = token;
}
