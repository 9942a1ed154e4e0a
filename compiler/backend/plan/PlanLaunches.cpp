#include "compiler/backend/Passes.h"
#include "compiler/backend/plan/SharedKernel.h"
#include "compiler/backend/tiling/Relay.h"

#include <map>

namespace tenon::backend {
#define GEN_PASS_DEF_PLANLAUNCHESPASS
#include "compiler/backend/Passes.h.inc"

namespace {

/// A kernel's arguments must fit in the 4 KB that every driver allows.
constexpr size_t kMostBuffers = 256;
constexpr uint64_t kNegligibleNanoseconds = 1000;

/// A launch, or a slab of them.
struct Node {
  Operation *op;
  SmallVector<size_t> after;
  /// The last stage that it can run in without making the step longer.
  int64_t deadline = 0;
  int64_t stage = -1;
};

/// Orders each op after the last writer of what it touches, and after the readers of what it
/// writes.
std::vector<Node> findDependencies(plan::ProgramOp program) {
  struct History {
    std::optional<size_t> writer;
    SmallVector<size_t> readers;
  };
  std::vector<Node> nodes;
  DenseMap<Value, History> histories;
  for (Operation &op : program.getOps()) {
    if (!isa<plan::LaunchOp, plan::SlabOp>(op))
      continue;
    size_t number = nodes.size();
    Node &node = nodes.emplace_back(Node{&op});
    op.walk([&](plan::LaunchOp launch) {
      for (OpOperand &operand : launch->getOpOperands()) {
        History &history = histories[operand.get()];
        if (history.writer)
          node.after.push_back(*history.writer);
        if (launch.writesOperand(operand.getOperandNumber())) {
          llvm::append_range(node.after, history.readers);
          history = {number};
        } else {
          history.readers.push_back(number);
        }
      }
    });
    llvm::erase(node.after, number);
  }

  int64_t last = 0;
  for (Node &node : nodes) {
    for (size_t earlier : node.after)
      node.deadline = std::max(node.deadline, nodes[earlier].deadline + 1);
    last = std::max(last, node.deadline);
  }
  for (Node &node : nodes)
    node.deadline = last;
  for (const Node &node : llvm::reverse(nodes))
    for (size_t earlier : node.after)
      nodes[earlier].deadline = std::min(nodes[earlier].deadline, node.deadline - 1);
  return nodes;
}

/// The order in which what is ready joins a stage. Weights come early, since they hide the rest.
enum class Turn : uint8_t { Urgent, Weights, Rest };

Turn turnOf(const Node &node, int64_t stage) {
  auto launch = dyn_cast<plan::LaunchOp>(node.op);
  return node.deadline == stage                  ? Turn::Urgent
         : launch && launch.getWeightBytes() > 0 ? Turn::Weights
                                                 : Turn::Rest;
}

class Packer {
public:
  Packer(ModuleOp module, const Target &target) : target(target), symbols(module) {}

  void pack(plan::ProgramOp program);
  void markOverlaps(plan::ProgramOp program);
  void wedge(ModuleOp module);

private:
  using Pack = SmallVector<Operation *>;

  func::FuncOp taskOf(Operation *launch) {
    return symbols.lookup<func::FuncOp>(cast<plan::LaunchOp>(launch).getCalleeAttr().getAttr());
  }
  bool relays(Operation *op) {
    return isa<plan::LaunchOp>(op) && taskOf(op)->hasAttr(tile::kRelaysAttr);
  }
  int64_t blocksOf(plan::LaunchOp launch) const {
    auto grid = cast<plan::GridAttr>(launch.getGrid()[0]);
    return (ceilDiv(maxRows * grid.getScale(), grid.getTile()) + grid.getExtra()) *
           grid.getBlocks();
  }
  bool accepts(const Pack &pack, Operation *op, bool urgent);
  func::FuncOp kernelFor(const Pack &pack);
  void emit(Pack pack, Block *body);

