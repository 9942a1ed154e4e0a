// Places buffers in the arena, and checks the finished plan.
#include "compiler/backend/Passes.h"
#include "runtime/artifact/Abi.h"

#include <map>

using namespace mlir;

namespace tenon::backend {
#define GEN_PASS_DEF_PLANMEMORYPASS
#define GEN_PASS_DEF_CHECKPLANPASS
#include "compiler/backend/Passes.h.inc"

namespace {

/// The buffers of the arena that `op` touches. A slab repeats, so all of its own are live together.
SetVector<Operation *> allocationsOf(Operation &op) {
  SetVector<Operation *> allocations;
  op.walk([&](plan::LaunchOp launch) {
    for (Value buffer : launch.getBuffers())
      if (auto allocation = buffer.getDefiningOp<plan::AllocOp>())
        allocations.insert(allocation);
  });
  return allocations;
}

void planMemory(plan::ProgramOp program) {
  DenseMap<Operation *, Operation *> lastUse;
  for (Operation &op : program.getOps())
    for (Operation *allocation : allocationsOf(op))
      lastUse[allocation] = &op;

  // The starts and ends of the live buffers, of fixed size and of a size for each row.
  std::array<std::map<uint64_t, uint64_t>, 2> live;
  for (Operation &op : program.getOps()) {
    auto allocations = llvm::map_to_vector(allocationsOf(op), llvm::CastTo<plan::AllocOp>);
    for (plan::AllocOp allocation : allocations) {
      if (allocation.getOffset())
        continue;
      // The rows come in multiples of the alignment, so that any offset for each row is aligned.
      uint64_t bytes =
          llvm::alignTo(allocation.getBytes(), allocation.getPerRow() ? 1 : abi::kAlignment);
      uint64_t offset = 0;
      for (auto [start, end] : live.at(allocation.getPerRow())) {
        if (offset + bytes <= start)
          break;
        offset = end;
      }
      allocation.setOffset(offset);
      live.at(allocation.getPerRow())[offset] = offset + bytes;
    }
    for (plan::AllocOp allocation : allocations)
      if (lastUse[allocation] == &op)
        live.at(allocation.getPerRow()).erase(allocation.getOffsetAttr().getInt());
  }
}

bool overlap(plan::AllocOp a, plan::AllocOp b) {
  uint64_t first = a.getOffsetAttr().getInt(), second = b.getOffsetAttr().getInt();
  return a.getPerRow() == b.getPerRow() && first < second + b.getBytes() &&
         second < first + a.getBytes();
}

/// Follows what the arena and the slab hold through the launches of a program.
class Checker {
public:
  LogicalResult check(plan::LaunchOp launch) {
    SmallVector<Value> reads, writes;
    for (OpOperand &operand : launch->getOpOperands()) {
      auto allocation = operand.get().getDefiningOp<plan::AllocOp>();
      if (allocation && !allocation.getOffset())
        return allocation.emitError("has no place in the arena");
      (launch.writesOperand(operand.getOperandNumber()) ? writes : reads).push_back(operand.get());
    }
    for (Value written : writes) {
      if (llvm::is_contained(reads, written) || llvm::count(writes, written) > 1)
        return refuse(launch, written, "races on a buffer that it writes");
      if (auto allocation = written.getDefiningOp<plan::AllocOp>()) {
        llvm::erase_if(intact, [&](plan::AllocOp other) { return overlap(allocation, other); });
        intact.push_back(allocation);
      } else if (written.getDefiningOp<plan::BindOp>().getSpace() == plan::Space::Slab) {
        scored = launch->getParentOp();
      }
    }
    // Checked after the writes, since the blocks of a launch run in any order.
    for (Value buffer : launch.getBuffers()) {
      auto allocation = buffer.getDefiningOp<plan::AllocOp>();
      if (allocation && !llvm::is_contained(intact, allocation))
        return refuse(launch, buffer, "uses a buffer that was overwritten or never written");
      if (!allocation && buffer.getDefiningOp<plan::BindOp>().getSpace() == plan::Space::Slab &&
          (!isa<plan::SlabOp>(launch->getParentOp()) || scored != launch->getParentOp()))
        return refuse(launch, buffer, "uses scores outside the slab that made them");
    }
    return success();
  }

private:
  static LogicalResult refuse(plan::LaunchOp launch, Value buffer, StringRef problem) {
    InFlightDiagnostic error = launch.emitOpError(problem);
    error.attachNote(buffer.getLoc()) << "the buffer";
    return error;
  }

  SmallVector<plan::AllocOp> intact;
  Operation *scored = nullptr;
};

struct PlanMemoryPass : impl::PlanMemoryPassBase<PlanMemoryPass> {
  void runOnOperation() override {
    llvm::for_each(getOperation().getOps<plan::ProgramOp>(), planMemory);
  }
};

struct CheckPlanPass : impl::CheckPlanPassBase<CheckPlanPass> {
  void runOnOperation() override {
    for (plan::ProgramOp program : getOperation().getOps<plan::ProgramOp>()) {
      Checker checker;
      if (program
              .walk([&](plan::LaunchOp launch) {
                return failed(checker.check(launch)) ? WalkResult::interrupt()
                                                     : WalkResult::advance();
              })
              .wasInterrupted())
        return signalPassFailure();
    }
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace tenon::backend
