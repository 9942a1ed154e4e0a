// The `.tenon` file: a header with a version and a checksum, then an Artifact FlatBuffer.
#pragma once

#include "runtime/artifact/Artifact_generated.h"

#include <filesystem>

namespace tenon {

/// Raise it whenever Artifact.fbs or Abi.h changes what a file means.
constexpr uint32_t kArtifactVersion = 2;
constexpr uint32_t kOldestArtifactVersion = 1;

/// What it returns has passed `validateArtifact`.
std::unique_ptr<fb::ArtifactT> readArtifact(const std::filesystem::path &path);

/// Validates the artifact, then writes it atomically.
void writeArtifact(const std::filesystem::path &path, const fb::ArtifactT &artifact);

/// Fails unless every index and size is in range, so that the runtime need not check them again.
void validateArtifact(const fb::ArtifactT &artifact);

} // namespace tenon
