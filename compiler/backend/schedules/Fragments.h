// Decodes a thread's share of a record into operands of the tensor cores.
#pragma once

#include "compiler/backend/schedules/PackedWeight.h"

namespace tenon::backend {

class Fragments {
public:
  /// Four operands of 16 columns.
  using Operands = std::array<Val, 4>;
  using Record = PackedWeight::Record;

  /// For one warp's records of one matrix. `codebook` is null if the format has none.
  Fragments(const PackedWeight &weight, Val lane, Val codebook);

  /// The values, as the sum of `weight.terms()` lists.
  SmallVector<Operands, 1> values(const Record &record) const;

  // For a weight with a `line`, whose values are `slope * (code - bias) + offset`.

  Operands codes(const Record &record) const;
  double bias() const;
  /// The operands that share a slope.
  int64_t together() const;
  /// For each group of those, the thread's two rows. The offsets may be null.
  struct Line {
    Val slopes, offsets;
  };
  Line line(const Record &record) const;

private:
  Val words(const PackedWeight::Part &part, const Record &record) const;
  Val bitsOfValues(size_t plane, const Record &record, ArrayRef<int64_t> values) const;
  Val codeBytes(const Record &record) const;
  Val indices(const Record &record) const;
  Val lookUp(Val codes) const;
  Val pickEntries(Val words) const;
  Val roundedEntries(const Record &record) const;
  int64_t codeBits() const { return bitsOf(weight.storage.planes[0].getElementType()); }

  const PackedWeight &weight;
  Val lane;
  /// A small codebook is spread over the warp's lanes, and a larger one stays in memory.
  Val codebook, ownEntry;
  /// For 16 entries: four words of their low bytes as bfloat16, and four of their high bytes.
  std::array<Val, 2> entryBytes;
};

} // namespace tenon::backend
