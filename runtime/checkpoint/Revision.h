#pragma once

#include "runtime/artifact/Artifact_generated.h"

#include <filesystem>
#include <optional>

namespace tenon {

/// The revision that the checkpoint's files belong to, if any mark matches. Fails if they belong
/// to several.
std::optional<std::string>
detectRevision(const std::filesystem::path &folder,
               const std::vector<std::unique_ptr<fb::RevisionMarkT>> &marks);

} // namespace tenon
