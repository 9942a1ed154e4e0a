#include "codegen/cuda/Cuda.h"
#include "runtime/Error.h"

#ifdef TENON_HAS_NVRTC

#include <llvm/ADT/ScopeExit.h>
#include <nvrtc.h>

namespace tenon::cuda {

static std::vector<std::string> optionsFor(llvm::StringRef target) {
  // Without contraction, an op gives the same bits in every kernel that it is fused into.
  return {"--gpu-architecture=" + target.str(), "--std=c++17", "--fmad=false",
          "--diag-suppress=177,549,550"};
}

static void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS)
    fail("NVRTC failed: {}", nvrtcGetErrorString(result));
}

std::string describeToolchain(llvm::StringRef target) {
  int major = 0, minor = 0;
  check(nvrtcVersion(&major, &minor));
  return std::format("NVRTC {}.{} {}", major, minor, llvm::join(optionsFor(target), " "));
}

std::string compile(const std::string &source, llvm::StringRef target) {
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
  llvm::scope_exit destroy([&] { nvrtcDestroyProgram(&program); });
  auto fetch = [&](auto getSize, auto get) {
    size_t size = 0;
    check(getSize(program, &size));
    std::string bytes(size, '\0');
    check(get(program, bytes.data()));
    return bytes;
  };

  std::vector<std::string> options = optionsFor(target);
  auto words = llvm::map_to_vector(options, [](const std::string &word) { return word.c_str(); });
  nvrtcResult result = nvrtcCompileProgram(program, static_cast<int>(words.size()), words.data());
  std::string log = fetch(nvrtcGetProgramLogSize, nvrtcGetProgramLog);
  // ptxas only remarks on it when it drops `setmaxnreg` or runs `wgmma` one at a time.
  if (result != NVRTC_SUCCESS || llvm::StringRef(log).contains("Potential Performance Loss"))
    fail("NVRTC could not compile a kernel:\n{}", log.c_str());
  return fetch(nvrtcGetCUBINSize, nvrtcGetCUBIN);
}

} // namespace tenon::cuda

#else

namespace tenon::cuda {

std::string describeToolchain(llvm::StringRef target) {
  fail("cannot compile for {}: this build has the cpu target only, because it found no CUDA "
       "toolkit. Install one and build again.",
       target.str());
}

std::string compile(const std::string &, llvm::StringRef target) {
  return describeToolchain(target);
}

} // namespace tenon::cuda

#endif
