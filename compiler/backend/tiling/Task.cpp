#include "compiler/backend/tiling/Task.h"

#include "compiler/backend/tiling/EarlyLoads.h"
#include "compiler/backend/tiling/Relay.h"
#include "runtime/Error.h"

#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/Dominance.h>
#include <mlir/IR/Iterators.h>
#include <mlir/IR/PatternMatch.h>
#include <mlir/Transforms/CSE.h>

namespace tenon::backend {

static func::FuncOp makeFunction(SymbolTable &symbols, const Twine &name) {
  mlir::Builder b(symbols.getOp()->getContext());
  SmallVector<Type> parameters(tile::kScratch, b.getI32Type());
  parameters.push_back(tile::PtrType::get(b.getContext()));
  // Numbering each name apart keeps most names, and so their cache entries, when others change.
  std::string unique = name.str();
  for (int number = 2; symbols.lookup(unique); ++number)
    unique = (name + "_" + Twine(number)).str();
  auto function =
      func::FuncOp::create(b.getUnknownLoc(), unique, b.getFunctionType(parameters, {}));
  function.addEntryBlock();
  symbols.insert(function);
  return function;
}

Task::Task(Tiling &tiling, const Twine &name, int64_t threads)
    : Task(tiling, makeFunction(tiling.symbols, name), threads) {}

Task::Task(Tiling &tiling, func::FuncOp function, int64_t threads)
    : Builder(tiling.target, &function.front(), function.getLoc()), tiling(tiling),
      function(function), team(*this, tiling.target.gpu ? threads : 1), blockThreads(team.size),
      scratchRoom(target.scratchBytes) {
  if (target.gpu && tiling.fewRows())
    scratchTop = kBlockBarrierBytes;
}

/// The wait itself, or the outermost loop around it.
static Operation *startOfWait(Operation *await) {
  while (auto loop = await->getParentOfType<scf::ForOp>())
    await = loop;
  return await;
}

void Task::finish() {
  if (scratchBytes > target.scratchBytes)
    fail("the kernel '{}' needs {} bytes of scratch, and a block of {} has {}",
         function.getName().str(), scratchBytes, target.name, target.scratchBytes);
  make<func::ReturnOp>();
  function.setType(ops.getFunctionType(entry->getArgumentTypes(), {}));
  function->setAttr(tile::kThreadsAttr, ops.getI64IntegerAttr(blockThreads));
  function->setAttr(tile::kScratchAttr, ops.getI64IntegerAttr(scratchBytes));
  function->setAttr(tile::kResidentAttr, ops.getI64IntegerAttr(residentBlocks));
  if (relays && scratchBytes <= relayScratch(target))
    function->setAttr(tile::kRelaysAttr, ops.getUnitAttr());
  if (startsLate)
    function->setAttr(tile::kStartsLateAttr, ops.getUnitAttr());

  IRRewriter rewriter(ops.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
  if (await && tiling.fewRows()) {
    hoistReads(function, startOfWait(await));
    SmallVector<Value> inputs;
    for (auto [number, use] : llvm::enumerate(buffers))
      if (!use.written)
        inputs.push_back(argument(tile::kFirstBuffer + number));
    // With more rows, the registers are needed for sums.
    if (relays && tiling.maxRows <= abi::kReproducibleRows)
      hoistLoads(function, inputs);
    eliminateCommonSubExpressions(rewriter, dominance, function);
  }
  function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (!isa<func::FuncOp>(op) && isOpTriviallyDead(op))
      op->erase();
  });
}

Val Task::buffer(BufferUse use) {
  auto *known = llvm::find_if(buffers, [&](const BufferUse &other) {
    return other.kind == use.kind && other.subject == use.subject && other.number == use.number;
  });
  unsigned number = tile::kFirstBuffer + (known - buffers.begin());
  if (known == buffers.end()) {
    buffers.push_back(use);
    entry->addArgument(tile::PtrType::get(ops.getContext()), loc);
  } else {
    known->written |= use.written;
  }
  return argument(number);
}

Val Task::rowOf(Value tensor, Val row, bool written) {
  return buffer({BufferUse::Tensor, storedAs(tensor), 0, written}).at(row, rowBytes(tensor));
}

Val Task::fact(Val row, int32_t abi::Row::*field) {
  abi::Row probe{};
  int64_t offset = reinterpret_cast<char *>(&(probe.*field)) - reinterpret_cast<char *>(&probe);
  return make<tile::ReadOp>(buffer({BufferUse::Rows}).at(row, sizeof(abi::Row)).at(offset));
}

Val Task::allocate(int64_t bytes, int64_t alignment) {
  constexpr int64_t kCacheLine = 64;
  int64_t start = roundUp(scratchTop, target.gpu ? alignment : kCacheLine);
  scratchTop = start + bytes;
  scratchBytes = std::max(scratchBytes, scratchTop);
  return argument(tile::kScratch).at(start);
}

void Task::awaitInputs(bool startNext) {
  if (!target.gpu)
    return;
  await = tile::AwaitInputsOp::create(ops, loc);
  if (startNext)
    make<tile::StartNextOp>();
}

void Task::warm(Val address, int64_t bytes) {
  constexpr int64_t kLargest = 64L * 1024;
  if (!await || real || !tiling.fewRows() || bytes > kLargest || !warmed.insert(address).second)
    return;
  OpBuilder::InsertionGuard guard(ops);
  ops.setInsertionPoint(startOfWait(await));
  // A few blocks are enough, since all share L2. The team may be a role that starts after the wait.
  when((make<tile::ThreadOp>(ops.getI32Type()) == 0) & (block() % 32 == 0),
       [&] { make<tile::PrefetchOp>(address, static_cast<uint64_t>(roundUp(bytes, 16))); });
}

void Task::setGrid(int64_t blocks, int64_t rowsPerTile, int64_t scale, int64_t extra) {
  grid = plan::GridAttr::get(ops.getContext(), blocks, scale, rowsPerTile, extra);
}

BufferUse Tiling::temporary(int64_t bytes, bool perRow) {
  temporaries.push_back({bytes, perRow});
  return {BufferUse::Temporary, {}, std::ssize(temporaries) - 1};
}

} // namespace tenon::backend
