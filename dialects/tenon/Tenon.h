#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/IR/SymbolTable.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

namespace tenon {

/// Whether `type` is a tensor whose only dynamic extent is the first.
bool isActivation(mlir::Type type);

/// The most rows that a step may have and still write its rings in place. A row's bits are the
/// same in all steps up to this size.
constexpr int64_t kFewRows = 8;

/// An `i64` on an op: it is needed only on the rows at most this far before a wanted one.
constexpr llvm::StringLiteral kReachAttr = "tenon.reach";

/// A string on the arguments and results of a model.
constexpr llvm::StringLiteral kNameAttr = "tenon.name";

/// A unit on a second function, which proposes the next tokens and changes no cache. Its step has
/// as many rows as it proposes, and each holds the last token drawn. See docs/models.md.
constexpr llvm::StringLiteral kDraftAttr = "tenon.draft";

/// On the module: the most tokens in a sequence, an `i64`, and the ids that end one.
constexpr llvm::StringLiteral kMaxContextAttr = "tenon.max_context";
constexpr llvm::StringLiteral kEndTokensAttr = "tenon.end_tokens";

} // namespace tenon

#include "dialects/tenon/TenonDialect.h.inc"
#include "dialects/tenon/TenonEnums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/tenon/TenonTypes.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/tenon/TenonAttrs.h.inc"
#define GET_OP_CLASSES
#include "dialects/tenon/TenonOps.h.inc"
