// What a model family is given, and what it fills in.
#pragma once

#include "compiler/import/Config.h"
#include "runtime/artifact/Artifact_generated.h"

#include <mlir/IR/BuiltinOps.h>

namespace tenon {
class Checkpoint;
}

namespace tenon::models {

struct Import {
  Config config;
  /// Null when a checkpoint is yet to be made. Weights then have their released types.
  const Checkpoint *checkpoint;
  /// Whether the model also returns values from inside each layer.
  bool taps;
  /// Empty at first.
  mlir::ModuleOp module;
  /// Comes with the tokenizer, the weights' path and the revision that the user asked for, if any.
  fb::ArtifactT &artifact;
  /// For a GGUF file that is yet to be made: its type or mix of types, such as `q4_k_m`.
  std::string mix;
  /// Whether to build the draft head too. A family that does adds a function with `kDraftAttr`.
  bool draftHead = false;
  /// Set by a family whose head is its embedding.
  bool tied = false;
};

struct Family {
  /// Its values of `model_type`.
  std::vector<std::string_view> modelTypes;
  void (*build)(Import &);
};

} // namespace tenon::models
