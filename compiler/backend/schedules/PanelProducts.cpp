#include "compiler/backend/schedules/PanelProducts.h"

#include "compiler/backend/tiling/WeightSources.h"

#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include <numeric>

namespace tenon::backend {

constexpr int64_t kColumns = PackedWeight::kColumns;

/// Picks from a vector of 16 entries. LLVM makes a permutation of each register's worth.
static Val lookUpInRegisters(Val entries, Val codes) {
  Builder &b = entries.owner();
  auto permute = [&](Val table, Val places) {
    return eachLane(places, [&](Val place) {
      Value index = b.make<arith::IndexCastOp>(b.ops.getIndexType(), place);
      return b.make<vector::ExtractOp>(Value(table), OpFoldResult(index));
    });
  };
  if (PanelProducts::fillsOneRegister(b.target))
    return permute(entries, codes);
  auto half = [&](int64_t first) {
    Val own = codes.slice(first, 8);
    return select(own < 8, permute(entries.slice(0, 8), own & 7),
                  permute(entries.slice(8, 8), own & 7));
  };
  return join({half(0), half(8)});
}

void PanelProducts::addPanel(Val records, Val codebook) {
  Builder &b = records.owner();
  Panel &panel = panels.emplace_back(records);
  if (!b.target.hasAvx2() || weight.storage.codebookEntries() != kLanes)
    panel.lookUp = std::bind_front(loadEntries, codebook);
  else
    panel.lookUp = std::bind_front(lookUpInRegisters, load(codebook, b.ops.getF32Type(), kLanes));
}

int64_t PanelProducts::runOf(const PackedWeight &weight) {
  int64_t run = std::gcd(weight.columns, kColumns);
  for (PlaneAttr plane : weight.storage.planes)
    if (plane.getColumns() > 1 && plane.getColumns() < weight.columns)
      run = std::gcd(run, plane.getColumns());
  return run;
}

PanelProducts::Bits PanelProducts::bitsOfRun(Val number) const {
  int64_t runs = kColumns / run;
  Bits bits(panels.size());
  for (auto [panel, list] : llvm::zip(panels, bits))
    for (size_t plane = 0; plane < weight.storage.planes.size(); ++plane)
      list.push_back(weight.columnBits(plane, weight.recordAt(panel.records, number / runs),
                                       Index(number % runs, runs) * run));
  return bits;
}

/// Visits each column of a run, with its own elements in `bits`.
void PanelProducts::forColumns(Val number, Bits &bits,
                               function_ref<void(const Index &)> visit) const {
  // Columns whose codes share words share the work of taking them apart.
  int64_t runs = kColumns / run, together = weight.line ? std::gcd<int64_t>(run, 16) : 1;
  builder().loop(0, run / together, 1, [&](Val step) {
    Index first = Index(step, run / together) * together;
    Index start = Index(number, weight.columns / run) * run + first;
    if (streams)
      fetchAhead(start, together);
    for (int64_t i = 0; i < together; ++i) {
      for (auto [panel, list] : llvm::zip(panels, bits))
        for (auto [plane, layout] : llvm::enumerate(weight.storage.planes))
          if (layout.getColumns() == 1)
            list[plane] = weight.columnBits(plane, weight.recordAt(panel.records, number / runs),
                                            Index(number % runs, runs) * run + first + i);
      visit(start + i);
    }
  });
}

/// A core reads memory fastest as one stream, so adjacent panels are fetched as one.
void PanelProducts::fetchAhead(const Index &column, int64_t columns) const {
  constexpr int64_t kBytesAhead = 8L * 1024;
  int64_t count = std::ssize(panels), bytes = ceilDiv(count * weight.tileBytes(), weight.columns);
  int64_t ahead = std::max(kBytesAhead, count > 1 ? count * weight.tileBytes() : 0);
  builder().make<tile::PrefetchOp>(panels[0].records.at(column.emit(builder()), bytes).at(ahead),
                                   static_cast<uint64_t>(bytes * columns));
}

SmallVector<Val> PanelProducts::valuesOf(const Bits &bits) const {
  bool isLinear = LinearDecode::of(weight.storage).has_value();
  SmallVector<Val> values;
  for (auto [panel, list] : llvm::zip(panels, bits))
    values.push_back(isLinear ? weight.storage.decodeUnrounded(list, panel.lookUp)
                              : weight.storage.decode(list, panel.lookUp));
  return values;
}

static void addColumn(ArrayRef<Val> values, ArrayRef<Val> rows, Type element, const Index &column,
                      ArrayRef<Var> sums) {
  const Var *sum = sums.begin();
  for (Val row : rows) {
    Val x = gather(row, element, {column}, 1);
    for (Val value : values) {
      sum->set(fma(value, x, sum->get()));
      ++sum;
    }
  }
}

void PanelProducts::addValues(ArrayRef<Val> rows, Type element, ArrayRef<Var> sums) const {
  builder().loop(0, weight.columns / run, 1, [&](Val number) {
    Bits bits = bitsOfRun(number);
    forColumns(number, bits, [&](const Index &column) {
      addColumn(valuesOf(bits), rows, element, column, sums);
    });
  });
}

void PanelProducts::sumRuns(const PackedWeight &weight, Val row) {
  if (weight.line->zero == 0 && !weight.line->hasOffset())
    return;
  Builder &b = row.owner();
  Type f32 = b.ops.getF32Type();
  int64_t run = runOf(weight);
  b.loop(0, weight.columns / run, 1, [&](Val number) {
    store(fold(load(row.at(number, 4 * run), f32, run), sum),
          row.at(4 * weight.columns).at(number, 4), f32);
  });
}

/// What a `LinearDecode` scales.
static Val numberOf(const Storage &storage, Val codes, Storage::LookUp lookUp) {
  Type element = storage.planes[0].getElementType();
  if (storage.codebookEntries() > 0)
    return lookUp(codes);
  Builder &b = codes.owner();
  if (element.isInteger())
    return b.make<arith::SIToFPOp>(codes.asFloat().type(), codes);
  return bitsOf(element) == 4 && b.target.hasAvx2()
             ? lookUpInRegisters(widen(b.iota(16), element), codes)
             : widen(codes, element);
}

void PanelProducts::addScaled(ArrayRef<Val> rows, ArrayRef<Var> sums) const {
  Builder &b = builder();
  Type f32 = b.ops.getF32Type();
  b.loop(0, weight.columns / run, 1, [&](Val number) {
    auto runSum = [&](size_t sum) {
      return load(rows[sum / panels.size()].at(4 * weight.columns).at(number, 4), f32);
    };
    auto zero = static_cast<double>(weight.line->zero);
    SmallVector<Var> parts;
    for (size_t i = 0; i < sums.size(); ++i)
      parts.emplace_back(zero == 0 ? b.f32(0, kLanes) : spread(runSum(i) * -zero, kLanes));
    Bits bits = bitsOfRun(number);
    forColumns(number, bits, [&](const Index &column) {
      SmallVector<Val> numbers;
      for (auto [panel, list] : llvm::zip(panels, bits))
        numbers.push_back(numberOf(weight.storage, list[0], panel.lookUp));
      addColumn(numbers, rows, f32, column, parts);
    });
    for (auto [panel, list] : llvm::enumerate(bits)) {
      auto [slopes, offsets] = weight.line->evaluate(ArrayRef(list).drop_front());
      for (size_t i = panel; i < sums.size(); i += panels.size()) {
        Val total = fma(parts[i].get(), slopes, sums[i].get());
        sums[i].set(offsets ? fma(offsets, runSum(i), total) : total);
      }
    }
  });
}

void PanelProducts::decode(Val firstRun, int64_t runs, Val to) const {
  Builder &b = builder();
  int64_t columnBytes = 4 * kLanes * std::ssize(panels);
  Val origin = to.at(0 - firstRun, run * columnBytes);
  b.loop(firstRun, firstRun + runs, 1, [&](Val number) {
    Bits bits = bitsOfRun(number);
    forColumns(number, bits, [&](const Index &column) {
      for (auto [panel, values] : llvm::enumerate(valuesOf(bits)))
        store(values, addressOf(origin, 8 * columnBytes, column).at(4 * kLanes * int64_t(panel)),
              b.ops.getF32Type());
    });
  });
}

void PanelProducts::addDecoded(ArrayRef<Val> rows, Val from, int64_t columns,
                               ArrayRef<Var> sums) const {
  Builder &b = builder();
  Type f32 = b.ops.getF32Type();
  int64_t count = std::ssize(panels), together = std::gcd(columns, 2);
  b.loop(0, columns / together, 1, [&](Val step) {
    for (int64_t i = 0; i < together; ++i) {
      SmallVector<Val> values;
      for (int64_t panel = 0; panel < count; ++panel)
        values.push_back(
            load(from.at(step, 4 * kLanes * count * together).at(4 * kLanes * (i * count + panel)),
                 f32, kLanes));
      addColumn(values, rows, f32, Index(step, columns / together) * together + i, sums);
    }
  });
}

} // namespace tenon::backend
