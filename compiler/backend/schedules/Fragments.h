// Decodes a thread's share of a record into operands of the tensor cores.
#pragma once

#include "compiler/backend/schedules/PackedWeight.h"

namespace tenon::backend {

class Fragments {
public:
  /// Four operands of 16 columns.
  using Operands = std::array<Val, 4>;
  using Record = PackedWeight::Record;

  /// For one warp's records of the 16 rows whose records start at `tile()`.
  Fragments(const PackedWeight &weight, Val lane, function_ref<Val()> tile);

  /// The values, as the sum of `weight.terms()` lists.
  SmallVector<Operands, 1> values(const Record &record) const;

  /// For a weight with a `line`. A value is `slope * (operand - bias) + offset`.
  struct Codes {
    Operands operands;
    double bias = 0;
    /// The operands that share a slope.
    int64_t together;
    /// For each such group, the thread's two rows. The offsets may be null.
    Val slopes, offsets;
  };
  Codes codes(const Record &record) const;

private:
  Val words(const PackedWeight::Part &part, const Record &record) const;
  Val bitsOfValues(size_t plane, const Record &record, ArrayRef<int64_t> values) const;
  Val codeBytes(const Record &record) const;
  Val entries(const Record &record) const;
  Val lookUp(Val codes) const;

  const PackedWeight &weight;
  Val lane;
  /// A small codebook is spread over the warp's lanes, and a larger one stays in memory.
  Val codebook, ownEntry;
};

} // namespace tenon::backend
