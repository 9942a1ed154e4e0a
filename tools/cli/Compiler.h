// Handing work over to `tenon-compile`, which is installed beside this program.
#pragma once

#include "runtime/artifact/Artifact_generated.h"

#include <filesystem>
#include <string>
#include <vector>

namespace tenon::cli {

/// Replaces this process with the compiler.
[[noreturn]] void becomeCompiler(std::vector<std::string> arguments);

/// The compiler failed, and has said why.
struct CompilerFailed : std::exception {};

/// Reads an artifact, or compiles a checkpoint, a Hub name or a `.mlir` file for `target`, which
/// may be empty. It compiles every time, so nothing can go stale: the kernel cache makes it quick.
/// `weights`, if not empty, is the checkpoint of a `.mlir` file.
std::unique_ptr<fb::ArtifactT> readOrCompile(const std::string &model, const std::string &target,
                                             const std::filesystem::path &weights,
                                             bool draftHead = false);

} // namespace tenon::cli
