#include "codegen/cuda/Expressions.h"

#include "runtime/Error.h"

#include <llvm/ADT/StringMap.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace tenon::cuda {

std::string laneType(Type type) {
  if (auto variable = dyn_cast<MemRefType>(type))
    type = variable.getElementType();
  type = getElementTypeOrSelf(type);
  if (type.isF32())
    return "float";
  if (type.isInteger())
    return type.isInteger(1) ? "bool" : type.isInteger(64) ? "u64" : "u32";
  return "char *";
}

std::string literal(Attribute value) {
  if (auto real = dyn_cast<FloatAttr>(value)) {
    if (real.getValue().isFinite())
      return std::format("({:.9e}f)", real.getValueAsDouble());
    return std::format("__uint_as_float({:#x}U)", real.getValue().bitcastToAPInt().getZExtValue());
  }
  APInt bits = cast<IntegerAttr>(value).getValue();
  if (bits.getBitWidth() == 1)
    return bits.isOne() ? "true" : "false";
  return std::format("{}{}", bits.getZExtValue(), bits.getBitWidth() == 64 ? "ULL" : "U");
}

/// In a pattern, `a`, `b` and `c` are the operands, `s` is the signed type of the first, and `r`
/// and `t` are the unsigned and signed types of the result.
static const char *patternOf(Operation *op) {
  static const llvm::StringMap<const char *> kPatterns = {
      {"addi", "{a} + {b}"},
      {"addf", "{a} + {b}"},
      {"subi", "{a} - {b}"},
      {"subf", "{a} - {b}"},
      {"muli", "{a} * {b}"},
      {"mulf", "{a} * {b}"},
      {"divui", "{a} / {b}"},
      {"divf", "{a} / {b}"},
      {"remui", "{a} % {b}"},
      {"divsi", "({s}){a} / ({s}){b}"},
      {"remsi", "({s}){a} % ({s}){b}"},
      {"andi", "{a} & {b}"},
      {"ori", "{a} | {b}"},
      {"xori", "{a} ^ {b}"},
      {"shli", "{a} << {b}"},
      {"shrui", "{a} >> {b}"},
      {"shrsi", "({s}){a} >> {b}"},
      {"negf", "-{a}"},
      {"select", "{a} ? {b} : {c}"},
      {"minui", "min({a}, {b})"},
      {"maxui", "max({a}, {b})"},
      {"minsi", "min(({s}){a}, ({s}){b})"},
      {"maxsi", "max(({s}){a}, ({s}){b})"},
      {"minnumf", "fminf({a}, {b})"},
      {"maxnumf", "fmaxf({a}, {b})"},
      {"minimumf", "{a} < {b} || {a} != {a} ? {a} : {b}"},
      {"maximumf", "{a} > {b} || {a} != {a} ? {a} : {b}"},
      {"extui", "({r}){a}"},
      {"extsi", "({t})({s}){a}"},
      {"trunci", "({r}){a}"},
      {"uitofp", "(float){a}"},
      {"sitofp", "(float)({s}){a}"},
      {"fptoui", "({r}){a}"},
      {"fptosi", "({t}){a}"},
      {"absi", "abs(({s}){a})"},
      {"ctlz", "__clz({a})"},
      {"ctpop", "__popc({a})"},
      {"tan", "tanf({a})"},
      {"trunc", "truncf({a})"},
      {"absf", "fabsf({a})"},
      {"copysign", "copysignf({a}, {b})"},
      {"fma", "fmaf({a}, {b}, {c})"},
      {"powf", "powf({a}, {b})"},
      {"roundeven", "rintf({a})"},
      {"ceil", "ceilf({a})"},
      {"floor", "floorf({a})"},
      {"round", "roundf({a})"},
      {"sqrt", "sqrtf({a})"},
      {"rsqrt", "rsqrtf({a})"},
      {"exp", "expf({a})"},
      {"exp2", "exp2f({a})"},
      {"expm1", "expm1f({a})"},
      {"log", "logf({a})"},
      {"log2", "log2f({a})"},
      {"log1p", "log1pf({a})"},
      {"erf", "erff({a})"},
      {"tanh", "tanhf({a})"},
      {"sin", "sinf({a})"},
      {"cos", "cosf({a})"}};
  // In the order of the predicates' enums.
  static constexpr std::array kIntegerTests = {"{a} == {b}",          "{a} != {b}",
                                               "({s}){a} < ({s}){b}", "({s}){a} <= ({s}){b}",
                                               "({s}){a} > ({s}){b}", "({s}){a} >= ({s}){b}",
                                               "{a} < {b}",           "{a} <= {b}",
                                               "{a} > {b}",           "{a} >= {b}"};
  static constexpr std::array kRealTests = {"false",
                                            "{a} == {b}",
                                            "{a} > {b}",
                                            "{a} >= {b}",
                                            "{a} < {b}",
                                            "{a} <= {b}",
                                            "{a} < {b} || {a} > {b}",
                                            "{a} == {a} && {b} == {b}",
                                            "!({a} < {b} || {a} > {b})",
                                            "!({a} <= {b})",
                                            "!({a} < {b})",
                                            "!({a} >= {b})",
                                            "!({a} > {b})",
                                            "{a} != {b}",
                                            "{a} != {a} || {b} != {b}",
                                            "true"};
  if (auto test = dyn_cast<arith::CmpIOp>(op))
    return kIntegerTests.at(static_cast<size_t>(test.getPredicate()));
  if (auto test = dyn_cast<arith::CmpFOp>(op))
    return kRealTests.at(static_cast<size_t>(test.getPredicate()));
  if (isa<arith::BitcastOp>(op))
    return laneType(op->getResultTypes()[0]) == "float" ? "__uint_as_float({a})"
                                                        : "__float_as_uint({a})";
  return kPatterns.lookup(op->getName().stripDialect());
}

