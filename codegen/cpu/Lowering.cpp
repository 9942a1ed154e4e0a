// Lowers tile IR to the LLVM dialect.
#include "codegen/cpu/Cpu.h"
#include "dialects/tile/Tile.h"
#include "runtime/Error.h"

#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h>
#include <mlir/Conversion/LLVMCommon/ConversionTarget.h>
#include <mlir/Conversion/LLVMCommon/Pattern.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Conversion/UBToLLVM/UBToLLVM.h>
#include <mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlow.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Math/Transforms/Passes.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

using namespace mlir;

namespace tenon::cpu {
namespace {

Type withElement(Type type, Type element) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(element) : element;
}

struct LowerOffset : ConvertOpToLLVMPattern<tile::OffsetOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;
  LogicalResult matchAndRewrite(tile::OffsetOp op, OpAdaptor operands,
                                ConversionPatternRewriter &rewriter) const override {
    rewriter.replaceOpWithNewOp<LLVM::GEPOp>(
        op, getPtrType(), LLVM::LLVMArrayType::get(rewriter.getI8Type(), op.getStride()),
        operands.getBase(), operands.getIndex());
    return success();
  }
};

struct LowerRead : ConvertOpToLLVMPattern<tile::ReadOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;
  LogicalResult matchAndRewrite(tile::ReadOp op, OpAdaptor operands,
                                ConversionPatternRewriter &rewriter) const override {
    rewriter.replaceOpWithNewOp<LLVM::LoadOp>(op, op.getType(), operands.getAddress());
    return success();
  }
};

struct LowerPrefetch : ConvertOpToLLVMPattern<tile::PrefetchOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;
  LogicalResult matchAndRewrite(tile::PrefetchOp op, OpAdaptor operands,
                                ConversionPatternRewriter &rewriter) const override {
    constexpr int32_t kCacheLine = 64, kRead = 0, kSecondLevel = 2, kData = 1;
    for (int32_t offset = 0; offset < op.getBytesAttr().getInt(); offset += kCacheLine) {
      Value line = LLVM::GEPOp::create(rewriter, op.getLoc(), getPtrType(), rewriter.getI8Type(),
                                       operands.getAddress(), ArrayRef<LLVM::GEPArg>{offset});
      LLVM::Prefetch::create(rewriter, op.getLoc(), line, kRead, kSecondLevel, kData);
    }
    rewriter.eraseOp(op);
    return success();
  }
};

/// Fuses only where the processor can. Below x86-64-v3, each lane would be a call to libm.
struct LowerFma : ConvertOpToLLVMPattern<math::FmaOp> {
  explicit LowerFma(const LLVMTypeConverter &types) : ConvertOpToLLVMPattern(types, 2) {}
  LogicalResult matchAndRewrite(math::FmaOp op, OpAdaptor operands,
                                ConversionPatternRewriter &rewriter) const override {
    rewriter.replaceOpWithNewOp<LLVM::FMulAddOp>(op, operands.getA(), operands.getB(),
                                                 operands.getC());
    return success();
  }
};

/// The fields of an access as one word, and how far each lies from the word's low end. LLVM makes
/// poor code for vectors of fields that are narrower than a byte.
std::pair<Type, Value> wordOfFields(OpBuilder &builder, Location loc, VectorType lanes,
                                    int64_t bits) {
  Type word = builder.getIntegerType(std::min<int64_t>(32, bits * lanes.getNumElements()));
  SmallVector<int32_t> shifts;
  for (int64_t lane = 0; lane < lanes.getNumElements(); ++lane)
    shifts.push_back(static_cast<int32_t>(lane * bits % 32));
  return {word, LLVM::ConstantOp::create(builder, loc, builder.getI32VectorAttr(shifts))};
}

struct LowerLoad : ConvertOpToLLVMPattern<tile::LoadOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;
  LogicalResult matchAndRewrite(tile::LoadOp op, OpAdaptor operands,
                                ConversionPatternRewriter &rewriter) const override {
    Location loc = op.getLoc();
    auto load = [&](Type stored) -> Value {
      Value value = LLVM::LoadOp::create(rewriter, loc, stored, operands.getAddress(), 1);
      if (getElementTypeOrSelf(stored).getIntOrFloatBitWidth() >= 32)
        return value;
      return LLVM::ZExtOp::create(rewriter, loc, withElement(stored, rewriter.getI32Type()), value);
    };
    int64_t bits = op.getBitsAttr().getInt();
    if (bits >= 8) {
      rewriter.replaceOp(op, load(withElement(op.getType(), rewriter.getIntegerType(bits))));
      return success();
    }
    auto lanes = cast<VectorType>(op.getType());
    auto [word, shifts] = wordOfFields(rewriter, loc, lanes, bits);
    SmallVector<int32_t> owners;
    for (int64_t lane = 0; lane < lanes.getNumElements(); ++lane)
      owners.push_back(static_cast<int32_t>(lane * bits / 32));
    Value words = load(VectorType::get(owners.back() + 1, word));
    Value spread = LLVM::ShuffleVectorOp::create(rewriter, loc, words, words, owners);
    Value mask = LLVM::ConstantOp::create(
        rewriter, loc, DenseElementsAttr::get(lanes, static_cast<int32_t>((1 << bits) - 1)));
    rewriter.replaceOpWithNewOp<LLVM::AndOp>(
        op, LLVM::LShrOp::create(rewriter, loc, spread, shifts), mask);
    return success();
  }
};

