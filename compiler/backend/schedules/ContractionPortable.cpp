// A contraction by fused multiply-adds. Each sum runs through its products in order, so its bits
// depend on no tile size.
#include "compiler/backend/schedules/Contraction.h"
#include "compiler/backend/schedules/PanelProducts.h"

#include <numeric>

namespace tenon::backend {
namespace {

constexpr int64_t kLanes = PanelProducts::kLanes;

/// A CPU's step of few rows is bound by memory, unless decoding takes longer.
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

class Portable {
public:
  explicit Portable(const Contraction &c)
      : c(c), shape(chooseShape(c)),
        tile(c, "contract", c.tiling.target.threads, shape.tileRows, shape.tileColumns),
        task(tile.task), f32(task.ops.getF32Type()), columns(c.count() * tile.columns),
        scales(streamsOnCpu(c) && c.weight.line),
        stageStride(4 * (c.depth + (scales ? c.depth / PanelProducts::runOf(c.weight) : 0))) {}

  void emit();

private:
  SmallVector<Val> inputsOf(Val firstRow, int64_t rows) const;
  PanelProducts productsOf(Val firstPanel, int64_t panels) const;
  /// Where the sums of some rows by some panels go.
  SmallVector<Val> resultsOf(Val firstRow, int64_t rows, Val firstPanel, int64_t panels) const;
  void multiply(int64_t rows, int64_t panels);
  void stream();
  void multiplyDecoded();

  const Contraction &c;
  Shape shape;
  ContractionTile tile;
  Task &task;
  Type f32;
  int64_t columns;
  /// Whether a format's scales are applied to sums.
  bool scales;
  int64_t stageStride;
  /// The second is null if the input is read where it lies.
  Val results, stage;
};

SmallVector<Val> Portable::inputsOf(Val firstRow, int64_t rows) const {
  return llvm::map_to_vector(llvm::seq(rows), [&](int64_t row) {
    Val i = min(firstRow + row, tile.count - 1);
    return stage ? stage.at(i, stageStride) : tile.inputAt(tile.inputRow(i));
  });
}

PanelProducts Portable::productsOf(Val firstPanel, int64_t panels) const {
  PanelProducts products(c.weight, streamsOnCpu(c));
  for (int64_t panel = 0; panel < panels; ++panel) {
    Val records = tile.weightsOf(firstPanel + panel);
    products.addPanel(records, tile.codebookOf(firstPanel + panel));
  }
  return products;
}

SmallVector<Val> Portable::resultsOf(Val firstRow, int64_t rows, Val firstPanel,
                                     int64_t panels) const {
  Val corner = results.at(firstRow, 4 * columns).at(firstPanel, 4 * kLanes);
  return llvm::map_to_vector(llvm::seq(rows * panels), [&](int64_t i) {
    return corner.at(4 * (i / panels * columns + i % panels * kLanes));
  });
}

void Portable::multiply(int64_t rows, int64_t panels) {
  Val bands = ceilDiv(tile.count, rows);
  task.team.each(bands * (tile.weightTiles() / panels), [&](Val item) {
    Val firstRow = item % bands * rows, firstPanel = item / bands * panels;
    SmallVector<Val> inputs = inputsOf(firstRow, rows);
    PanelProducts products = productsOf(firstPanel, panels);
    SmallVector<Var> sums;
    for (int64_t i = 0; i < rows * panels; ++i)
      sums.emplace_back(task.f32(0, kLanes));
    if (scales)
      products.addScaled(inputs, sums);
    else
      products.addValues(inputs, stage ? f32 : elementOf(c.input), sums);
    for (auto [sum, to] : llvm::zip(sums, resultsOf(firstRow, rows, firstPanel, panels)))
      store(sum.get(), to, f32);
  });
}

void Portable::stream() {
  int64_t panels = 1;
  if (scales) {
    task.loop(0, tile.count, 1,
              [&](Val i) { PanelProducts::sumRuns(c.weight, stage.at(i, stageStride)); });
    // With one row, only other panels can fill the time that a sum waits for its multiply-add.
    panels = std::gcd(tile.weightTiles(), PanelProducts::fillsOneRegister(task.target) ? 4 : 2);
  }
  auto unlessMoreThan = [&](int64_t rows, function_ref<void()> few, function_ref<void()> more) {
    task.when(shape.rows <= rows ? task.truth(true) : tile.count <= rows, few, more);
  };
  unlessMoreThan(
      1, [&] { multiply(1, panels); },
      [&] { unlessMoreThan(2, [&] { multiply(2, 1); }, [&] { multiply(shape.rows, 1); }); });
}

/// Decodes as many columns as stay in the first-level cache, once for all of the tile's rows.
void Portable::multiplyDecoded() {
  constexpr int64_t kMostColumns = 256;
  int64_t run = PanelProducts::runOf(c.weight);
  int64_t runs =
      largestDivisor(c.depth / run, kMostColumns / std::min<int64_t>(shape.panels, 2) / run);
  Val decoded = task.allocate(4 * kLanes * shape.panels * runs * run);
  task.loop(0, select(tile.count > 0, tile.weightTiles(), 0), shape.panels, [&](Val firstPanel) {
    PanelProducts products = productsOf(firstPanel, shape.panels);
    task.loop(0, c.depth / run, runs, [&](Val firstRun) {
      products.decode(firstRun, runs, decoded);
      task.loop(0, tile.count, shape.rows, [&](Val firstRow) {
        SmallVector<Val> inputs = inputsOf(firstRow, shape.rows);
        for (Val &input : inputs)
          input = input.at(firstRun, 4 * run);
        SmallVector<Val> places = resultsOf(firstRow, shape.rows, firstPanel, shape.panels);
        SmallVector<Var> sums;
        for (Val place : places)
          sums.emplace_back(select(firstRun == 0, 0.0, load(place, f32, kLanes)));
        products.addDecoded(inputs, decoded, runs * run, sums);
        for (auto [sum, to] : llvm::zip(sums, places))
          store(sum.get(), to, f32);
      });
    });
  });
}

void Portable::emit() {
  tile.awaitInputs();
  results = task.allocate(4 * tile.rows * columns);
  // A CPU broadcasts a float32 as part of the load, so it pays to widen the input first.
  if (!task.target.gpu || c.hasPrologue()) {
    stage = task.allocate(tile.rows * stageStride);
    tile.runPrologue(stage, f32, stageStride);
  }
  if (streamsOnCpu(c))
    stream();
  else if (!task.target.gpu && c.weight.storage.format)
    multiplyDecoded();
  else
    multiply(shape.rows, shape.panels);
  task.team.sync();

  tile.runEpilogue([&](Val i, ArrayRef<Index> wanted) {
    return roundTo(gather(results.at(i, 4 * columns), f32, wanted, columns),
                   elementOf(ContractOp(c.members[0])));
  });
}

} // namespace

void schedulePortable(const Contraction &contraction) { Portable(contraction).emit(); }

} // namespace tenon::backend
