// The formats that released checkpoints and their caches use.
#pragma once

#include "compiler/import/Format.h"
#include "runtime/artifact/Artifact_generated.h"

namespace tenon::models {

/// E4M3 with a power-of-two scale for each 32 by 32 tile.
constexpr llvm::StringLiteral kFp8Tiles = "fp8_tiles";
/// E4M3 with a power-of-two scale for each 32 values of a row.
constexpr llvm::StringLiteral kFp8Rows = "fp8_rows";
/// E2M1 with a power-of-two scale for each 32 values of a row.
constexpr llvm::StringLiteral kFp4Rows = "fp4_rows";
/// E2M1 with an E4M3 scale for each 16 values of a row.
constexpr llvm::StringLiteral kFp4FineRows = "fp4_fine_rows";

/// One of those four.
Format namedFormat(mlir::MLIRContext *context, llvm::StringRef name);

/// A small float times a scale: FP8 by block, channel or tensor, and MXFP4.
Format scaledFloats(mlir::Type code, Plane scales);
/// The same with an encoder, for E4M3 and a float32 scale for each `block` values of a row.
Format fp8Encoder(mlir::MLIRContext *context, int64_t block);

/// The sources are the codes, their scales and one float32, which `divides` or multiplies all.
Format nvfp4(mlir::MLIRContext *context, bool divides);

/// compressed-tensors' packed integers. Any zero points are a third source.
Format int4(Plane scales, bool hasZeros);

/// bitsandbytes' indices into a codebook, with a scale for each `block` values of the flattened
/// tensor. The sources are the codes, the scales and last the codebook. If scales are `nested` in
/// blocks of that many, then their own scales, their codebook and their offset come in between.
Format codebookFormat(mlir::MLIRContext *context, int64_t bits, int64_t block, int64_t nested,
                      int64_t width);

/// One of GGUF's types of block. In GgufFormats.cpp.
Format ggufFormat(mlir::MLIRContext *context, fb::Element type);

/// The codebook of a kind that bitsandbytes knows: `nf4`, `fp4` or `dynamic`.
std::vector<float> standardCodebook(llvm::StringRef kind);

} // namespace tenon::models
