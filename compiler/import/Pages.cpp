#include "compiler/import/Pages.h"

#include "dialects/tenon/Tenon.h"
#include "runtime/Error.h"

#include <numeric>

namespace tenon {

int64_t pageTokensOf(mlir::ModuleOp model) {
  // A page holds a whole number of each row space's entries.
  constexpr int64_t kLeast = 256, kMost = 1 << 20;
  int64_t tokens = kLeast;
  for (RowSpaceOp space : model.getOps<RowSpaceOp>()) {
    int64_t ratio = space.getRatioAttr().getInt();
    tokens = ratio > kMost ? ratio : std::lcm(tokens, ratio);
    if (tokens > kMost)
      fail("the ratios of the caches, up to that of '{}', need pages of {} tokens, but the most is "
           "{}",
           space.getSymName().str(), tokens, kMost);
  }
  return tokens;
}

} // namespace tenon
