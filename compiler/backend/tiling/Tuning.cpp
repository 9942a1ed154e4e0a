#include "compiler/backend/tiling/Tuning.h"

#include <mlir/IR/Builders.h>

using namespace mlir;

namespace tenon::backend {

Choices::Choices(DictionaryAttr tuned) {
  if (tuned)
    for (NamedAttribute choice : tuned)
      if (auto value = dyn_cast<IntegerAttr>(choice.getValue()))
        asked[choice.getName().str()] = value.getInt();
}

int64_t Choices::choose(StringRef name, ArrayRef<int64_t> candidates) {
  auto wish = asked.find(name.str());
  int64_t value = wish != asked.end() && llvm::is_contained(candidates, wish->second)
                      ? wish->second
                      : candidates.front();
  if (value != candidates.front())
    taken[name.str()] = value;
  for (int64_t other : candidates)
    if (std::pair choice(name.str(), other);
        other != value && !llvm::is_contained(passedOver, choice))
      passedOver.push_back(std::move(choice));
  return value;
}

DictionaryAttr Choices::describe(MLIRContext *context) const {
  mlir::Builder builder(context);
  NamedAttrList values;
  for (const auto &[name, value] : taken)
    values.set(name, builder.getI64IntegerAttr(value));
  return values.getDictionary(context);
}

std::vector<Choices> Choices::alternatives() const {
  std::vector<Choices> others(passedOver.size());
  for (auto [other, choice] : llvm::zip_equal(others, passedOver)) {
    other.asked = taken;
    other.asked[choice.first] = choice.second;
  }
  return others;
}

} // namespace tenon::backend
