#pragma once

#include "compiler/backend/Passes.h"
#include "compiler/backend/fusion/Segments.h"

#include <deque>

namespace tenon::backend {

/// Ops that will be one kernel.
struct Group {
  enum Kind : uint8_t {
    Rows,        ///< No anchor.
    Contraction, ///< One or two contractions and their epilogue.
    Closed,      ///< Another anchor, to which nothing can be attached.
  };

  Kind kind = Rows;
  /// The longest chain of groups before it.
  int64_t level = 0;
  int64_t segments = 1;
  /// For one row: the points that its ops visit, and the bytes that they keep in scratch.
  int64_t work = 0, scratch = 0;
  Attribute reach;
  SmallVector<Operation *> ops;
  SmallVector<ContractOp, 2> contractions;
};

/// Decides which ops of a function go together. Views belong to no group: each has its own copies.
class Grouping {
public:
  Grouping(func::FuncOp function, const Target &target, SegmentAnalysis &analysis);

  /// Each group comes after those that it reads, and otherwise as late as the model has it.
  SmallVector<Group *> inOrder();
  Group *groupOf(Operation *op) const { return owners.lookup(op); }

private:
  /// A group that an operand comes from, and whether it comes as a tensor, maybe reshaped or cut.
  struct Edge {
    OpOperand *operand;
    Group *from;
    bool direct;
  };

  SmallVector<Edge> edgesOf(Operation *op) const;
  void place(Operation *op);
  bool tryJoin(Operation *op, ArrayRef<Edge> edges);
  bool tryJoinAcrossParts(Operation *op, ArrayRef<Edge> edges);
  bool tryJoinLater(Operation *op, ArrayRef<Edge> edges);
  bool fits(const Group &joined, ArrayRef<Group *> parts) const;

  const Target &target;
  SegmentAnalysis &analysis;
  int64_t maxRows;
  std::deque<Group> groups;
  DenseMap<Operation *, Group *> owners;
};

/// Whether `op` does work when the model runs, unlike a view, a weight or an `outs`.
bool isWork(Operation *op);

} // namespace tenon::backend
