// Prints tile IR as CUDA C++. Every lane of a vector becomes a scalar of its own, so that nothing
// can end up in local memory, and rearranging lanes costs no text.
#include "codegen/cuda/Cuda.h"
#include "codegen/cuda/Expressions.h"
#include "dialects/tile/Tile.h"
#include "runtime/Error.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/MemRef/IR/MemRef.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include <map>
#include <unordered_map>

using namespace mlir;

namespace tenon::cuda {
namespace {

constexpr const char *kDeviceHeader =
#include "codegen/cuda/Device.cuh.inc"
    ;

using Lanes = std::vector<std::string>;

class Emitter {
public:
  void emitFunction(func::FuncOp function, bool isKernel);

  std::string source() const {
    std::string text = kDeviceHeader;
    for (const auto &[name, definition] : wgmmas)
      text += "\n" + definition;
    return text + "\n// Generated from tile IR.\n" + out;
  }

private:
  void emitOp(Operation *op);
  void emitBody(Block &block);
  void emitLoop(scf::ForOp loop);
  void emitLoad(tile::LoadOp load);
  void emitStore(tile::StoreOp store);
  void emitInstruction(Operation *op);
  Lanes rearrange(Operation *op);

  template <typename... Args>
  void line(std::format_string<Args...> format, Args &&...args) {
    out.append(2 * scopes.size(), ' ');
    out += std::format(format, std::forward<Args>(args)...) + "\n";
  }

  std::string fresh() { return "v" + std::to_string(next++); }

  std::string define(const std::string &type, const std::string &value) {
    std::string name = fresh();
    line("{} {} = {};", type, name, value);
    return name;
  }

  /// As `define`, but lanes that repeat each other share a name.
  std::string definePure(const std::string &type, const std::string &value) {
    std::string key = type + value;
    for (auto &scope : scopes)
      if (auto known = scope.find(key); known != scope.end())
        return known->second;
    return scopes.back()[key] = define(type, value);
  }

  const Lanes &declare(Value value, Type type) {
    Lanes lanes(tile::laneCount(type));
    std::generate(lanes.begin(), lanes.end(), [&] { return fresh(); });
    line("{} {};", laneType(type), llvm::join(lanes, ", "));
    return names[value] = lanes;
  }

  Lanes flatten(ValueRange values) {
    Lanes lanes;
    for (Value value : values)
      llvm::append_range(lanes, names[value]);
    return lanes;
  }

  std::string scalar(Value value) { return names[value].front(); }

  std::string out;
  std::map<std::string, std::string> wgmmas;
  DenseMap<Value, Lanes> names;
  std::vector<std::unordered_map<std::string, std::string>> scopes;
  int64_t next = 0;
};

/// How an access is cut into instructions of at most 16 bytes.
struct Access {
  explicit Access(int64_t bits)
      : bytes(std::min<int64_t>(bits / 8, 16)), count(bits / 8 / bytes),
        words(std::max<int64_t>(bytes / 4, 1)) {}

  const char *type() const {
    static constexpr std::array kTypes = {"unsigned char", "unsigned short", "u32", "uint2",
                                          "uint4"};
    return kTypes.at(llvm::Log2_64(bytes));
  }

