// A contraction by fused multiply-adds. Each sum runs through its products in order, so its bits
// depend on no tile size.
#include "compiler/backend/schedules/Contraction.h"
#include "compiler/backend/tiling/WeightSources.h"

#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include <numeric>

namespace tenon::backend {
namespace {

constexpr int64_t kLanes = PackedWeight::kRows;

/// How far the fetching of weights runs ahead of their use.
constexpr int64_t kBytesAhead = 8L * 1024;

/// A CPU's step of few rows is bound by memory, which one core reads fastest as a single stream.
bool streamsOnCpu(const Contraction &c) { return !c.tiling.target.gpu && c.tiling.fewRows(); }

/// A thread keeps the sums of `rows` rows by `panels` vectors in registers.
struct Shape {
  int64_t rows, panels, tileRows, tileColumns;
};

Shape chooseShape(const Contraction &c) {
  const Target &target = c.tiling.target;
  Shape shape{.tileColumns =
                  roundUp(kWidestTile / c.count() / (c.tiling.fewRows() ? 2 : 1), c.unit)};
  shape.tileColumns = std::min(shape.tileColumns, roundUp(c.width, c.unit));
  if (c.tiling.fewRows()) {
    shape.tileRows = c.routes ? 1 : c.tiling.maxRows;
    // A sum waits for its last multiply-add, and other rows fill that time.
    shape.rows = target.gpu ? 1 : std::gcd(shape.tileRows, target.registerFloats / 2 / kLanes);
  } else {
    // The tile's input stays in the second-level cache.
    constexpr int64_t kInputBytes = 512L * 1024;
    shape.rows = target.gpu ? 2 : 6;
    shape.tileRows =
        shape.rows * std::clamp<int64_t>(kInputBytes / (4 * c.depth * shape.rows), 2, 16);
  }
  int64_t room = target.registerFloats * 3 / 4 / (kLanes * shape.rows);
  uint64_t most = target.gpu || streamsOnCpu(c) ? 1 : 4;
  shape.panels = std::gcd(c.count() * shape.tileColumns / kLanes,
                          int64_t(llvm::bit_floor(std::clamp<uint64_t>(room, 1, most))));
  return shape;
}

using LookUp = std::function<Val(Val)>;

/// What finds the entries of a codebook, if there is one.
LookUp lookUpIn(Builder &b, const PackedWeight &weight, Val codebook) {
  if (b.target.gpu || weight.storage.codebookEntries() != kLanes)
    return [=](Val codes) { return loadEntries(codebook, codes); };
  // LLVM makes one permutation of this.
  return [&b, entries = load(codebook, b.ops.getF32Type(), kLanes)](Val codes) {
    return eachLane(codes, [&](Val code) {
      Value index = b.make<arith::IndexCastOp>(b.ops.getIndexType(), code);
      return b.make<vector::ExtractOp>(Value(entries), OpFoldResult(index));
    });
  };
}

/// Runs through the depth for one thread's rows and panels.
SmallVector<Var> accumulate(Task &task, const Contraction &c, ArrayRef<Val> inputs, Type element,
                            ArrayRef<Val> panels, ArrayRef<LookUp> lookUps) {
  const PackedWeight &weight = c.weight;
  // Planes of scales are read once for each run of columns that they cover.
  int64_t run = std::gcd(c.depth, PackedWeight::kColumns);
  for (PlaneAttr plane : weight.storage.planes)
    if (plane.getColumns() > 1)
      run = std::gcd(run, plane.getColumns());
  int64_t runsPerRecord = PackedWeight::kColumns / run;

  SmallVector<Var> sums;
  for (size_t i = 0; i < inputs.size() * panels.size(); ++i)
    sums.emplace_back(task.f32(0, kLanes));
  bool isLinear = LinearDecode::of(weight.storage).has_value();
  task.loop(0, c.depth / run, 1, [&](Val number) {
    Index start = Index(number % runsPerRecord, runsPerRecord) * run;
    auto bitsAt = [&](Val panel, size_t plane, const Index &column) {
      return weight.columnBits(plane, weight.recordAt(panel, number / runsPerRecord), column);
    };
    SmallVector<SmallVector<Val>> bits(panels.size());
    for (auto [panel, list] : llvm::zip(panels, bits))
      for (size_t plane = 0; plane < weight.storage.planes.size(); ++plane)
        list.push_back(bitsAt(panel, plane, start));
    task.loop(0, run, 1, [&](Val step) {
      if (streamsOnCpu(c)) {
        int64_t bytes = ceilDiv(weight.recordBytes, PackedWeight::kColumns);
        Val record = weight.recordAt(panels[0], number / runsPerRecord).own;
        task.make<tile::PrefetchOp>(record.at(start.emit(task) + step, bytes).at(kBytesAhead),
                                    static_cast<uint64_t>(bytes));
      }
      SmallVector<Val> values;
      for (auto [panel, list, lookUp] : llvm::zip(panels, bits, lookUps)) {
        for (auto [plane, layout] : llvm::enumerate(weight.storage.planes))
          if (layout.getColumns() == 1)
            list[plane] = bitsAt(panel, plane, start + Index(step, run));
        values.push_back(isLinear ? weight.storage.decodeUnrounded(list, lookUp)
                                  : weight.storage.decode(list, lookUp));
      }
      Var *sum = sums.begin();
      for (Val input : inputs) {
        Val x = gather(input, element, {Index(number, c.depth / run) * run + Index(step, run)},
                       c.depth);
        for (Val value : values) {
          sum->set(fma(value, x, sum->get()));
          ++sum;
        }
      }
    });
  });
  return sums;
}

} // namespace

void schedulePortable(const Contraction &c) {
  Shape shape = chooseShape(c);
  ContractionTile tile(c, "contract", c.tiling.target.threads, shape.tileRows, shape.tileColumns);
  Task &task = tile.task;
  const Team &team = task.team;
  tile.awaitInputs();
  Type f32 = task.ops.getF32Type(), element = elementOf(c.input);
  int64_t columns = c.count() * tile.columns, groups = tile.weightTiles() / shape.panels;
  Val results = task.allocate(4 * tile.rows * columns);

  // A CPU broadcasts a float32 as part of the load, so it pays to widen the input first.
  bool staged = !task.target.gpu || c.hasPrologue();
  Val stage = staged ? task.allocate(4 * tile.rows * c.depth) : Val();
  if (staged)
    tile.runPrologue(stage, f32, 4 * c.depth);

  auto multiply = [&](int64_t rows) {
    Val bands = ceilDiv(tile.count, rows);
    team.each(bands * groups, [&](Val item) {
      Val firstRow = item % bands * rows, firstPanel = item / bands * shape.panels;
      SmallVector<Val> inputs, panels;
      for (int64_t row = 0; row < rows; ++row) {
        Val i = min(firstRow + row, tile.count - 1);
        inputs.push_back(staged ? stage.at(i, 4 * c.depth) : tile.inputAt(tile.inputRow(i)));
      }
      SmallVector<LookUp> lookUps;
      for (int64_t panel = 0; panel < shape.panels; ++panel) {
        panels.push_back(tile.weightsOf(firstPanel + panel));
        lookUps.push_back(lookUpIn(task, c.weight, tile.codebookOf(firstPanel + panel)));
      }
      SmallVector<Var> sums = accumulate(task, c, inputs, staged ? f32 : element, panels, lookUps);
      Val corner = results.at(firstRow, 4 * columns).at(firstPanel, 4 * kLanes);
      for (int64_t i = 0; i < std::ssize(sums); ++i)
        store(sums[i].get(),
              corner.at(4 * (i / shape.panels * columns + i % shape.panels * kLanes)), f32);
    });
  };
  if (streamsOnCpu(c) && shape.rows > 1)
    task.when(tile.count == 1, [&] { multiply(1); }, [&] { multiply(shape.rows); });
  else
    multiply(shape.rows);
  team.sync();

  tile.runEpilogue([&](Val i, ArrayRef<Index> wanted) {
    return roundTo(gather(results.at(i, 4 * columns), f32, wanted, columns),
                   elementOf(ContractOp(c.members[0])));
  });
}

} // namespace tenon::backend
