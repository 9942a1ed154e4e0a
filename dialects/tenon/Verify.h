// What the dialect's verifiers share.
#pragma once

#include "dialects/tenon/Shapes.h"
#include "dialects/tenon/Tenon.h"

namespace tenon {

/// A run of checks on one op. Only the first that fails is reported.
class Checks {
public:
  explicit Checks(mlir::Operation *op) : op(op) {}

  Checks &that(bool holds, const llvm::Twine &complaint);
  /// The checks on values pass for an optional operand that is absent.
  Checks &rank(llvm::StringRef role, mlir::Value value, int64_t rank);
  Checks &shape(llvm::StringRef role, mlir::Value value, llvm::ArrayRef<int64_t> shape);
  Checks &element(llvm::StringRef role, mlir::Value value, mlir::Type type);
  /// That a row of `value` has at least one axis.
  Checks &vectors(llvm::StringRef role, mlir::Value value);
  Checks &isWeight(llvm::StringRef role, mlir::Value value);
  /// That `region` takes `arguments` and yields `results`.
  Checks &signature(llvm::StringRef role, mlir::Region &region, mlir::TypeRange arguments,
                    mlir::TypeRange results);

  operator mlir::LogicalResult() const { return mlir::success(ok); }

private:
  mlir::InFlightDiagnostic refuse();

  mlir::Operation *op;
  bool ok = true;
};

/// Whether a checkpoint or a cache can hold elements of `type`.
bool isStorable(mlir::Type type);

/// The declaration of `name`. Like the lookups below, it reports an error if it returns null.
template <typename Declaration>
Declaration lookup(mlir::Operation *user, mlir::SymbolTableCollection &symbols,
                   mlir::FlatSymbolRefAttr name) {
  auto found = symbols.lookupNearestSymbolFrom<Declaration>(user, name);
  if (!found)
    user->emitOpError() << "refers to " << name << ", which is not a '"
                        << Declaration::getOperationName() << "'";
  return found;
}

CacheOp lookupCache(mlir::Operation *user, mlir::SymbolTableCollection &symbols, mlir::Value view);
CacheOp lookupRing(mlir::Operation *user, mlir::SymbolTableCollection &symbols, mlir::Value view);

/// A format that can encode rows of `width` values.
FormatOp lookupEncoder(mlir::Operation *user, mlir::SymbolTableCollection &symbols,
                       mlir::FlatSymbolRefAttr name, int64_t width, mlir::Value codebook = {});

/// Adds a note that points at `cache` to `error`.
mlir::LogicalResult withDeclaration(mlir::InFlightDiagnostic error, CacheOp cache);

} // namespace tenon
