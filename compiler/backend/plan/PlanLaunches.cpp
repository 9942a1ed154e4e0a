#include "compiler/backend/Passes.h"
#include "compiler/backend/tiling/Builder.h"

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

class Packer {
public:
  Packer(ModuleOp module, const Target &target) : target(target), symbols(module) {}

  void pack(plan::ProgramOp program);

private:
  using Pack = SmallVector<Operation *>;

  func::FuncOp taskOf(Operation *launch) {
    return symbols.lookup<func::FuncOp>(cast<plan::LaunchOp>(launch).getCalleeAttr().getAttr());
  }
  bool accepts(const Pack &pack, Operation *op, bool urgent);
  func::FuncOp kernelFor(const Pack &pack);
  void emit(Pack pack, Block *body);

  const Target &target;
  SymbolTable symbols;
  std::map<SmallVector<Operation *>, func::FuncOp> kernels;
};

bool Packer::accepts(const Pack &pack, Operation *op, bool urgent) {
  if (!isa<plan::LaunchOp>(op) || !isa<plan::LaunchOp>(pack.front()))
    return false;
  size_t buffers = op->getNumOperands();
  uint64_t bytes = 0, nanoseconds = 0;
  for (auto member : llvm::map_range(pack, llvm::CastTo<plan::LaunchOp>)) {
    buffers += member.getNumOperands();
    bytes += member.getWeightBytes();
    nanoseconds = std::max(nanoseconds, member.getNanoseconds());
  }
  // What can wait does so, until there is a launch that is long enough to hide it.
  nanoseconds = std::max(nanoseconds, bytes / target.bytesPerNanosecond);
  bool hidden = cast<plan::LaunchOp>(op).getNanoseconds() <= nanoseconds + kNegligibleNanoseconds;
  return buffers <= kMostBuffers && (urgent || hidden || !target.gpu) &&
         llvm::all_of(std::array{tile::kThreadsAttr, tile::kResidentAttr}, [&](StringRef name) {
           return taskOf(op)->getAttr(name) == taskOf(pack.front())->getAttr(name);
         });
}

/// A kernel that gives each task of `pack` the next range of its blocks.
func::FuncOp Packer::kernelFor(const Pack &pack) {
  auto tasks = llvm::map_to_vector(pack, [&](Operation *op) -> Operation * { return taskOf(op); });
  func::FuncOp &kernel = kernels[tasks];
  if (kernel)
    return kernel;
  func::FuncOp heaviest = taskOf(pack.back());
  kernel = heaviest.cloneWithoutRegions();
  kernel.setName((heaviest.getName() + "_and_" + Twine(pack.size() - 1) + "_more").str());
  SmallVector<Type> parameters(heaviest.getArgumentTypes().take_front(tile::kFirstBuffer));
  SetVector<Attribute> members;
  int64_t scratch = 0;
  for (Operation *launch : pack) {
    parameters.append(launch->getNumOperands(), parameters[tile::kScratch]);
    members.insert_range(taskOf(launch)->getAttrOfType<ArrayAttr>(tile::kFusedAttr));
    scratch = std::max(scratch, tile::integerOf(taskOf(launch), tile::kScratchAttr));
  }
  kernel.setType(FunctionType::get(kernel.getContext(), parameters, {}));
  symbols.insert(kernel);

  Builder b(target, kernel.addEntryBlock(), kernel.getLoc());
  kernel->setAttr(tile::kFusedAttr, b.ops.getArrayAttr(members.getArrayRef()));
  kernel->setAttr(tile::kScratchAttr, b.ops.getI64IntegerAttr(scratch));
  Val rows =
      Val(b, kernel.getArgument(tile::kRowEnd)) - Val(b, kernel.getArgument(tile::kRowBegin));
  std::function<void(ArrayRef<Operation *>, Val, ValueRange)> dispatch =
      [&](ArrayRef<Operation *> rest, Val block, ValueRange buffers) {
        auto launch = cast<plan::LaunchOp>(rest.front());
        auto call = [&] {
          SmallVector<Value> arguments(kernel.getArguments().take_front(tile::kFirstBuffer));
          arguments[tile::kBlock] = block;
          llvm::append_range(arguments, buffers.take_front(launch.getNumOperands()));
          func::CallOp::create(b.ops, b.loc, taskOf(launch), arguments);
        };
        if (rest.size() == 1)
          return call();
        auto grid = cast<plan::GridAttr>(launch.getGrid()[0]);
        Val blocks =
            (ceilDiv(rows * grid.getScale(), grid.getTile()) + grid.getExtra()) * grid.getBlocks();
        b.when(block < blocks, call, [&] {
          dispatch(rest.drop_front(), block - blocks, buffers.drop_front(launch.getNumOperands()));
        });
      };
  dispatch(pack, {b, kernel.getArgument(tile::kBlock)},
           kernel.getArguments().drop_front(tile::kFirstBuffer));
  b.make<func::ReturnOp>();
  return kernel;
}

void Packer::emit(Pack pack, Block *body) {
  if (pack.size() == 1)
    return pack.front()->moveBefore(body, body->end());
  // Light tasks are bound by latency, so their blocks start first.
  auto order = [](Operation *op) {
    auto launch = cast<plan::LaunchOp>(op);
    return std::pair(launch.getWeightBytes(), launch.getCallee());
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
  plan::LaunchOp::create(builder, pack.front()->getLoc(), kernelFor(pack).getName(), buffers,
                         writes, builder.getArrayAttr(grid), IntegerAttr(), false, weightBytes);
  for (Operation *op : pack)
    op->erase();
}

/// Each stage runs what cannot wait, and with it whatever is ready and can share a launch.
void Packer::pack(plan::ProgramOp program) {
  std::vector<Node> nodes = findDependencies(program);
  std::vector<Node *> waiting;
  llvm::append_range(waiting, llvm::make_pointer_range(nodes));
  for (int64_t stage = 0; !waiting.empty(); ++stage) {
    SmallVector<Pack> packs;
    for (bool urgent : {true, false}) {
      for (Node *node : waiting) {
        if ((node->deadline == stage) != urgent ||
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
            bool isFirst = true;
            program.walk([&](plan::LaunchOp launch) {
              launch.setOverlaps(target.gpu && !std::exchange(isFirst, false));
            });
          }
        })))
      signalPassFailure();
  }
};

} // namespace
} // namespace tenon::backend
