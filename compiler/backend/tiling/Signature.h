#pragma once

#include "compiler/backend/tiling/Task.h"

namespace tenon::backend {

/// All that the code of a fused op depends on. Fused ops with the same `key` share their tasks, and
/// their `subjects` correspond in order.
struct Signature {
  Signature(FusedOp fused, int64_t maxRows, const SymbolTable &symbols);

  /// As `key`, but the same in every run of the compiler. It is slower to make.
  static std::string digest(FusedOp fused, int64_t maxRows, const SymbolTable &symbols);

  std::string key;
  SetVector<llvm::PointerUnion<Value, Operation *>> subjects;

private:
  Signature(FusedOp fused, int64_t maxRows, const SymbolTable &symbols, bool spelled);
};

} // namespace tenon::backend
