// How much device memory a model takes. Loading allocates by this plan and `inspect` prints it.
#pragma once

#include "runtime/device/Device.h"

namespace tenon {

/// Positions are 32-bit, with room for kernels to round them up.
constexpr int64_t kLongestContext = int64_t{1} << 30;
constexpr int64_t kMostSequences = int64_t{1} << 16;
constexpr int64_t kLargestChunk = int64_t{1} << 22;

/// The host prepares one step while the device runs the one before.
constexpr int64_t kStepsInFlight = 2;

/// The most tokens that may be drafted for one step.
constexpr int32_t kMostDrafts = 8;

/// What a loaded model has room for. A 0 asks for the default.
struct Limits {
  /// Tokens in each sequence. By default the model's own, or as many as fit.
  int64_t context = 0;
  /// Sequences alive at once.
  int64_t sequences = 1;
  /// A longer input is cut into steps of this many rows.
  int64_t chunk = 0;
  /// Rows of a step whose outputs are wanted.
  int64_t outputRows = 0;
  /// The budget for rows of scores. The slab holds at least one row, and no more than a step's.
  int64_t slabBytes = 0;
  /// The most snapshots that are kept for reuse. They get an eighth of the free memory at most.
  int64_t snapshots = 0;
  /// Of the append-only caches. By default, enough for every sequence to fill its context.
  int64_t pages = 0;
  /// Whether to take fewer pages, rather than a shorter context, if memory is short.
  bool overbooks = false;
};

/// Where a step's rows, sampling options and inputs lie in the one buffer that carries them.
struct StepLayout {
  StepLayout(const fb::ArtifactT &artifact, int64_t capacity);

  int64_t rows = 0;
  int64_t sampling;
  std::vector<int64_t> inputs;
  int64_t bytes;
};

/// Whether a weight's sources pass through a buffer on the device on their way into it.
inline bool isStaged(const fb::WeightT &weight) {
  return weight.pack_kernel != -1 || weight.slices > 1;
}

inline int64_t weightBytes(const fb::WeightT &weight) { return weight.slices * weight.slice_bytes; }

/// The capacity of the arena and the step's buffer when `program` runs this many rows.
int64_t rowCapacity(const fb::ProgramT &program, int64_t rows);

int64_t slabRowBytes(const fb::Slab &slab, int64_t span);

struct MemoryPlan {
  /// Fills in the defaults, taking the model's own context.
  MemoryPlan(const fb::ArtifactT &artifact, const fb::TargetT &target, const Limits &asked);

  int64_t slots() const { return limits.sequences + limits.snapshots; }
  int64_t cacheRows(const fb::CacheT &cache) const;
  int64_t cacheBytes(const fb::CacheT &cache) const;
  /// The peak.
  int64_t total() const;

  Limits limits;
  int64_t pageTokens;
  int64_t pagesPerSequence;

  /// With the constants.
  int64_t weights = 0;
  /// For sources that wait to be packed. It is freed before what follows is allocated.
  int64_t loading = 0;
  int64_t caches = 0;
  int64_t pageTable;
  int64_t arena = 0;
  int64_t slab = 0;
  int64_t signals = 0;
  int64_t notes = 0;
  /// For all the steps in flight.
  int64_t step = 0;
  int64_t outputs = 0;
};

/// A plan within `available` bytes, shortening a default context if it must. Fails with the bytes
/// needed and available if there is none.
MemoryPlan fitMemory(const fb::ArtifactT &artifact, const fb::TargetT &target, const Limits &asked,
                     int64_t available, std::string_view deviceName, bool isHost = false);

} // namespace tenon
