// The checkpoint tensors that a model's weights are made from.
#pragma once

#include "dialects/tenon/Tenon.h"
#include "runtime/artifact/Artifact_generated.h"

#include <mlir/IR/BuiltinOps.h>

namespace tenon {

/// Throws `Error` for a type that an artifact cannot name.
fb::Element elementOf(mlir::Type type);
mlir::Type typeFor(fb::Element element, mlir::MLIRContext *context);

/// Of one slice, for a weight that gives its sources' own types.
int64_t sourceBytes(WeightOp weight, size_t index);

/// The sources of `weight`, with the shapes of one slice.
std::vector<std::unique_ptr<fb::SourceT>> describeSources(WeightOp weight);

/// The weights of `model` as the checkpoint holds them, each once and none packed.
std::vector<std::unique_ptr<fb::WeightT>> listWeights(mlir::ModuleOp model);

} // namespace tenon