bool hasExpression(Operation *op) { return patternOf(op) != nullptr; }

std::string expression(Operation *op, ArrayRef<std::string> operands) {
  const char *pattern = patternOf(op);
  if (!pattern)
    fail("'{}' is not supported in CUDA kernels", op->getName().getStringRef().str());
  auto signedType = [](Type type) { return laneType(type) == "u64" ? "long long" : "int"; };
  auto operand = [&](size_t i) { return i < operands.size() ? operands[i] : ""; };
  Type result = op->getResultTypes()[0];
  std::pair<std::string_view, std::string> fields[] = {
      {"{a}", operand(0)},
      {"{b}", operand(1)},
      {"{c}", operand(2)},
      {"{s}", signedType(op->getOperandTypes()[0])},
      {"{r}", std::string(laneType(result))},
      {"{t}", signedType(result)}};
  std::string text = pattern;
  for (const auto &[name, value] : fields)
    for (size_t at; (at = text.find(name)) != std::string::npos;)
      text.replace(at, name.size(), value);
  return text;
}

std::string defineWgmma(StringRef name, int64_t sums, bool fragment, bool transposed, bool e5m2) {
  auto list = [](int64_t first, int64_t count, const char *pattern) {
    std::string text;
    for (int64_t i = first; i < first + count; ++i)
      text += (text.empty() ? "" : ", ") + std::vformat(pattern, std::make_format_args(i));
    return text;
  };
  int64_t words = fragment ? 4 : 1;
  std::string a = list(sums, words, "%{}");
  return std::format(
      "INLINE void {}({}, {}, u64 b, bool accumulate) {{\n"
      "  asm volatile(\"{{ .reg .pred p; setp.ne.b32 p, %{}, 0;\\n\"\n"
      "    \"wgmma.mma_async.sync.aligned.m64n{}{} {{{}}}, {}, %{}, p, 1, 1{};"
      " }}\"\n"
      "    : {}\n"
      "    : {}, \"l\"(b), \"r\"((u32)accumulate));\n"
      "}}\n",
      name.str(), list(0, sums, "float &d{}"), list(0, words, fragment ? "u32 a{}" : "u64 a{}"),
      sums + words + 1, 2 * sums, e5m2 ? "k32.f32.e5m2.e5m2" : "k16.f32.bf16.bf16",
      list(0, sums, "%{}"), fragment ? "{" + a + "}" : a, sums + words,
      e5m2 ? "" : std::format("{}, {:d}", fragment ? "" : ", 0", transposed),
      list(0, sums, "\"+f\"(d{})"), list(0, words, fragment ? "\"r\"(a{})" : "\"l\"(a{})"));
}

} // namespace tenon::cuda
