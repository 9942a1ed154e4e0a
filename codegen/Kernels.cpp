#include "codegen/Kernels.h"

#include "codegen/cpu/Cpu.h"
#include "codegen/cuda/Cuda.h"
#include "runtime/Error.h"
#include "runtime/Files.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <mlir/IR/Threading.h>

#include <atomic>
#include <print>

using namespace mlir;

namespace tenon {
namespace {

std::string digest(StringRef bytes) {
  return llvm::toHex(llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(bytes)), true);
}

/// The cache only saves time, so a failure to use it is no more than a warning.
void tryCache(function_ref<void(const std::filesystem::path &folder)> use) {
  try {
    use(cacheFolder() / "kernels");
  } catch (const Error &error) {
    static std::atomic_flag warned;
    if (!warned.test_and_set())
      std::print(stderr,
                 "warning: the kernel cache is not usable ({}). Set TENON_CACHE_DIR to a "
                 "writable folder.\n",
                 error.what());
  }
}

/// An entry starts with the digest of its code, so that a damaged one is made again.
std::string throughCache(const std::string &toolchain, const std::string &source,
                         function_ref<std::string()> compile) {
  std::string key = digest(toolchain + '\0' + source);
  std::string entry;
  tryCache([&](const std::filesystem::path &folder) {
    if (std::error_code missing; std::filesystem::exists(folder / key, missing))
      entry = readFile(folder / key);
  });
  if (StringRef code = StringRef(entry).substr(key.size()); entry.starts_with(digest(code)))
    return code.str();
  std::string code = compile();
  tryCache([&](const std::filesystem::path &folder) {
    std::error_code reportedByTheWrite;
    std::filesystem::create_directories(folder, reportedByTheWrite);
    writeFileAtomically(folder / key, digest(code) + code);
  });
  return code;
}

std::string compileKernel(func::FuncOp kernel, const Target &target) {
  if (target.gpu) {
    std::string source = cuda::emitSource(kernel);
    return throughCache(cuda::describeToolchain(target.name), source,
                        [&] { return cuda::compile(source, target.name); });
  }
  // The key is taken after lowering, so that it also covers how this compiler lowers.
  OwningOpRef<ModuleOp> module = cpu::isolate(kernel);
  cpu::lowerToLlvm(*module);
  std::string source;
  llvm::raw_string_ostream stream(source);
  module->print(stream, OpPrintingFlags().assumeVerified());
  return throughCache(cpu::describeToolchain(target.architecture), source,
                      [&] { return cpu::compile(*module, target.architecture); });
}

} // namespace

std::vector<std::string> compileKernels(ArrayRef<func::FuncOp> kernels, const Target &target) {
  MLIRContext *context = func::FuncOp(kernels.front()).getContext();
  context->loadAllAvailableDialects();
  std::vector<std::string> code(kernels.size()), errors(kernels.size());
  parallelFor(context, 0, kernels.size(), [&](size_t i) {
    try {
      code[i] = compileKernel(kernels[i], target);
    } catch (const std::exception &error) {
      errors[i] = error.what();
    }
  });
  for (const std::string &error : errors)
    if (!error.empty())
      throw Error(error);
  return target.gpu ? code : std::vector{cpu::link(code)};
}

} // namespace tenon