  int64_t bytes, count, words;
};

void Emitter::emitLoad(tile::LoadOp load) {
  int64_t bits = load.getBitsAttr().getInt(), lanes = tile::laneCount(load.getType());
  Access access(bits * lanes);
  Lanes words, result;
  for (int64_t i = 0; i < access.count; ++i) {
    std::string piece =
        define(access.words > 1 ? access.type() : "u32",
               std::format("(({} *){})[{}]", access.type(), scalar(load.getAddress()), i));
    for (int64_t word = 0; word < access.words; ++word)
      words.push_back(access.words > 1 ? piece + "." + "xyzw"[word] : piece);
  }
  for (int64_t lane = 0; lane < lanes; ++lane) {
    const std::string &word = words[lane * bits / 32];
    if (bits == 64)
      result.push_back(std::format("({} | (u64){} << 32)", word, words[2 * lane + 1]));
    else if (bits == 32 || lanes == 1)
      result.push_back(word);
    else
      result.push_back(std::format("({} >> {} & {}U)", word, lane * bits % 32, (1 << bits) - 1));
  }
  names[load] = result;
}

void Emitter::emitStore(tile::StoreOp store) {
  int64_t bits = store.getBitsAttr().getInt();
  Lanes lanes = names[store.getValue()], words;
  for (auto [i, lane] : llvm::enumerate(lanes)) {
    size_t shift = i * bits % 32;
    if (bits == 64)
      llvm::append_values(words, "(u32)" + lane, "(u32)(" + lane + " >> 32)");
    else if (bits == 32)
      words.push_back(lane);
    else if (shift == 0)
      words.push_back(std::format("({} & {}U)", lane, (1 << bits) - 1));
    else
      words.back() += std::format(" | ({} & {}U) << {}", lane, (1 << bits) - 1, shift);
  }
  Access access(bits * std::ssize(lanes));
  for (int64_t i = 0; i < access.count; ++i) {
    std::string value = llvm::join(ArrayRef(words).slice(i * access.words, access.words), ", ");
    line("(({} *){})[{}] = {};", access.type(), scalar(store.getAddress()), i,
         access.words > 1 ? "{" + value + "}" : value);
  }
}

void Emitter::emitInstruction(Operation *op) {
  std::string name = op->getName().stripDialect().str();
  if (auto wgmma = dyn_cast<tile::WgmmaOp>(op)) {
    int64_t sums = std::ssize(names[wgmma.getSums()]);
    bool fragment = isa<VectorType>(wgmma.getA().getType());
    name += std::format("_{}_n{}{}", fragment ? "rs" : "ss", 2 * sums,
                        wgmma.getE5m2()         ? "_e5m2"
                        : wgmma.getTransposed() ? "_transposed"
                                                : "");
    wgmmas[name] = defineWgmma(name, sums, fragment, wgmma.getTransposed(), wgmma.getE5m2());
  } else if (!op->getAttrDictionary().empty()) {
    Lanes parameters;
    for (NamedAttribute attribute : op->getAttrDictionary())
      parameters.push_back(
          std::to_string(cast<IntegerAttr>(attribute.getValue()).getValue().getZExtValue()));
    name += "<" + llvm::join(parameters, ", ") + ">";
  }
  Lanes arguments;
  for (Value result : op->getResults())
    arguments = declare(result, result.getType());
  llvm::append_range(arguments, flatten(op->getOperands()));
  line("{}({});", name, llvm::join(arguments, ", "));
}

Lanes Emitter::rearrange(Operation *op) {
  Lanes all = flatten(op->getOperands()), result;
  if (isa<vector::FromElementsOp>(op))
    return all;
  if (auto extract = dyn_cast<vector::ExtractOp>(op))
    return {all[extract.getStaticPosition()[0]]};
  if (auto shuffle = dyn_cast<vector::ShuffleOp>(op)) {
    for (int64_t lane : shuffle.getMask())
      result.push_back(all[lane]);
    return result;
  }
  result.assign(tile::laneCount(op->getResultTypes()[0]), all.front());
  return result;
}

void Emitter::emitLoop(scf::ForOp loop) {
  auto unroll = loop->getAttrOfType<IntegerAttr>(tile::kUnrollAttr);
  std::string index = fresh();
  names[loop.getInductionVar()] = {index};
  line("#pragma unroll {}", unroll ? unroll.getInt() : 1);
  line("for (u32 {0} = {1}; (int){0} < (int){2}; {0} += {3}) {{", index,
       scalar(loop.getLowerBound()), scalar(loop.getUpperBound()), scalar(loop.getStep()));
  emitBody(*loop.getBody());
  line("}}");
}

void Emitter::emitOp(Operation *op) {
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](arith::ConstantOp constant) {
        Lanes lanes;
        if (auto dense = dyn_cast<DenseElementsAttr>(constant.getValue()))
          llvm::append_range(lanes, llvm::map_range(dense.getValues<Attribute>(), literal));
        else
          lanes = {literal(constant.getValue())};
        names[constant] = lanes;
      })
      .Case<vector::FromElementsOp, vector::ExtractOp, vector::ShuffleOp, vector::BroadcastOp>(
          [&](auto) {
            Lanes lanes = rearrange(op);
            names[op->getResult(0)] = lanes;
          })
      .Case([&](memref::AllocaOp variable) {
        declare(variable, variable.getType().getElementType());
      })
      .Case([&](memref::LoadOp load) {
        Lanes lanes = names[load.getMemRef()];
        for (std::string &lane : lanes)
          lane = define(laneType(load.getType()), lane);
        names[load] = lanes;
      })
      .Case([&](memref::StoreOp store) {
        Lanes values = names[store.getValue()];
        for (auto [variable, value] : llvm::zip_equal(names[store.getMemRef()], values))
          line("{} = {};", variable, value);
      })
      .Case([&](scf::ForOp loop) { emitLoop(loop); })
      .Case([&](scf::WhileOp loop) {
        line("for (;;) {{");
        emitBody(*loop.getBeforeBody());
        line("  if (!{}) break;", scalar(loop.getConditionOp().getCondition()));
        emitBody(*loop.getAfterBody());
        line("}}");
      })
      .Case([&](scf::IfOp branch) {
        line("if ({}) {{", scalar(branch.getCondition()));
        emitBody(*branch.thenBlock());
        if (branch.elseBlock()) {
          line("}} else {{");
          emitBody(*branch.elseBlock());
        }
        line("}}");
      })
      .Case([&](func::CallOp call) {
        line("{}({});", call.getCallee().str(), llvm::join(flatten(call.getOperands()), ", "));
      })
      .Case([&](tile::OffsetOp offset) {
        std::string address =
            definePure("char *", std::format("{} + (int){} * {}LL", scalar(offset.getBase()),
                                             scalar(offset.getIndex()), offset.getStride()));
        names[offset] = {address};
      })
      .Case([&](tile::LoadOp load) { emitLoad(load); })
      .Case([&](tile::StoreOp store) { emitStore(store); })
      .Default([&](Operation *) {
        if (isa<tile::TileDialect>(op->getDialect()))
          return emitInstruction(op);
        Type type = op->getResultTypes()[0];
        Lanes result;
        for (int64_t lane = 0; lane < tile::laneCount(type); ++lane) {
          Lanes operands;
          for (Value operand : op->getOperands())
            operands.push_back(names[operand][isa<VectorType>(operand.getType()) ? lane : 0]);
          result.push_back(definePure(laneType(type), expression(op, operands)));
        }
        names[op->getResult(0)] = result;
      });
}

