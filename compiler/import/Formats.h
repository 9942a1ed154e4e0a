// The formats that released checkpoints and their caches use.
#pragma once

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OwningOpRef.h>

namespace tenon::models {

/// E4M3 with a power-of-two scale for each 32 by 32 tile.
constexpr llvm::StringLiteral kFp8Tiles = "fp8_tiles";
/// E4M3 with a power-of-two scale for each 32 values of a row.
constexpr llvm::StringLiteral kFp8Rows = "fp8_rows";
/// E2M1 with a power-of-two scale for each 32 values of a row.
constexpr llvm::StringLiteral kFp4Rows = "fp4_rows";
/// E2M1 with an E4M3 scale for each 16 values of a row.
constexpr llvm::StringLiteral kFp4FineRows = "fp4_fine_rows";

/// A module with a `tenon.format` for each of these.
mlir::OwningOpRef<mlir::ModuleOp> parseFormats(mlir::MLIRContext *context);

} // namespace tenon::models
