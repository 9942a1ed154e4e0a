#pragma once

#include "compiler/backend/tiling/Task.h"

namespace tenon::backend {

/// One segment of one row.
struct Slot {
  Val row;
  Index segment;
  /// If not, the slot repeats another, and nothing is stored for it.
  Val valid;
  /// Its place among the slots of the block, and among those that are in scratch now.
  Val number, resident;
};

/// Carries out the ops around an anchor: a prologue, an epilogue, or a kernel without an anchor.
///
/// An op with one use is computed in registers where it is used. Reductions and shared values go
/// through scratch, in phases with a barrier between them.
class RowProgram {
public:
  /// Takes adjacent lanes of a value, from `column` on.
  using Sink = std::function<void(const Slot &, const Index &column, Val lanes)>;
  /// Gives lanes of an anchor's result, by their columns within the slot's segment.
  using Source = std::function<Val(const Slot &, ArrayRef<Index> columns)>;

  /// For aligning each staged value, and for the team's own tables.
  static constexpr int64_t kMarginBytes = 1024;

  RowProgram(Task &task, FusedOp fused) : task(task), fused(fused) {}

  void provide(Value value, Source source) { sources[value] = std::move(source); }
  void demand(Value value, Sink sink);
  /// Demands all that the fused op leaves behind: its results, commits and outputs.
  void demandEffects();

  int64_t barriers();
  /// The scratch that one slot needs.
  int64_t slotBytes(int64_t segments);

  /// Runs `count` slots, at most `maxSlots`. `locate` fills in a slot given its number.
  void run(int64_t segments, int64_t maxSlots, Operand count, function_ref<void(Slot &)> locate);

private:
  struct Phase {
    SmallVector<Sink, 1> sinks;
    bool staged = false;
    /// The barriers before it.
    int64_t depth = 0;
    Val scratch;
  };
  /// The slots that are in scratch together.
  struct Batch {
    int64_t most;
    Val count;
    function_ref<Slot(Val)> slot;
  };

  void plan();
  int64_t depthOf(Value value);
  bool isInside(Value value);

  void runElementwise(Value value, const Phase &phase, const Batch &batch);
  void runReduction(Value value, const Phase &phase, const Batch &batch);
  void deliver(Value value, const Phase &phase, const Slot &slot, const Index &local, Val lanes,
               Val wanted);

  Index toColumn(Value value, const Slot &slot, const Index &local);
  Val stagedRow(Value value, const Slot &slot);

  Val evaluate(Value value, const Slot &slot, ArrayRef<Index> columns);
  Val produce(Value value, const Slot &slot, ArrayRef<Index> columns);
  Val produceGeneric(linalg::GenericOp op, const Slot &slot, ArrayRef<Index> columns);
  Val evaluateBody(linalg::GenericOp op, const Slot &slot, ArrayRef<Index> columns,
                   ArrayRef<Index> steps, Val running);
  Val startOf(linalg::GenericOp op, int64_t lanes);

  Task &task;
  FusedOp fused;
  int64_t segments = 1;
  bool planned = false;
  llvm::MapVector<Value, Phase> phases;
  DenseMap<Value, Source> sources;
  DenseMap<Value, int64_t> depths;
};

} // namespace tenon::backend
