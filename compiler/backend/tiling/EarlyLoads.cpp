#include "compiler/backend/tiling/EarlyLoads.h"

#include "dialects/tile/Tile.h"

using namespace mlir;

namespace tenon::backend {
namespace {

/// The registers that the early loads of one block may hold.
constexpr int64_t kMostWords = 40;

bool comesBefore(Value value, Operation *point) {
  Operation *op = value.getDefiningOp();
  Operation *beside = value.getParentBlock()->findAncestorOpInBlock(*point);
  return beside && (!op || op->isBeforeInBlock(beside));
}

/// Whether `value` can be computed from what comes before `point`.
bool canHoist(Value value, Operation *point) {
  Operation *op = value.getDefiningOp();
  return comesBefore(value, point) ||
         (op && isPure(op) &&
          llvm::all_of(op->getOperands(), [&](Value operand) { return canHoist(operand, point); }));
}

void hoist(Value value, Operation *point) {
  if (comesBefore(value, point))
    return;
  Operation *op = value.getDefiningOp();
  for (Value operand : op->getOperands())
    hoist(operand, point);
  op->moveBefore(point);
}

Value bufferOf(Value address) {
  while (auto offset = address.getDefiningOp<tile::OffsetOp>())
    address = offset.getBase();
  return address;
}

/// Whether memory that the task does not write may look different after `op`.
bool waits(Operation *op) {
  return op->walk([](tile::AwaitInputsOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

void hoistLoadsIn(Block &block, ArrayRef<Value> inputs) {
  // The first op with an effect since the last wait.
  Operation *point = nullptr;
  int64_t words = 0;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    auto load = dyn_cast<tile::LoadOp>(op);
    if (load && llvm::is_contained(inputs, bufferOf(load.getAddress()))) {
      int64_t own = llvm::divideCeil(load.getBits() * tile::laneCount(load.getType()), 32);
      if (point && words + own <= kMostWords && canHoist(load.getAddress(), point)) {
        hoist(load.getAddress(), point);
        load->moveBefore(point);
        words += own;
      }
    } else if (waits(&op)) {
      point = nullptr;
    } else if (!point && !isPure(&op)) {
      point = &op;
    }
  }
}

} // namespace

void hoistReads(func::FuncOp task, Operation *point) {
  SmallVector<tile::ReadOp> reads;
  task.walk([&](tile::ReadOp read) { reads.push_back(read); });
  for (tile::ReadOp read : reads) {
    Operation *beside = point->getBlock()->findAncestorOpInBlock(*read);
    if (beside && !beside->isBeforeInBlock(point) && canHoist(read, point))
      hoist(read, point);
  }
}

void hoistLoads(func::FuncOp task, ArrayRef<Value> inputs) {
  task.walk([&](Block *block) { hoistLoadsIn(*block, inputs); });
}

} // namespace tenon::backend