void Emitter::emitBody(Block &block) {
  scopes.emplace_back();
  for (Operation &op : block.without_terminator())
    emitOp(&op);
  scopes.pop_back();
}

void Emitter::emitFunction(func::FuncOp function, bool isKernel) {
  static constexpr std::array kNames = {"rowBegin", "rowEnd", "span", "block", "scratch"};
  next = 0;
  Lanes parameters;
  for (BlockArgument argument : function.getArguments()) {
    unsigned i = argument.getArgNumber();
    std::string name =
        i < tile::kFirstBuffer ? kNames.at(i) : std::format("buffer{}", i - tile::kFirstBuffer);
    names[argument] = {name};
    if (!isKernel || (i != tile::kBlock && i != tile::kScratch))
      parameters.push_back(laneType(argument.getType()) + " " + name);
  }
  if (isKernel)
    parameters.emplace_back("char *stamps");
  std::string signature = function.getName().str() + "(" + llvm::join(parameters, ", ") + ")";
  if (isKernel) {
    line("\nextern \"C\" __global__ void __launch_bounds__({}, {})\n{} {{",
         tile::integerOf(function, tile::kThreadsAttr),
         tile::integerOf(function, tile::kResidentAttr), signature);
    line("  extern __shared__ __align__(1024) char scratch[];\n  u32 block = blockIdx.x;");
    line("  stamp_start(stamps);");
  } else {
    line("\nINLINE void {} {{", signature);
  }
  emitBody(function.front());
  if (isKernel)
    line("  stamp_end(stamps);");
  line("}}");
}

} // namespace

std::string emitSource(ArrayRef<func::FuncOp> kernels) {
  SetVector<Operation *> tasks;
  for (func::FuncOp kernel : kernels)
    kernel.walk([&](func::CallOp call) {
      tasks.insert(SymbolTable::lookupNearestSymbolFrom(call, call.getCalleeAttr()));
    });
  Emitter emitter;
  for (Operation *task : tasks)
    emitter.emitFunction(cast<func::FuncOp>(task), false);
  for (func::FuncOp kernel : kernels)
    emitter.emitFunction(kernel, true);
  return emitter.source();
}

} // namespace tenon::cuda
