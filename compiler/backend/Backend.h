// From decomposed models to the code and launches of an artifact.
#pragma once

#include "codegen/Target.h"
#include "runtime/artifact/Artifact_generated.h"

#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/PassManager.h>

namespace tenon {

enum class Stage : uint8_t { Fused, Tiled, Plan };

void registerBackendDialects(mlir::DialectRegistry &registry);
void registerBackendPasses();

void buildBackend(mlir::OpPassManager &passes, const Target &target, Stage until);

std::string emitCudaSource(mlir::ModuleOp planned, const Target &target);

/// Compiles the kernels, through the kernel cache. `ports` has the caches, inputs and outputs.
std::unique_ptr<fb::TargetT> emitTarget(mlir::ModuleOp planned, const Target &target,
                                        const fb::ArtifactT &ports);

} // namespace tenon
