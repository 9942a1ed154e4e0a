#include "dialects/tenon/Verify.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

#include "dialects/tenon/TenonDialect.cpp.inc"
#include "dialects/tenon/TenonEnums.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/tenon/TenonTypes.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/tenon/TenonAttrs.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/tenon/TenonOps.cpp.inc"

using namespace mlir;

namespace tenon {

void TenonDialect::initialize() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialects/tenon/TenonTypes.cpp.inc"
      >();
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/tenon/TenonAttrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/tenon/TenonOps.cpp.inc"
      >();
}

LogicalResult TenonDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  StringRef name = attribute.getName();
  auto integer = dyn_cast<IntegerAttr>(attribute.getValue());
  auto isAtLeast = [&](int64_t least) {
    return integer && integer.getType().isSignlessInteger(64) && integer.getInt() >= least &&
           integer.getInt() <= INT32_MAX;
  };
  return Checks(op)
      .that(name != kReachAttr || isAtLeast(0), "needs '" + name + "' to be a count of rows")
      .that(name != kMaxContextAttr || isAtLeast(1), "needs '" + name + "' to be a count of tokens")
      .that(name != kEndTokensAttr || isa<DenseI32ArrayAttr>(attribute.getValue()),
            "needs '" + name + "' to be an array<i32>");
}

bool isActivation(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() > 0 && tensor.isDynamicDim(0) &&
         llvm::all_of(tensor.getShape().drop_front(), [](int64_t extent) { return extent > 0; });
}

LogicalResult SelectionType::verify(function_ref<InFlightDiagnostic()> emitError, FlatSymbolRefAttr,
                                    int64_t count, int64_t block) {
  if (count < 1 || block < 1)
    return emitError() << "a selection needs a positive count and block size";
  return success();
}

LogicalResult PlaneAttr::verify(function_ref<InFlightDiagnostic()> emitError, Type elementType,
                                int64_t rows, int64_t columns) {
  bool isCode = elementType.isSignlessInteger() && elementType.getIntOrFloatBitWidth() >= 2 &&
                elementType.getIntOrFloatBitWidth() <= 6;
  if (!isStorable(elementType) && !isCode)
    return emitError() << "a plane cannot hold " << elementType;
  if (rows < 1 || columns < 1)
    return emitError() << "an element of a plane must cover at least one value";
  return success();
}

} // namespace tenon
