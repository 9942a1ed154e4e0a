#include "compiler/backend/tiling/Signature.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/xxhash.h>

namespace tenon::backend {
namespace {

/// Attributes and types are unique in their context, so their addresses stand for them, unless
/// they are to be `spelled`.
class Describer {
public:
  Describer(Signature &signature, const SymbolTable &symbols, bool spelled)
      : signature(signature), symbols(symbols), spelled(spelled), out(signature.key) {}

  void describe(Operation *op) {
    signature.subjects.insert(op);
    add(op->getName());
    // A commit's cache is described with its view, and an output's name only picks a buffer.
    for (NamedAttribute attribute : op->getAttrDictionary()) {
      if (!isa<CommitOp, OutputOp>(op) ||
          !llvm::is_contained({"cache", "name"}, attribute.getName().getValue())) {
        add(attribute.getName());
        add(attribute.getValue());
      }
    }
    if (auto contraction = dyn_cast<ContractOp>(op))
      out << routesAreSettled(contraction);
    llvm::for_each(op->getOperands(), [&](Value operand) { describe(operand); });
    for (Region &region : op->getRegions())
      for (Operation &inner : region.getOps())
        describe(&inner);
    llvm::for_each(op->getResults(), [&](Value result) { describe(result); });
    out << ';';
  }

private:
  void add(auto unique) {
    const void *address = unique.getAsOpaquePointer();
    if (spelled && address)
      out << unique << ' ';
    else
      out.write(reinterpret_cast<const char *>(&address), sizeof address);
  }

  void describe(Value value) {
    auto [known, isNew] = numbers.try_emplace(value, numbers.size());
    out << '%' << known->second << ' ';
    if (!isNew)
      return;
    signature.subjects.insert(value);
    Operation *source = value.getDefiningOp();
    if (isa<ViewType>(value.getType()))
      return describeCache(cacheOf(value, symbols), commitOf(value));
    if (auto scores = dyn_cast<ScoresType>(value.getType())) {
      out << ratioOf(scores.getSpace(), symbols);
      add(scores.getElementType());
    } else if (auto selection = dyn_cast<SelectionType>(value.getType())) {
      out << selection.getCount() << 'x' << selection.getBlock();
    } else {
      add(value.getType());
    }

    if (auto argument = dyn_cast<BlockArgument>(value);
        argument && !isa<func::FuncOp>(argument.getOwner()->getParentOp())) {
      out << 'a' << argument.getArgNumber();
    } else if (auto weight = dyn_cast_if_present<WeightOp>(source)) {
      add(weight.getFormatAttr());
      add(weight.getStoredAttr());
    } else if (auto fill = dyn_cast_if_present<linalg::FillOp>(source)) {
      describe(fill.value());
    } else if (auto constant = dyn_cast_if_present<arith::ConstantOp>(source)) {
      // A table is a buffer, but a scalar is part of the code.
      add(isa<ShapedType>(value.getType()) ? Attribute() : constant.getValue());
    }
  }

  void describeCache(CacheOp cache, CommitOp commit) {
    add(cache.getRow());
    add(cache.getFormatAttr());
    out << cache.getWindow() << ' ' << cache.getCapacity() << ' ' << commit.getStaged()
        << (commit.getScratch() ? "s " : " ")
        << (cache.isRing() ? 0 : ratioOf(cache.getSpaceAttr(), symbols));
  }

  Signature &signature;
  const SymbolTable &symbols;
  bool spelled;
  llvm::raw_string_ostream out;
  DenseMap<Value, size_t> numbers;
};

} // namespace

Signature::Signature(FusedOp fused, int64_t maxRows, const SymbolTable &symbols)
    : Signature(fused, maxRows, symbols, false) {}

std::string Signature::digest(FusedOp fused, int64_t maxRows, const SymbolTable &symbols) {
  return llvm::utohexstr(llvm::xxh3_64bits(Signature(fused, maxRows, symbols, true).key), true, 16);
}

Signature::Signature(FusedOp fused, int64_t maxRows, const SymbolTable &symbols, bool spelled)
    : key(std::to_string(maxRows) + " " + std::to_string(fused.getSegments())) {
  if (auto cores = fused->getAttrOfType<IntegerAttr>(kCoresAttr))
    key += " on " + std::to_string(cores.getInt());
  if (periodOf(fused) > 1)
    key += " every " + std::to_string(periodOf(fused));
  Describer describer(*this, symbols, spelled);
  for (Operation &op : fused.getOps())
    describer.describe(&op);
}

} // namespace tenon::backend
