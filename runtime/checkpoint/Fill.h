// Seeded weights. `tenon synth` draws them here and `--random-weights` on the device, and both get
// the same bytes. Abi.h has the formula.
#pragma once

#include "runtime/Sizes.h"
#include "runtime/artifact/Abi.h"
#include "runtime/artifact/Tensors.h"

#include <array>
#include <unordered_map>

namespace tenon {

/// A tensor is filled in pieces of at most this size, each with its own key.
constexpr int64_t kFillPieceBytes = 64 * kMebibyte;

struct FillTable {
  /// Evenly spaced quantiles of the source's distribution, as bit patterns of its element.
  explicit FillTable(const fb::SourceT &source);

  int64_t pieceBytes() const { return kFillPieceBytes / unit * unit; }
  /// Does on the host what the fill kernel does, for the part of a piece from byte `offset` on.
  void fill(uint32_t key, std::span<char> part, int64_t offset = 0) const;

  std::array<uint32_t, abi::kFillTableSize> patterns{};
  int unit;
  /// In place of the patterns, as many blocks of a GGUF type.
  std::string blocks;
};

/// The bytes of a source whose seeded values are not drawn, or nothing.
std::string_view givenValues(const fb::SourceT &source);

uint32_t fillKey(uint64_t seed, std::string_view tensorName, int64_t piece);

/// The source that says how to fill each tensor. Where weights share a tensor, the first decides.
std::unordered_map<std::string, const fb::SourceT *> fillSources(const WeightList &weights);

} // namespace tenon