struct LowerStore : ConvertOpToLLVMPattern<tile::StoreOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;
  LogicalResult matchAndRewrite(tile::StoreOp op, OpAdaptor operands,
                                ConversionPatternRewriter &rewriter) const override {
    Value value = operands.getValue();
    int64_t bits = op.getBitsAttr().getInt();
    if (bits < 32)
      value =
          LLVM::TruncOp::create(rewriter, op.getLoc(),
                                withElement(value.getType(), rewriter.getIntegerType(bits)), value);
    if (bits < 8)
      value = LLVM::BitcastOp::create(
          rewriter, op.getLoc(), rewriter.getIntegerType(bits * tile::laneCount(value.getType())),
          value);
    rewriter.replaceOpWithNewOp<LLVM::StoreOp>(op, value, operands.getAddress(), 1);
    return success();
  }
};

/// Gives `kernel`'s name to a function that takes the buffers as an array.
void addEntry(LLVM::LLVMFuncOp kernel) {
  OpBuilder builder(kernel);
  Location loc = kernel.getLoc();
  ArrayRef<Type> parameters = kernel.getFunctionType().getParams();
  Type pointer = parameters[tile::kScratch];
  auto type = LLVM::LLVMFunctionType::get(
      kernel.getFunctionType().getReturnType(),
      llvm::to_vector(
          llvm::concat<const Type>(parameters.take_front(tile::kFirstBuffer), ArrayRef(pointer))));
  auto entry = LLVM::LLVMFuncOp::create(builder, loc, kernel.getName(), type);
  kernel.setName((kernel.getName() + ".body").str());
  builder.setInsertionPointToStart(entry.addEntryBlock(builder));
  SmallVector<Value> arguments(entry.getArguments().drop_back());
  for (int32_t i = 0; arguments.size() < parameters.size(); ++i) {
    Value slot = LLVM::GEPOp::create(builder, loc, pointer, pointer, entry.getArguments().back(),
                                     ArrayRef<LLVM::GEPArg>{i});
    arguments.push_back(LLVM::LoadOp::create(builder, loc, pointer, slot));
  }
  LLVM::CallOp::create(builder, loc, kernel, arguments);
  LLVM::ReturnOp::create(builder, loc, ValueRange{});
}

} // namespace

void registerDialects(DialectRegistry &registry) {
  registry.insert<LLVM::LLVMDialect, cf::ControlFlowDialect>();
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
}

OwningOpRef<ModuleOp> isolate(func::FuncOp kernel) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(kernel.getLoc());
  kernel.walk([&](func::CallOp call) {
    if (!module->lookupSymbol(call.getCallee()))
      module->push_back(SymbolTable::lookupNearestSymbolFrom(call, call.getCalleeAttr())->clone());
  });
  module->push_back(kernel.clone());
  for (auto function : module->getOps<func::FuncOp>())
    function->removeAttr(tile::kFusedAttr);
  return module;
}

void lowerToLlvm(ModuleOp module) {
  MLIRContext *context = module.getContext();
  // Sine and cosine stay calls to libm, which reduces large angles exactly.
  RewritePatternSet polynomials(context);
  populateMathPolynomialApproximationPatterns(polynomials, [](StringRef name) {
    return llvm::is_contained<StringRef>(
        {"math.exp", "math.expm1", "math.log", "math.log1p", "math.tanh", "math.erf"}, name);
  });
  SmallVector<Operation *> functions;
  module.walk([&](Operation *op) {
    if (op->getName().getDialectNamespace() == "math")
      functions.push_back(op);
  });
  LogicalResult expanded = applyOpPatternsGreedily(
      functions, std::move(polynomials),
      GreedyRewriteConfig().setStrictness(GreedyRewriteStrictness::ExistingAndNewOps));

  LLVMTypeConverter types(context);
  types.addConversion([&](tile::PtrType) { return LLVM::LLVMPointerType::get(context); });
  RewritePatternSet patterns(context);
  patterns.add<LowerOffset, LowerRead, LowerPrefetch, LowerFma, LowerLoad, LowerStore>(types);
  populateSCFToControlFlowConversionPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  ub::populateUBToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  populateVectorToLLVMConversionPatterns(types, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(types, patterns);
  populateFuncToLLVMConversionPatterns(types, patterns);
  LLVMConversionTarget target(*context);
  target.addLegalOp<ModuleOp>();
  if (failed(expanded) || failed(applyFullConversion(module, target, std::move(patterns))))
    fail("a kernel uses an op that the cpu target does not support");

  SmallVector<UnrealizedConversionCastOp> casts;
  module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  auto kernel = cast<LLVM::LLVMFuncOp>(module.getBody()->back());
  for (auto function : module.getOps<LLVM::LLVMFuncOp>())
    if (!function.isExternal())
      function.setLinkage(LLVM::Linkage::Internal);
  addEntry(kernel);
}

} // namespace tenon::cpu
