#pragma once

#include "runtime/model/Model.h"

namespace tenon {

/// One stream of tokens, with its share of the model's caches.
class Sequence {
public:
  /// Fails if the model has no room for another. The model must outlive the sequence.
  explicit Sequence(Model &model) : owner(model), own(model.pool.open()) {}
  Sequence(const Sequence &) = delete;
  Sequence &operator=(const Sequence &) = delete;
  ~Sequence() { owner.pool.close(own); }

  Model &model() const { return owner; }
  const SequenceState &state() const { return own; }
  int32_t length() const { return own.length; }
  std::span<const int32_t> tokens() const { return own.tokens; }

  /// Fails in the middle of a call, or after one that failed.
  void checkSettled() const;
  /// Fails unless this many rows can be added.
  void checkRoom(int64_t rows) const;

  /// Notes the tokens of rows that are added, or about to be.
  void noteTokens(std::span<const int32_t> tokens) { own.tokens.append_range(tokens); }
  /// Adds rows, whose pages it maps, and says where they are. Those from `firstOutput` on fill the
  /// outputs. The rings are whole again once the sequence has the length `goal`.
  StepPart advance(int32_t rows, int32_t firstOutput, int32_t goal);

  /// Forgets the tokens from `length` on, which must not be below the state's floor.
  void truncate(int32_t length);
  /// Becomes the longest prefix of `tokens` that it or a snapshot holds. See `CachePool::recall`.
  int32_t recall(std::span<const int32_t> tokens);
  void copyFrom(const Sequence &other);
  /// Takes this state, with rows that the caller must fill.
  void replace(Prefix prefix);

  /// Shrinks to `length`, or grows by repeating its full pages, of which it then needs one. The
  /// rows are realistic but mean nothing: this is for benchmarks.
  void pretendLength(int32_t length);

  /// The rows of one plane of a cache: a ring's in slot order, or else the complete entries.
  std::string readPlane(size_t cache, size_t plane) const;

  /// Set while a call changes the sequence. If the call never finishes, it refuses further rows.
  bool unsettled = false;

private:
  Model &owner;
  SequenceState own;
};

} // namespace tenon
