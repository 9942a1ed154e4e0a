#include "dialects/plan/Plan.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

using namespace mlir;

#include "dialects/plan/PlanDialect.cpp.inc"
#include "dialects/plan/PlanEnums.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/plan/PlanTypes.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/plan/PlanAttrs.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/plan/PlanOps.cpp.inc"

namespace tenon::plan {

void PlanDialect::initialize() {
  addTypes<BufferType>();
  addAttributes<GridAttr>();
  addOperations<
#define GET_OP_LIST
#include "dialects/plan/PlanOps.cpp.inc"
      >();
}

LogicalResult LaunchOp::verify() {
  for (int64_t index : getWrites()) {
    if (index < 0 || index >= getNumOperands())
      return emitOpError() << "writes buffer " << index << " of " << getNumOperands();
    auto bind = getOperand(index).getDefiningOp<BindOp>();
    if (bind && !llvm::is_contained(
                    {Space::Cache, Space::Output, Space::Slab, Space::Signals, Space::Notes},
                    bind.getSpace()))
      return emitOpError() << "writes a read-only " << stringifySpace(bind.getSpace());
  }
  return success();
}

} // namespace tenon::plan
