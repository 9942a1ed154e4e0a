#pragma once

#include "compiler/backend/tiling/Builder.h"

#include <memory>

namespace tenon::backend {

/// An index that is not negative, kept as a sum of bounded terms. Keeping it symbolic shows which
/// lanes of a vector are neighbours in memory, whatever indexing maps they came through.
class Index {
public:
  Index(int64_t constant = 0) : constant(constant) {}
  /// `value` lies in [0, bound).
  Index(Val value, int64_t bound);

  friend Index operator+(Index lhs, const Index &rhs);
  friend Index operator*(Index lhs, int64_t factor);
  friend Index operator-(const Index &lhs, const Index &rhs) { return lhs + rhs * -1; }
  friend Index operator/(const Index &lhs, int64_t divisor) { return lhs.divide(divisor).first; }
  friend Index operator%(const Index &lhs, int64_t divisor) { return lhs.divide(divisor).second; }

  int64_t offset() const { return constant; }
  /// Whether the two differ only in their offsets.
  bool runsBeside(const Index &other) const;
  /// A number that divides the index less its offset, or 0 if that is always 0.
  int64_t grain() const;

  Val emit(Builder &b) const;

private:
  struct Atom;
  struct Term {
    std::shared_ptr<const Atom> atom;
    int64_t factor;
  };

  explicit Index(Atom atom);
  std::pair<Index, Index> divide(int64_t divisor) const;
  std::pair<int64_t, int64_t> range() const;
  void add(const Term &term);

  SmallVector<Term, 4> terms;
  int64_t constant = 0;
};

/// One index for each lane.
using Columns = SmallVector<Index, 0>;

/// `first`, `first + 1`, ...
Columns adjacent(const Index &first, int64_t lanes);

template <typename F>
Columns mapColumns(ArrayRef<Index> columns, F &&transform) {
  return llvm::map_to_vector<0>(columns, std::forward<F>(transform));
}

Val emitLanes(Builder &b, ArrayRef<Index> columns);

} // namespace tenon::backend
