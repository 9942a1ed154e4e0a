#include "compiler/backend/Passes.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/Support/Regex.h>

using namespace mlir;

namespace tenon::backend {
#define GEN_PASS_DEF_NAMEKERNELSPASS
#include "compiler/backend/Passes.h.inc"

namespace {

constexpr size_t kMostMembers = 4, kMostRiders = 3;

/// The last part of each member's name: `layers.*.attn.wq_a` gives `wq_a`. A part as short as `w1`
/// says little, so the first of its kind keeps the part before it.
SmallVector<std::string> wordsOf(func::FuncOp task) {
  SetVector<std::string, SmallVector<std::string>, llvm::StringSet<>> words;
  StringRef lastParent;
  for (StringRef member :
       task->getAttrOfType<ArrayAttr>(tile::kFusedAttr).getAsValueRange<StringAttr>()) {
    SmallVector<StringRef> parts;
    member.split(parts, '.');
    auto isNumber = [](StringRef part) { return llvm::none_of(part, llvm::isAlpha); };
    // That is a whole layer, and so says nothing.
    if (isNumber(parts.back()))
      continue;
    llvm::erase_if(parts, isNumber);
    std::string word = parts.pop_back_val().str();
    if (word.size() <= 2 && !parts.empty() &&
        std::exchange(lastParent, parts.back()) != parts.back())
      word = (parts.back() + "_" + word).str();
    std::ranges::replace_if(word, std::not_fn(llvm::isAlnum), '_');
    words.insert(word);
  }
  return words.takeVector();
}

std::string describe(func::FuncOp task) {
  static const llvm::Regex kNumber("_[0-9]+$");
  std::string name = kNumber.sub("", task.getName());
  SmallVector<std::string> words = wordsOf(task);
  // A schedule that is named after one of the members carries out only that one.
  if (!llvm::is_contained(words, name))
    for (const std::string &word : ArrayRef(words).take_front(kMostMembers))
      name += "_" + word;
  return name;
}

std::string describeKernel(func::FuncOp kernel, const SymbolTable &symbols) {
  SmallVector<func::FuncOp> tasks = tasksOf(kernel, symbols);
  std::string name = describe(tasks.pop_back_val());
  SetVector<std::string, SmallVector<std::string>, llvm::StringSet<>> riders;
  for (func::FuncOp task : tasks)
    if (SmallVector<std::string> words = wordsOf(task); !words.empty())
      riders.insert(words.front());
  for (const std::string &rider : riders.getArrayRef().take_front(kMostRiders))
    name += "_and_" + rider;
  return name;
}

struct NameKernelsPass : impl::NameKernelsPassBase<NameKernelsPass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    llvm::MapVector<func::FuncOp, std::string> names;
    getOperation().walk([&](plan::LaunchOp launch) {
      auto kernel = symbols.lookup<func::FuncOp>(launch.getCalleeAttr().getAttr());
      if (kernel->hasAttr(tile::kFusedAttr) && !names.contains(kernel))
        names[kernel] = describeKernel(kernel, symbols);
    });

    llvm::StringSet<> used;
    for (Operation &op : getOperation().getOps())
      if (auto symbol = dyn_cast<SymbolOpInterface>(op);
          symbol && !names.contains(dyn_cast<func::FuncOp>(op)))
        used.insert(symbol.getName());
    DenseMap<StringAttr, FlatSymbolRefAttr> renamed;
    for (auto &[kernel, name] : names) {
      std::string unique = name;
      for (int number = 2; !used.insert(unique).second; ++number)
        unique = name + "_" + std::to_string(number);
      renamed[kernel.getSymNameAttr()] = FlatSymbolRefAttr::get(&getContext(), unique);
      kernel.setName(unique);
    }
    auto update = [&](auto user) {
      if (FlatSymbolRefAttr callee = renamed.lookup(user.getCalleeAttr().getAttr()))
        user.setCalleeAttr(callee);
    };
    getOperation().walk([&](plan::LaunchOp launch) { update(launch); });
    getOperation().walk([&](func::CallOp call) { update(call); });
  }
};

} // namespace
} // namespace tenon::backend
