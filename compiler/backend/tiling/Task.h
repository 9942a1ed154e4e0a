#pragma once

#include "compiler/backend/Rows.h"
#include "compiler/backend/tiling/Numbers.h"
#include "compiler/backend/tiling/Team.h"
#include "compiler/backend/tiling/Tuning.h"
#include "dialects/plan/Plan.h"
#include "runtime/artifact/Abi.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <deque>

namespace tenon::backend {

/// A buffer that a task takes, named by the part of the model that it holds.
struct BufferUse {
  enum Kind : uint8_t {
    Tensor,    ///< An activation, selection or constant.
    Plane,     ///< Plane `number` of a weight, as the checkpoint has it.
    Packed,    ///< A weight in the `WeightOrder` `number`.
    Cache,     ///< Plane `number` of the cache of a view.
    Staged,    ///< The same, for the rows that wait to be flushed.
    Output,    ///< Of a `tenon.output`: its rows if `number` is 0, else its samples.
    Temporary, ///< Shared by the tasks of one fused op: `Tiling::temporaries[number]`.
    Rows,
    Sampling,
    Pages,
    Slab,
    Signals, ///< Of those in Abi.h: the first plane if `number` is 0, and else any other.
    Notes,
  };

  Kind kind;
  llvm::PointerUnion<Value, Operation *> subject;
  int64_t number = 0;
  bool written = false;
};

struct Tiling;

/// One function of tile IR while it is being written, with what a launch of it needs.
class Task : public Builder {
public:
  Task(Tiling &tiling, const Twine &name, int64_t threads);

  /// Ends the function and tidies it.
  void finish();

  Val rowBegin() { return argument(tile::kRowBegin); }
  Val rowEnd() { return argument(tile::kRowEnd); }
  Val span() { return argument(tile::kSpan); }
  Val block() { return argument(tile::kBlock); }

  /// The address of a buffer, which becomes an argument on first use.
  Val buffer(BufferUse use);
  /// The address of one row of an activation or selection, or of a reshape of one.
  Val rowOf(Value tensor, Val row, bool written = false);
  /// A field of `abi::Row`.
  Val fact(Val row, int32_t abi::Row::*field);

  /// Takes scratch. Setting `scratchTop` back gives it up.
  Val allocate(int64_t bytes, int64_t alignment = 16);

  /// Waits for the launch before. Until then, a task may rely only on what no launch of the step
  /// writes, or on what an earlier task that `startsLate` has waited for.
  ///
  /// The next launch may start right after this, unless the task will say when.
  void awaitInputs(bool startNext = true);
  /// Starts fetching a small weight before that point.
  void warm(Val address, int64_t bytes);

  void setGrid(int64_t blocks, int64_t rowsPerTile = 1, int64_t scale = 1, int64_t extra = 0);

  Tiling &tiling;
  func::FuncOp function;
  Team team;
  SmallVector<BufferUse> buffers;
  plan::GridAttr grid;
  int64_t residentBlocks = 1;
  /// Of a block. Those past the team take no part in its barriers.
  int64_t blockThreads;
  /// What a row program may fill.
  int64_t scratchRoom;
  /// See Relay.h.
  bool relays = false, startsLate = false;
  /// While a rehearsal is being written: whether this is the real run.
  Val real;
  /// For a step of one row: the weights that it streams, and about how long it takes besides.
  int64_t weightBytes = 0, nanoseconds = 0;
  int64_t scratchTop = 0;
  /// The highest that `scratchTop` has been.
  int64_t scratchBytes = 0;

private:
  Task(Tiling &tiling, func::FuncOp function, int64_t threads);
  Val argument(unsigned number) { return {*this, entry->getArgument(number)}; }

  Operation *await = nullptr;
  DenseSet<Value> warmed;
};

/// The tasks that carry out one fused op, in order.
struct Tiling {
  struct Temporary {
    int64_t bytes;
    bool perRow;
  };
  /// As in `plan.slab`.
  struct Slab {
    int64_t ratio, maxEntries, entryBytes;
  };

  Task &add(const Twine &name, int64_t threads) { return tasks.emplace_back(*this, name, threads); }
  Task &add(const Twine &name) { return add(name, target.threads); }
  BufferUse temporary(int64_t bytes, bool perRow);
  bool fewRows() const { return maxRows != 0; }
  /// A choice that changes no bit in steps of few rows. The first candidate is the cost model's.
  int64_t choose(StringRef name, ArrayRef<int64_t> candidates) const {
    return choices.choose(name, candidates);
  }

  const Target &target;
  SymbolTable &symbols;
  /// Of the step, or 0 if there is no limit.
  int64_t maxRows = 0;
  std::deque<Task> tasks;
  SmallVector<Temporary> temporaries;
  std::optional<Slab> slab;
  mutable Choices choices;
};

inline BufferUse writing(BufferUse use) {
  use.written = true;
  return use;
}

} // namespace tenon::backend
