// The products of some rows with some *panels*, each the 16 rows of weights that fill a vector.
#pragma once

#include "compiler/backend/schedules/PackedWeight.h"

namespace tenon::backend {

/// Sums are listed by row, and within that by panel. Those of one row depend on no other.
class PanelProducts {
public:
  static constexpr int64_t kLanes = PackedWeight::kRows;
  /// Whether a column of a panel does, as with AVX-512.
  static bool fillsOneRegister(const Target &target) {
    return target.registerFloats >= 32 * kLanes;
  }

  /// If it `streams`, it fetches the panels that follow these while it reads them.
  PanelProducts(const PackedWeight &weight, bool streams) : weight(weight), streams(streams) {}
  /// `codebook` is null if the format has none.
  void addPanel(Val records, Val codebook);

  /// The columns over which nothing changes but the planes that have an element for each.
  static int64_t runOf(const PackedWeight &weight);

  /// Decodes each weight, and adds its products in order.
  void addValues(ArrayRef<Val> rows, Type element, ArrayRef<Var> sums) const;

  /// Follows a row of float32 with the sum of each of its runs, if `addScaled` needs those.
  static void sumRuns(const PackedWeight &weight, Val row);
  /// For a weight with a `line`: multiplies such rows by the codes, and scales each run's sum.
  void addScaled(ArrayRef<Val> rows, ArrayRef<Var> sums) const;

  /// Writes the values of some runs as float32, column by column, so that many rows can share them.
  void decode(Val firstRun, int64_t runs, Val to) const;
  /// Adds the products with `columns` of those, as `addValues` would.
  void addDecoded(ArrayRef<Val> rows, Val from, int64_t columns, ArrayRef<Var> sums) const;

private:
  struct Panel {
    Val records;
    std::function<Val(Val codes)> lookUp;
  };
  /// For each panel, the bit patterns of each plane.
  using Bits = SmallVector<SmallVector<Val>>;

  Builder &builder() const { return panels[0].records.owner(); }
  Bits bitsOfRun(Val number) const;
  void forColumns(Val number, Bits &bits, function_ref<void(const Index &column)> visit) const;
  void fetchAhead(const Index &column, int64_t columns) const;
  SmallVector<Val> valuesOf(const Bits &bits) const;

  const PackedWeight &weight;
  bool streams;
  int64_t run = runOf(weight);
  SmallVector<Panel> panels;
};

} // namespace tenon::backend
