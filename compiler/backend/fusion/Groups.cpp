#include "compiler/backend/fusion/Groups.h"

#include "compiler/backend/schedules/Contraction.h"
#include "compiler/backend/tiling/Relay.h"

#include <numeric>

namespace tenon::backend {

/// In a step of few rows, a block should take no longer than a launch does. That allows about this
/// many points of row work.
constexpr int64_t kQuickWork = 16L * 1024;
/// An epilogue on narrower pieces is cheaper as a prologue of what follows than shared by blocks.
constexpr int64_t kNarrowestShared = 64, kWidestRouter = 512;
/// The scratch that one segment of one row may need, as a share of what a block can have.
constexpr int64_t kScratchShare = 2;
/// Bounds the size of a kernel, and how deep the walks over its ops go.
constexpr size_t kMostOps = 128;

static bool isRowWork(Operation *op) {
  return isa<linalg::GenericOp, GatherOp, CommitOp, OutputOp>(op);
}

bool isWork(Operation *op) {
  return isRowWork(op) || isa<ContractOp, AttentionOp, PartialAttentionOp, IndexScoresOp, TopKOp,
                              ToTensorOp, FlushOp>(op);
}

/// The most segments that what `op` writes can be cut into, in whole bytes.
static int64_t ownSegments(Operation *op, int64_t runs = 1) {
  int64_t segments = 0;
  for (Value rows :
       isa<CommitOp, OutputOp>(op) ? ValueRange(op->getOperands()) : ValueRange(op->getResults()))
    if (isActivation(rows.getType()))
      segments =
          std::gcd(segments, std::max<int64_t>(std::min(widthOf(rows), rowBytes(rows)) / runs, 1));
  return segments;
}

static int64_t countUses(Value value) {
  int64_t uses = 0;
  for (Operation *user : value.getUsers())
    uses += isView(user) ? countUses(user->getResult(0)) : 1;
  return uses;
}

/// Adds what `op` costs to the totals of `group`.
static void account(Group &group, Operation *op) {
  group.ops.push_back(op);
  if (!isRowWork(op))
    return;
  group.work += costOf(op);
  if (isa<linalg::GenericOp, GatherOp>(op) &&
      (needsScratch(op->getResult(0)) || countUses(op->getResult(0)) > 1))
    group.scratch += rowBytes(op->getResult(0));
}

Grouping::Grouping(func::FuncOp function, const Target &target, SegmentAnalysis &analysis)
    : target(target), analysis(analysis), maxRows(maxRowsOf(function)) {
  for (Operation &op : function.getOps())
    if (isWork(&op))
      place(&op);
}

SmallVector<Grouping::Edge> Grouping::edgesOf(Operation *op) const {
  SmallVector<Edge> edges;
  std::function<void(OpOperand &, Value, bool)> follow = [&](OpOperand &operand, Value value,
                                                             bool direct) {
    Operation *source = value.getDefiningOp();
    direct = direct && isActivation(value.getType());
    if (Group *from = groupOf(source))
      edges.push_back({&operand, from, direct});
    else if (isView(source))
      for (Value behind : inputsOf(source))
        follow(operand, behind, direct);
  };
  for (OpOperand &operand : op->getOpOperands())
    follow(operand, operand.get(), true);
  return edges;
}

static bool canShareBlocks(ContractOp first, ContractOp second) {
  auto a = first.getWeight().getDefiningOp<WeightOp>();
  auto b = second.getWeight().getDefiningOp<WeightOp>();
  return first.getInput() == second.getInput() && first.getRoutes() == second.getRoutes() &&
         first.getType() == second.getType() && a.getType() == b.getType() &&
         runsOf(first) == runsOf(second) && a.getFormatAttr() == b.getFormatAttr() &&
         a.getStoredAttr() == b.getStoredAttr();
}

/// Whether a little row work turns `value` into the routes of a contraction.
static bool decidesRoutes(Value value) {
  constexpr size_t kMostValues = 48;
  SetVector<Value> reached;
  reached.insert(value);
  for (size_t i = 0; i < std::min(reached.size(), kMostValues); ++i) {
    for (Operation *user : reached[i].getUsers()) {
      if (auto routed = dyn_cast<ContractOp>(user); routed && routed.getRoutes() == reached[i])
        return true;
      if (isView(user) || isa<linalg::GenericOp>(user))
        reached.insert(user->getResult(0));
    }
  }
  return false;
}

bool Grouping::fits(const Group &joined, ArrayRef<Group *> parts) const {
  if (joined.ops.size() > kMostOps ||
      joined.scratch / joined.segments >
          target.scratchBytes / kScratchShare / (joined.kind == Group::Rows ? 1 : 4))
    return false;
  if (joined.kind == Group::Rows) {
    bool coarser =
        llvm::any_of(parts, [&](Group *part) { return part->segments > joined.segments; });
    return !(maxRows != 0 && target.gpu && coarser && joined.work / joined.segments > kQuickWork);
  }
  ArrayRef<ContractOp> members = joined.contractions;
  if (members.size() > 2 || !canShareBlocks(members.front(), members.back()))
    return false;
  ContractOp first = members.front();
  int64_t width = widthOf(first) / partsOf(first),
          piece = widthOf(first) / runsOf(first) / joined.segments;
  int64_t widest = kWidestTile / std::ssize(members);
  // Routes hold back the weights that they pick, so their epilogue gets a whole row if it needs to.
  if (maxRows == 1 && suitsTensorCores(target, first) && partsOf(first) == 1 &&
      width <= kWidestRouter && width % kNarrowestTile == 0 && decidesRoutes(first))
    return true;
  if (width % piece != 0 || (widest % piece != 0 && width > widest))
    return false;
  int64_t columns = widest % piece == 0 ? piece : width;
  if (maxRows == 0 || !target.gpu || !isTooWide(members, columns, target.cores))
    return true;
  // Several blocks can share the columns of one piece, such as a head.
  return suitsTensorCores(target, first) && partsOf(first) == 1 && !first.getRoutes() &&
         columns >= kNarrowestShared && columns < width && width / columns <= kArrivalCounters;
}

bool Grouping::tryJoin(Operation *op, ArrayRef<Edge> edges) {
  SetVector<Group *> parts;
  for (const Edge &edge : edges) {
    if (!edge.direct || edge.from->kind == Group::Closed ||
        edge.from->kind != edges.front().from->kind || edge.from->reach != op->getAttr(kReachAttr))
      return false;
    parts.insert(edge.from);
  }
  Group joined = *parts.front();
  for (Group *part : llvm::drop_begin(parts)) {
    joined.segments = std::gcd(joined.segments, part->segments);
    joined.work += part->work;
    joined.scratch += part->scratch;
    llvm::append_range(joined.ops, part->ops);
    llvm::append_range(joined.contractions, part->contractions);
  }

  // Try each axis of the result as the one that the segments cut.
  auto segmentsWith = [&](function_ref<int64_t(const Edge &)> runs) {
    int64_t segments = joined.segments;
    for (const Edge &edge : edges)
      if (segments > 1)
        segments = std::gcd(segments, analysis.segmentsOf(*edge.operand, runs(edge)));
    return segments;
  };
  int64_t best = 0, bestRuns = 1;
  if (isa<CommitOp, OutputOp>(op)) {
    best = std::gcd(ownSegments(op),
                    segmentsWith([](const Edge &edge) { return runsOf(edge.operand->get()); }));
  } else {
    ArrayRef<int64_t> shape = cast<ShapedType>(op->getResult(0).getType()).getShape();
    for (int64_t axis = 1, runs = 1; best < joined.segments; runs *= shape[axis++]) {
      if (int64_t found =
              std::gcd(ownSegments(op, runs), segmentsWith([&](const Edge &) { return runs; }));
          found > best)
        std::tie(best, bestRuns) = {found, runs};
      if (axis + 1 >= std::ssize(shape))
        break;
    }
  }
  joined.segments = best;
  account(joined, op);
  if (!fits(joined, parts.getArrayRef()))
    return false;

  if (bestRuns > 1)
    op->setAttr(kRunsAttr, mlir::Builder(op).getI64IntegerAttr(bestRuns));
  for (Group *part : parts)
    part->ops.clear();
  for (Operation *member : joined.ops)
    owners[member] = parts.front();
  *parts.front() = std::move(joined);
  return true;
}

/// With one row, a block can have the same columns of all picks, so an epilogue may combine them.
bool Grouping::tryJoinAcrossParts(Operation *op, ArrayRef<Edge> edges) {
  constexpr int64_t kMostInputBytes = 48L * 1024;
  Group &group = *edges.front().from;
  auto contraction = dyn_cast<ContractOp>(group.ops.back());
  if (maxRows != 1 || group.ops.size() != 1 || !contraction || !contraction.getRoutes() ||
      !suitsTensorCores(target, contraction) ||
      rowBytes(contraction.getInput()) > kMostInputBytes ||
      llvm::any_of(edges, [&](const Edge &edge) { return edge.from != &group; }))
    return false;
  int64_t parts = partsOf(contraction), before = group.segments;
  contraction->setAttr(kRunsAttr, mlir::Builder(op).getI64IntegerAttr(parts));
  group.segments = ownSegments(contraction, parts);
  if (tryJoin(op, edges))
    return true;
  contraction->removeAttr(kRunsAttr);
  group.segments = before;
  return false;
}

/// What is added to combined picks may be made at the same level. The picks then wait for it, as
/// long as nothing reads them yet, since the levels of their readers would be out of date.
bool Grouping::tryJoinLater(Operation *op, ArrayRef<Edge> edges) {
  const Edge *picks = llvm::find_if(edges, [](const Edge &edge) {
    return !edge.from->contractions.empty() && runsOf(edge.from->contractions.front()) > 1;
  });
  if (picks == edges.end())
    return false;
  Group *group = picks->from;
  for (const Group &other : groups)
    if (&other != group && other.level > group->level)
      for (Operation *reader : other.ops)
        if (llvm::any_of(edgesOf(reader), [&](const Edge &edge) { return edge.from == group; }))
          return false;
  auto own = llvm::filter_to_vector(edges, [&](const Edge &edge) { return edge.from == group; });
  if (own.size() == edges.size() || !tryJoin(op, own))
    return false;
  ++group->level;
  return true;
}

void Grouping::place(Operation *op) {
  SmallVector<Edge> edges = edgesOf(op);
  int64_t latest = -1;
  for (const Edge &edge : edges)
    latest = std::max(latest, edge.from->level);
  llvm::erase_if(edges, [&](const Edge &edge) { return edge.from->level < latest; });

  // Scores never leave the group that makes them.
  if (auto scores = op->getOperand(0).getDefiningOp<IndexScoresOp>())
    return account(*(owners[op] = groupOf(scores)), op);
  if (isRowWork(op) && !edges.empty() &&
      (tryJoin(op, edges) || tryJoinAcrossParts(op, edges) || tryJoinLater(op, edges)))
    return;

  Group &group = groups.emplace_back(Group{.level = latest + 1, .reach = op->getAttr(kReachAttr)});
  if (auto contraction = dyn_cast<ContractOp>(op))
    group.contractions.push_back(contraction);
  group.kind = isRowWork(op)         ? Group::Rows
               : isa<ContractOp>(op) ? Group::Contraction
                                     : Group::Closed;
  if (group.kind != Group::Closed)
    group.segments = ownSegments(op);
  account(group, op);
  owners[op] = &group;
}

SmallVector<Group *> Grouping::inOrder() {
  SetVector<Group *> order;
  std::function<void(Group *)> visit;
  std::function<void(Value, Operation *)> visitReaders = [&](Value view, Operation *flush) {
    for (Operation *user : view.getUsers()) {
      if (isView(user))
        visitReaders(user->getResult(0), flush);
      else if (user != flush)
        visit(groupOf(user));
    }
  };
  visit = [&](Group *group) {
    if (order.contains(group))
      return;
    llvm::sort(group->ops, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
    for (Operation *op : group->ops) {
      for (const Edge &edge : edgesOf(op))
        if (edge.from != group)
          visit(edge.from);
      if (auto flush = dyn_cast<FlushOp>(op))
        visitReaders(flush.getView(), flush);
    }
    order.insert(group);
  };
  for (Group &group : groups)
    if (!group.ops.empty())
      visit(&group);
  return order.takeVector();
}

} // namespace tenon::backend
