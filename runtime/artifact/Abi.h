// What generated kernels and the runtime agree on.
//
// A CUDA kernel is `kernel(int rowBegin, int rowEnd, int span, char *buffers..., Stamps *stamps)`
// on a one-dimensional grid. It works on the rows [rowBegin, rowEnd) of the step, and no sequence
// in the step is longer than `span`. A CPU kernel takes the same values but `stamps`, and runs one
// block a call.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace tenon::abi {

using CpuKernel = void (*)(int32_t rowBegin, int32_t rowEnd, int32_t span, int32_t block,
                           void *scratch, void *const *buffers);

/// Every buffer, and a CPU kernel's scratch, starts on a multiple of this many bytes.
constexpr int64_t kAlignment = 256;

/// A row's bits are the same in every step of up to this many rows.
constexpr int32_t kReproducibleRows = 8;

/// One token of a step. The rows of a sequence are adjacent and in order.
struct alignas(16) Row {
  int32_t position;
  int32_t start;  ///< Position of the sequence's first row in this step.
  int32_t slot;   ///< Which copy of each ring the sequence owns.
  int32_t pages;  ///< Index in the page table of the sequence's first page.
  int32_t end;    ///< Length of the sequence after this step.
  int32_t output; ///< Row of the outputs that this row fills, or -1.
};

/// How the token is drawn from one row of the outputs. The draw depends on `seed`, the row's
/// position and its logits, and on nothing else.
struct alignas(16) Sampling {
  float temperature; ///< 0 takes the largest logit, and the lowest id among equals.
  float topP;        ///< 1 keeps all.
  int32_t topK;      ///< 0 keeps all.
  uint32_t seed;
};

/// The scratch in which the launches that draw a token pass on what they have found.
constexpr int64_t kNoteBytes = 51L * 1024;

/// When a launch ran, in nanoseconds of the device's clock. A kernel may be given null for this.
/// The launch ended at the latest `end`: blocks take turns with the lines, so that their warps do
/// not all queue for one address.
struct Stamps {
  struct alignas(128) Line {
    uint64_t end;
    uint64_t start; ///< Of the first block. Only the first line has it.
  };
  std::array<Line, 32> lines;
};

/// A row of scores is padded to a multiple of this many entries.
constexpr int64_t kScoreAlignment = 128;

/// Entries between two rows of scores in the slab.
constexpr int64_t scoreStride(int64_t span, int64_t ratio, int64_t maxEntries) {
  return (std::min(span / ratio, maxEntries) / kScoreAlignment + 1) * kScoreAlignment;
}

/// Memory through which the blocks of launches signal each other. It is zeroed once, when a model
/// loads, and kernels keep it in order from then on.
constexpr int64_t kSignalPlanes = 8, kSignalBytes = 32L * 1024;

/// Seeded weights are drawn from a table of bit patterns, one `uint32_t` each: unit `i` of a tensor
/// is the low bytes of `table[fillHash(key, i) % kFillTableSize]`, and a unit is one element, or
/// one byte of narrower ones. The fill kernel takes (rowBegin = key, rowEnd = bytes in a unit,
/// span = 16-byte chunks to write) and the buffers (table, tensor). A block writes
/// `kFillChunksPerBlock` chunks. To fill more, call again with another key.
constexpr uint32_t kFillTableSize = 4096;
constexpr int64_t kFillChunksPerBlock = 1024;

/// Generic so that the compiler can run it on IR values. Shifts are logical.
template <typename Word>
constexpr Word fillHash(Word key, Word index) {
  Word x = index * 0x9E3779B1U + key;
  x = (x ^ (x >> 16U)) * 0x7FEB352DU;
  x = (x ^ (x >> 15U) ^ key) * 0x846CA68BU;
  return x ^ (x >> 16U);
}

} // namespace tenon::abi
