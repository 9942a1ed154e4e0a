#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Error.h>

#include <string>

namespace tenon {

/// What the cost model knows of a machine.
struct Target {
  /// `cpu` means this machine's instruction set, and `cpu:x86-64-v3`, say, that one.
  static llvm::Expected<Target> parse(llvm::StringRef name);

  /// The step sizes that get a program of their own, ending with 0 for all larger ones.
  llvm::ArrayRef<int64_t> stepRows() const;

  /// With it come permutations of lanes, and conversions from float16.
  bool hasAvx2() const { return architecture == "x86-64-v3" || architecture == "x86-64-v4"; }

  std::string name;
  /// The x86-64 level, for `cpu`.
  std::string architecture;
  bool gpu = false;
  /// Blocks that run side by side, one to a core.
  int64_t cores = 0;
  /// Threads in a block, unless its schedule asks for others.
  int64_t threads = 0;
  /// Values that one thread handles at a time.
  int64_t lanes = 0;
  /// Float32 values that fit in a thread's vector registers.
  int64_t registerFloats = 0;
  /// The most scratch that one block may have.
  int64_t scratchBytes = 0;
  /// How fast memory can be read.
  int64_t bytesPerNanosecond = 0;
};

} // namespace tenon
