// Turns the LLVM dialect into machine code.
#include "codegen/cpu/Cpu.h"
#include "runtime/Error.h"
#include "runtime/Files.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Program.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <mlir/Target/LLVMIR/Export.h>

#include <mutex>

namespace tenon::cpu {
namespace {

// Schedules have already chosen the loops and the vectors, so this only cleans up after them.
constexpr const char *kPipeline =
    "always-inline,function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(loop-rotate,licm),gvn,instcombine<no-verify-fixpoint>,adce,simplifycfg)";

std::unique_ptr<llvm::TargetMachine> makeMachine(llvm::StringRef architecture) {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
  });
  llvm::Triple triple("x86_64-unknown-linux-gnu");
  std::string error;
  const llvm::Target *target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (!target)
    fail("LLVM has no x86-64 target: {}", error);
  return std::unique_ptr<llvm::TargetMachine>(
      target->createTargetMachine(triple, architecture, "", {}, llvm::Reloc::PIC_));
}

void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, kPipeline));
  passes.run(module, modules);
}

} // namespace

std::string describeToolchain(llvm::StringRef architecture) {
  return std::format("LLVM {} {} {}", LLVM_VERSION_STRING, architecture.str(), kPipeline);
}

std::string compile(mlir::ModuleOp source, llvm::StringRef architecture) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module = mlir::translateModuleToLLVMIR(source, context);
  if (!module)
    fail("a kernel could not be translated to LLVM IR");
  std::unique_ptr<llvm::TargetMachine> machine = makeMachine(architecture);
  module->setDataLayout(machine->createDataLayout());
  module->setTargetTriple(machine->getTargetTriple());
  for (llvm::Function &function : *module) {
    if (function.isDeclaration())
      continue;
    function.addFnAttr("prefer-vector-width", "512");
    if (function.hasInternalLinkage())
      function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
  optimize(*module, *machine);

  llvm::SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile))
    fail("LLVM cannot write object files for {}", architecture.str());
  passes.run(*module);
  return std::string(object);
}

std::string link(llvm::ArrayRef<std::string> objects) {
  llvm::SmallString<128> name;
  if (std::error_code error = llvm::sys::fs::createUniqueDirectory("tenon", name))
    fail("cannot make a temporary folder: {}", error.message());
  std::filesystem::path folder = std::string(name);
  llvm::scope_exit remove([&] { std::ignore = llvm::sys::fs::remove_directories(name); });

  std::string library = folder / "kernels.so";
  std::vector<std::string> words = {TENON_LINKER, "-shared", "-s", "-o", library};
  for (const std::string &object : objects) {
    words.push_back(folder / std::format("{}.o", words.size()));
    writeFileAtomically(words.back(), object);
  }
  std::string error;
  if (llvm::sys::ExecuteAndWait(TENON_LINKER, llvm::to_vector_of<llvm::StringRef>(words), {}, {}, 0,
                                0, &error) != 0)
    fail("the linker '{}' failed. {}", TENON_LINKER, error);
  return readFile(library);
}

} // namespace tenon::cpu
