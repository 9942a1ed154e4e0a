#include "compiler/backend/plan/SharedKernel.h"

#include "compiler/backend/tiling/Relay.h"

namespace tenon::backend {
namespace {

/// Tasks use the lower ones.
constexpr uint64_t kBetweenTasksBarrier = 15;
/// Long enough for the next launch to be placed.
constexpr uint64_t kLingerNanoseconds = 3000;

int64_t threadsOf(Operation *function) { return tile::integerOf(function, tile::kThreadsAttr); }

class Dispatcher : Builder {
public:
  Dispatcher(const Target &target, func::FuncOp kernel, ArrayRef<Member> members)
      : Builder(target, kernel.addEntryBlock(), kernel.getLoc()), kernel(kernel), members(members) {
  }

  void emit(bool relay) {
    if (relay)
      runRelay();
    else
      dispatch(members, argument(tile::kBlock), tile::kFirstBuffer);
    make<func::ReturnOp>();
  }

private:
  Val argument(unsigned number) { return {*this, kernel.getArgument(number)}; }

  Val blocksOf(const Member &member) {
    plan::GridAttr grid = member.grid;
    Val rows = argument(tile::kRowEnd) - argument(tile::kRowBegin);
    return (ceilDiv(rows * grid.getScale(), grid.getTile()) + grid.getExtra()) * grid.getBlocks();
  }

  void dispatch(ArrayRef<Member> rest, Val block, unsigned firstBuffer) {
    func::FuncOp task = rest.front().task;
    unsigned buffers = task.getNumArguments() - tile::kFirstBuffer;
    auto call = [&] {
      SmallVector<Value> arguments(kernel.getArguments().take_front(tile::kFirstBuffer));
      arguments[tile::kBlock] = block;
      llvm::append_range(arguments, kernel.getArguments().slice(firstBuffer, buffers));
      when(threadsOf(task) == threadsOf(kernel)
               ? truth(true)
               : make<tile::ThreadOp>(ops.getI32Type()) < threadsOf(task),
           [&] { func::CallOp::create(ops, loc, task, arguments); });
    };
    if (rest.size() == 1)
      return call();
    Val blocks = blocksOf(rest.front());
    when(block < blocks, call,
         [&] { dispatch(rest.drop_front(), block - blocks, firstBuffer + buffers); });
  }

  void runRelay() {
    bool late = llvm::any_of(
        members, [](const Member &member) { return member.task->hasAttr(tile::kStartsLateAttr); });
    // The next launch cannot get further ahead than the room that the one before this leaves.
    if (!late)
      make<tile::StartNextOp>();
    if (llvm::any_of(members,
                     [](const Member &member) { return threadsOf(member.task) == kRelayThreads; }))
      openBlockBarrier(argument(tile::kScratch));
    Val total = i32(0), block = argument(tile::kBlock), lateBlock = truth(false);
    for (const Member &member : members) {
      Val first = std::exchange(total, total + blocksOf(member));
      if (member.task->hasAttr(tile::kStartsLateAttr) || threadsOf(member.task) == kRelayThreads)
        lateBlock = lateBlock | ((block >= first) & (block < total));
    }
    loop(block, total, target.cores, [&](Val own) {
      dispatch(members, own, tile::kFirstBuffer);
      when(own + target.cores < total, [&] {
        make<tile::BarrierOp>(kBetweenTasksBarrier, static_cast<uint64_t>(kRelayThreads));
      });
    });
    // A block with little or nothing to do keeps its place, or two of a later launch would get it.
    make<tile::AwaitInputsOp>();
    if (late)
      when(lateBlock == 0, [&] {
        make<tile::StartNextOp>();
        make<tile::SleepOp>(kLingerNanoseconds);
      });
  }

  func::FuncOp kernel;
  ArrayRef<Member> members;
};

} // namespace

func::FuncOp shareKernel(const Target &target, SymbolTable &symbols, ArrayRef<Member> members,
                         bool relay) {
  func::FuncOp heaviest = members.back().task, kernel = heaviest.cloneWithoutRegions();
  kernel.setName(members.size() == 1
                     ? (heaviest.getName() + "_alone").str()
                     : (heaviest.getName() + "_and_" + Twine(members.size() - 1) + "_more").str());
  SmallVector<Type> parameters(heaviest.getArgumentTypes().take_front(tile::kFirstBuffer));
  SetVector<Attribute> names;
  int64_t scratch = relay ? relayScratch(target) : 0;
  for (Member member : members) {
    llvm::append_range(parameters, member.task.getArgumentTypes().drop_front(tile::kFirstBuffer));
    names.insert_range(member.task->getAttrOfType<ArrayAttr>(tile::kFusedAttr));
    scratch = std::max(scratch, tile::integerOf(member.task, tile::kScratchAttr));
  }
  mlir::Builder b(kernel);
  kernel.setType(b.getFunctionType(parameters, {}));
  kernel->setAttr(tile::kFusedAttr, b.getArrayAttr(names.getArrayRef()));
  kernel->setAttr(tile::kScratchAttr, b.getI64IntegerAttr(scratch));
  if (relay)
    kernel->setAttr(tile::kThreadsAttr, b.getI64IntegerAttr(kRelayThreads));
  symbols.insert(kernel);
  Dispatcher(target, kernel, members).emit(relay);
  return kernel;
}

} // namespace tenon::backend