  const Target &target;
  SymbolTable symbols;
  std::map<SmallVector<const void *>, func::FuncOp> kernels;
  int64_t maxRows = 0;
};

bool Packer::accepts(const Pack &pack, Operation *op, bool urgent) {
  if (!isa<plan::LaunchOp>(op) || !isa<plan::LaunchOp>(pack.front()))
    return false;
  size_t buffers = op->getNumOperands();
  uint64_t bytes = 0, nanoseconds = 0;
  int64_t blocks = blocksOf(cast<plan::LaunchOp>(op));
  for (auto member : llvm::map_range(pack, llvm::CastTo<plan::LaunchOp>)) {
    buffers += member.getNumOperands();
    blocks += blocksOf(member);
    bytes += member.getWeightBytes();
    nanoseconds = std::max(nanoseconds, member.getNanoseconds());
  }
  // What can wait does so, until there is a launch that is long enough to hide it.
  nanoseconds = std::max(nanoseconds, bytes / target.bytesPerNanosecond);
  bool hidden = cast<plan::LaunchOp>(op).getNanoseconds() <= nanoseconds + kNegligibleNanoseconds;
  if (buffers > kMostBuffers || relays(op) != relays(pack.front()))
    return false;
  // In a relay it also needs multiprocessors of its own.
  if (relays(op))
    return urgent || (hidden && blocks <= target.cores);
  return (urgent || hidden || !target.gpu) &&
         llvm::all_of(std::array{tile::kThreadsAttr, tile::kResidentAttr}, [&](StringRef name) {
           return taskOf(op)->getAttr(name) == taskOf(pack.front())->getAttr(name);
         });
}

func::FuncOp Packer::kernelFor(const Pack &pack) {
  SmallVector<Member> members;
  SmallVector<const void *> key;
  for (auto launch : llvm::map_range(pack, llvm::CastTo<plan::LaunchOp>)) {
    members.push_back({taskOf(launch), cast<plan::GridAttr>(launch.getGrid()[0])});
    llvm::append_values(key, taskOf(launch).getOperation(), launch.getGrid().getAsOpaquePointer());
  }
  func::FuncOp &kernel = kernels[key];
  if (!kernel)
    kernel = shareKernel(target, symbols, members, relays(pack.front()));
  return kernel;
}

void Packer::emit(Pack pack, Block *body) {
  if (pack.size() == 1 && !relays(pack.front()))
    return pack.front()->moveBefore(body, body->end());
  // Light tasks are bound by latency, so their blocks start first.
  auto order = [&](Operation *op) {
    auto launch = cast<plan::LaunchOp>(op);
    return std::tuple(launch.getWeightBytes(), blocksOf(launch), launch.getCallee());
  };
  llvm::sort(pack, [&](Operation *a, Operation *b) {
    return order(a) != order(b) ? order(a) < order(b) : a->isBeforeInBlock(b);
  });
  SmallVector<Value> buffers;
  SmallVector<int64_t> writes;
  SmallVector<Attribute> grid;
  uint64_t weightBytes = 0;
  for (auto launch : llvm::map_range(pack, llvm::CastTo<plan::LaunchOp>)) {
    for (int64_t index : launch.getWrites())
      writes.push_back(std::ssize(buffers) + index);
    llvm::append_range(buffers, launch.getBuffers());
    llvm::append_range(grid, launch.getGrid());
    weightBytes += launch.getWeightBytes();
  }
  auto builder = OpBuilder::atBlockEnd(body);
  if (relays(pack.front()))
    grid = {builder.getAttr<plan::GridAttr>(target.cores, 0, 1, 1)};
  plan::LaunchOp::create(builder, pack.front()->getLoc(), kernelFor(pack).getName(), buffers,
                         writes, builder.getArrayAttr(grid), IntegerAttr(), false, weightBytes);
  for (Operation *op : pack)
    op->erase();
}

/// Each stage runs what cannot wait, and with it whatever is ready and can share a launch.
void Packer::pack(plan::ProgramOp program) {
  maxRows = program.getMaxRowsAttr().getInt();
  std::vector<Node> nodes = findDependencies(program);
  std::vector<Node *> waiting;
  llvm::append_range(waiting, llvm::make_pointer_range(nodes));
  for (int64_t stage = 0; !waiting.empty(); ++stage) {
    SmallVector<Pack> packs;
    for (Turn turn : {Turn::Urgent, Turn::Weights, Turn::Rest}) {
      bool urgent = turn == Turn::Urgent;
      for (Node *node : waiting) {
        if (turnOf(*node, stage) != turn ||
            std::any_of(node->after.rbegin(), node->after.rend(), [&](size_t earlier) {
              return nodes[earlier].stage < 0 || nodes[earlier].stage == stage;
            }))
          continue;
        Pack *pack =
            llvm::find_if(packs, [&](const Pack &open) { return accepts(open, node->op, urgent); });
        if (pack == packs.end() && !urgent)
          continue;
        (pack == packs.end() ? packs.emplace_back() : *pack).push_back(node->op);
        node->stage = stage;
      }
    }
    std::erase_if(waiting, [](const Node *node) { return node->stage >= 0; });
    for (const Pack &pack : packs)
      emit(pack, program.getBody());
  }
}

/// A relay starts on an empty chip, so that its blocks land one to a multiprocessor.
void Packer::markOverlaps(plan::ProgramOp program) {
  Operation *before = nullptr;
  program.walk([&](plan::LaunchOp launch) {
    launch.setOverlaps(target.gpu && before && (relays(before) || !relays(launch)));
    before = launch;
  });
}

/// Gives `kWedgeBytes` to the heaviest kernels of relays, but never to two that follow each other.
void Packer::wedge(ModuleOp module) {
  llvm::MapVector<Operation *, uint64_t> bytes;
  DenseMap<Operation *, DenseSet<Operation *>> neighbours;
  module.walk([&](plan::LaunchOp launch) {
    if (!relays(launch))
      return;
    bytes[taskOf(launch)] += launch.getWeightBytes();
    if (launch.getOverlaps()) {
      neighbours[taskOf(launch)].insert(taskOf(launch->getPrevNode()));
      neighbours[taskOf(launch->getPrevNode())].insert(taskOf(launch));
    }
  });
  std::multimap<uint64_t, Operation *, std::greater<>> heaviestFirst;
  for (auto [kernel, total] : bytes)
    heaviestFirst.emplace(total, kernel);
  DenseSet<Operation *> barred;
  for (Operation *kernel : llvm::make_second_range(heaviestFirst)) {
    if (barred.contains(kernel) || neighbours[kernel].contains(kernel))
      continue;
    kernel->setAttr(tile::kScratchAttr, mlir::Builder(kernel).getI64IntegerAttr(
                                            relayScratch(target) + 2 * kWedgeBytes));
    barred.insert_range(neighbours[kernel]);
  }
}

struct PlanLaunchesPass : impl::PlanLaunchesPassBase<PlanLaunchesPass> {
  using Base::Base;
  void runOnOperation() override {
    if (failed(withTarget(getOperation(), targetName, [&](const Target &target) {
          Packer packer(getOperation(), target);
          for (plan::ProgramOp program :
               llvm::to_vector(getOperation().getOps<plan::ProgramOp>())) {
            // In a long step every launch fills the chip, and the model's order needs least memory.
            if (program.getMaxRows() != 0)
              packer.pack(program);
            packer.markOverlaps(program);
          }
          packer.wedge(getOperation());
        })))
      signalPassFailure();
  }
};

} // namespace
} // namespace tenon::backend
