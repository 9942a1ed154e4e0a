// The part of an artifact that all its targets share.
#pragma once

#include "runtime/artifact/Artifact_generated.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tenon::driver {

/// Fills in the ports, caches and limits of `model`, whose layers have been inlined.
void describeInterface(mlir::func::FuncOp model, fb::ArtifactT &artifact);

} // namespace tenon::driver
