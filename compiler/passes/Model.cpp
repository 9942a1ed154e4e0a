#include "compiler/passes/Passes.h"
#include "dialects/tenon/Verify.h"

#include <llvm/ADT/StringSet.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

using namespace mlir;

namespace tenon {

void registerModelDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, func::FuncDialect, linalg::LinalgDialect, math::MathDialect,
                  scf::SCFDialect, tensor::TensorDialect, TenonDialect>();
}

static LogicalResult checkPort(func::FuncOp model, const Twine &port, Type type, StringAttr name,
                               llvm::StringSet<> &taken) {
  if (!isActivation(type) || !isStorable(cast<ShapedType>(type).getElementType()))
    return model.emitError() << port << " must be an activation that can be stored, not " << type;
  if (!name)
    return model.emitError() << port << " needs a '" << kNameAttr << "'";
  if (!taken.insert(name).second)
    return model.emitError() << port << " cannot be called " << name << ": the name is taken";
  auto rows = cast<ShapedType>(type);
  if (name == kLogitsName && (rows.getRank() != 2 || !rows.getElementType().isF32()))
    return model.emitError() << "the logits must be one vector of f32 for each row, not " << type;
  return success();
}

FailureOr<func::FuncOp> findModel(ModuleOp module) {
  auto functions = module.getOps<func::FuncOp>();
  if (!llvm::hasSingleElement(functions))
    return emitError(module.getLoc(), "a model must be exactly one function");
  func::FuncOp model = *functions.begin();
  if (!model.getBody().hasOneBlock() || model.getNumArguments() == 0 ||
      !isa<StepType>(model.getArgument(0).getType()))
    return model.emitError("a model needs one block, and a '!tenon.step' as its first argument");

  llvm::StringSet<> inputs;
  for (unsigned i = 1; i < model.getNumArguments(); ++i)
    if (failed(checkPort(model, "argument " + Twine(i), model.getArgumentTypes()[i],
                         model.getArgAttrOfType<StringAttr>(i, kNameAttr), inputs)))
      return failure();
  llvm::StringSet<> outputs{kSampledName};
  for (unsigned i = 0; i < model.getNumResults(); ++i)
    if (failed(checkPort(model, "result " + Twine(i), model.getResultTypes()[i],
                         model.getResultAttrOfType<StringAttr>(i, kNameAttr), outputs)))
      return failure();
  return model;
}

} // namespace tenon
