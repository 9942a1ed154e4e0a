#pragma once

#include "runtime/model/Model.h"

namespace tenon {

/// The state of one stream of tokens: a slot of every ring, and pages of every append-only cache.
class Sequence {
public:
  /// Fails if the model has no room for another. The model must outlive the sequence.
  explicit Sequence(Model &model);
  Sequence(const Sequence &) = delete;
  Sequence &operator=(const Sequence &) = delete;
  ~Sequence();

  Model &model() const { return owner; }
  int32_t length() const { return tokens; }

  /// Fails unless this many rows can be added.
  void checkRoom(int64_t rows) const;

  /// Adds rows, whose pages it maps, and says where they are. All of them fill the outputs.
  StepPart advance(int32_t rows);

  /// Forgets the tokens from `length` on. Rings do not get back the rows that those overwrote, so
  /// it is exact only within their slack, which always covers one token.
  void truncate(int32_t length) { tokens = length; }

  /// Grows to `length` by repeating the sequence's full pages, of which it needs one. The rows are
  /// realistic but mean nothing: this is for benchmarks.
  void repeatPages(int32_t length);

  /// The rows of one plane of a cache: a ring's in slot order, or else the complete entries.
  std::string readPlane(size_t cache, size_t plane) const;

  /// Set while a call changes the sequence. If the call never finishes, it refuses further rows.
  bool unsettled = false;

private:
  Model &owner;
  int32_t slot;
  int32_t tokens = 0;
  std::vector<int32_t> pages;
};

} // namespace tenon
