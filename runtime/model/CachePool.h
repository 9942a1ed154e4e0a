// Hands out the caches' memory, and keeps snapshots of sequences in whatever is left.
#pragma once

#include "runtime/model/Executor.h"

#include <list>

namespace tenon {

/// The lengths at which some state can be taken up again.
struct Prefix {
  /// The rows in the caches.
  int32_t length = 0;
  /// The shortest length whose windows the rings still hold. It is past `length` in the middle of
  /// a prefill, which leaves out the ring rows that its end will not need.
  int32_t floor = 0;
  /// Those of the rows, then any that are yet to be fed. Empty if the model takes no tokens.
  std::vector<int32_t> tokens;

  /// How many of its rows are those of `wanted`.
  int32_t shared(std::span<const int32_t> wanted) const;
  /// The same, or 0 if it cannot go on from there.
  int32_t reusable(std::span<const int32_t> wanted) const;
  /// Whether it serves every prompt that `other` does.
  bool covers(const Prefix &other) const;
};

/// A slot of every ring, and pages of every append-only cache. Pages may be shared.
struct SequenceState : Prefix {
  int32_t slot = 0;
  std::vector<int32_t> pages;
};

class CachePool {
public:
  CachePool(const fb::ArtifactT &artifact, const MemoryPlan &plan, Device &device,
            Executor &executor);

  /// Fails if the model has no room for another sequence.
  SequenceState open();
  void close(SequenceState &state);

  /// Gives it pages of its own for the rows up to `length`, dropping snapshots if it must.
  void grow(SequenceState &state, int32_t length);
  /// Forgets what follows `length`, whether or not the rings can.
  void cut(SequenceState &state, int32_t length);
  void copy(const SequenceState &from, SequenceState &to);
  void copyPage(int32_t from, int32_t to);

  /// Takes a snapshot, in place of the one that was least recently used.
  void keep(const SequenceState &state);
  /// Makes `state` the longest prefix of `tokens` that it or a snapshot can give. Returns the most
  /// tokens that any of them shares, which is more if rings have lost that point.
  int32_t recall(SequenceState &state, std::span<const int32_t> tokens);
  /// The most recently used comes first.
  const std::list<SequenceState> &snapshots() const { return kept; }

  /// Device memory that holds rows of a sequence.
  struct Extent {
    char *start;
    int64_t bytes;
  };
  /// Of one plane, in order of position: all that the sequence may still read, and nothing else.
  std::vector<Extent> extents(const SequenceState &state, size_t cache, size_t plane) const;

  /// How many of its newest rows every ring can lose, and still hold a whole window.
  std::optional<int32_t> ringSlack;

private:
  /// Numbers that are borrowed: slots, or pages.
  struct Numbers {
    bool empty() const { return returned.empty() && fresh == size; }
    int32_t take();

    int64_t size;
    int32_t fresh = 0;
    std::vector<int32_t> returned;
  };

  int64_t pageBytes(const fb::CacheT &cache, size_t plane) const;
  int32_t takePage();
  /// Leaves the page table alone, which serves only sequences that run.
  void copyRows(const SequenceState &from, SequenceState &to);
  void release(SequenceState &state);
  void dropOldest();

  const fb::ArtifactT &artifact;
  const MemoryPlan &plan;
  Device &device;
  Executor &executor;
  Numbers slots, pages;
  /// Of each page that has been taken.
  std::vector<int32_t> holders;
  int64_t sequences = 0;
  std::list<SequenceState> kept;
};

} // namespace tenon
