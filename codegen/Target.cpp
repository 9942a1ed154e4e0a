#include "codegen/Target.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>

#include <array>

namespace tenon {

static std::string hostLevel() {
  llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  auto has = [&](std::initializer_list<const char *> names) {
    return llvm::all_of(names, [&](const char *name) { return features.lookup(name); });
  };
  if (has({"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}))
    return "x86-64-v4";
  if (has({"avx2", "bmi2", "fma", "f16c", "lzcnt", "movbe"}))
    return "x86-64-v3";
  return has({"sse4.2", "popcnt"}) ? "x86-64-v2" : "x86-64";
}

llvm::Expected<Target> Target::parse(llvm::StringRef name) {
  if (name == "sm_90a")
    return Target{.name = name.str(),
                  .gpu = true,
                  .cores = 132,
                  .threads = 256,
                  .lanes = 8,
                  .registerFloats = 64,
                  .scratchBytes = 227L * 1024,
                  .bytesPerNanosecond = 3000};
  auto [base, given] = name.split(':');
  std::string level = given.empty() ? hostLevel() : given.str();
  if (base != "cpu" ||
      !llvm::is_contained<std::string>({"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"}, level))
    return llvm::createStringError("unknown target '" + name +
                                   "': the targets are cpu, cpu:x86-64[-v2|-v3|-v4] and sm_90a");
  return Target{.name = "cpu",
                .architecture = level,
                .cores = 16,
                .threads = 1,
                .lanes = 16,
                .registerFloats = level == "x86-64-v4" ? 512 : 128,
                .scratchBytes = 8L * 1024 * 1024,
                .bytesPerNanosecond = 50};
}

llvm::ArrayRef<int64_t> Target::stepRows() const {
  // On a GPU, one row is few enough for every block to repeat a prologue, and up to 32 are still
  // bound by the weights.
  static constexpr std::array<int64_t, 4> kOnGpu = {1, 8, 32, 0};
  static constexpr std::array<int64_t, 2> kOnCpu = {8, 0};
  return gpu ? llvm::ArrayRef(kOnGpu) : llvm::ArrayRef(kOnCpu);
}

} // namespace tenon
