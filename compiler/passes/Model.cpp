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

static LogicalResult checkFunction(func::FuncOp model, llvm::StringSet<> &outputs) {
  if (!model.getBody().hasOneBlock() || model.getNumArguments() == 0 ||
      !isa<StepType>(model.getArgument(0).getType()))
    return model.emitError("a model needs one block, and a '!tenon.step' as its first argument");

  llvm::StringSet<> inputs;
  for (unsigned i = 1; i < model.getNumArguments(); ++i)
    if (failed(checkPort(model, "argument " + Twine(i), model.getArgumentTypes()[i],
                         model.getArgAttrOfType<StringAttr>(i, kNameAttr), inputs)))
      return failure();
  for (unsigned i = 0; i < model.getNumResults(); ++i)
    if (failed(checkPort(model, "result " + Twine(i), model.getResultTypes()[i],
                         model.getResultAttrOfType<StringAttr>(i, kNameAttr), outputs)))
      return failure();
  return success();
}

static LogicalResult checkDraft(func::FuncOp draft, func::FuncOp model) {
  int64_t rows = cast<StepType>(draft.getArgumentTypes()[0]).getMaxRows();
  if (rows < 1 || rows > kFewRows)
    return draft.emitError() << "a draft's step must have from 1 to " << kFewRows << " rows";
  if (draft.getArgumentTypes().drop_front() != model.getArgumentTypes().drop_front() ||
      draft.getArgAttrsAttr() != model.getArgAttrsAttr())
    return draft.emitError("a draft must have the model's inputs");
  for (unsigned i = 0; i < draft.getNumResults(); ++i)
    if (!draft.getResultAttrOfType<StringAttr>(i, kNameAttr).getValue().starts_with("draft_"))
      return draft.emitError("the names of a draft's results must start with 'draft_'");
  return success();
}

FailureOr<func::FuncOp> findModel(ModuleOp module) {
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  bool hasDraft = functions.size() == 2 && functions[1]->hasAttr(kDraftAttr);
  if ((functions.size() != 1 && !hasDraft) || functions[0]->hasAttr(kDraftAttr))
    return emitError(module.getLoc(),
                     "a model must be exactly one function, which a draft may follow");
  llvm::StringSet<> outputs{kSampledName};
  for (func::FuncOp function : functions)
    if (failed(checkFunction(function, outputs)))
      return failure();
  if (hasDraft && failed(checkDraft(functions[1], functions[0])))
    return failure();
  return functions[0];
}

} // namespace tenon
