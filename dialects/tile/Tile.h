#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/InferTypeOpInterface.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

namespace tenon::tile {

/// The arguments that every task and kernel starts with. Its buffers follow.
enum Argument : uint8_t { kRowBegin, kRowEnd, kSpan, kBlock, kScratch, kFirstBuffer };

// Integers on a function.
constexpr llvm::StringLiteral kThreadsAttr = "tile.threads";
constexpr llvm::StringLiteral kScratchAttr = "tile.scratch_bytes";
/// How many blocks must fit in a multiprocessor's registers.
constexpr llvm::StringLiteral kResidentAttr = "tile.resident_blocks";
/// Marks a task that can run in a relay, and one that starts the next launch only after its wait.
constexpr llvm::StringLiteral kRelaysAttr = "tile.relays", kStartsLateAttr = "tile.starts_late";
/// Strings on a function: the model's ops that it carries out.
constexpr llvm::StringLiteral kFusedAttr = "tile.fused";
/// Marks the function that makes seeded weights.
constexpr llvm::StringLiteral kFillAttr = "tile.fill";
/// An integer on an `scf.for`.
constexpr llvm::StringLiteral kUnrollAttr = "tile.unroll";

/// The integer attribute `name` of `op`.
int64_t integerOf(mlir::Operation *op, llvm::StringRef name);

/// The length of a vector type, or 1.
int64_t laneCount(mlir::Type type);

} // namespace tenon::tile

#include "dialects/tile/TileDialect.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/tile/TileTypes.h.inc"
#define GET_OP_CLASSES
#include "dialects/tile/TileOps.h.inc"
