// Turns what the user named into tenon IR.
#pragma once

#include "runtime/artifact/Artifact_generated.h"

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OwningOpRef.h>

namespace llvm {
class SourceMgr;
}

namespace tenon::driver {

struct InputOptions {
  /// A checkpoint folder, a config.json, a GGUF file, a Hub name or a .mlir file.
  std::string model;
  /// The checkpoint, if it is not beside the config.
  std::string weights;
  std::string revision;
  bool taps = false;
  bool draftHead = false;
  /// Reads no checkpoint, and gives the weights their released types.
  bool configOnly = false;
  /// With `configOnly`: a format to give them in place of those types.
  std::string format;
};

/// Also fills in where the model came from and its text. Checks the weights against the
/// checkpoint's headers. Returns null after a diagnostic, whose source is then in `sources`.
mlir::OwningOpRef<mlir::ModuleOp> loadModel(const InputOptions &options, mlir::MLIRContext &context,
                                            llvm::SourceMgr &sources, fb::ArtifactT &artifact);

} // namespace tenon::driver
