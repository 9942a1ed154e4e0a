#include "runtime/checkpoint/Revision.h"

#include "runtime/Error.h"
#include "runtime/Files.h"
#include "runtime/Hash.h"

#include <map>

namespace fs = std::filesystem;

namespace tenon {
namespace {

std::string digestOf(const fs::path &file) {
  // The Hub's cache names a large file by its SHA-256, which saves reading gigabytes.
  fs::path blob = fs::canonical(file);
  std::string name = blob.filename().string();
  if (blob.parent_path().filename() == "blobs" && name.size() == 64)
    return name;
  return sha256Hex(MappedFile(file).bytes());
}

} // namespace

std::optional<std::string>
detectRevision(const fs::path &folder,
               const std::vector<std::unique_ptr<fb::RevisionMarkT>> &marks) {
  std::map<std::string, std::string> digests;
  const fb::RevisionMarkT *found = nullptr;
  for (const auto &mark : marks) {
    if (!fs::exists(folder / mark->file))
      continue;
    std::string &digest = digests[mark->file];
    if (digest.empty())
      digest = digestOf(folder / mark->file);
    if (digest != mark->sha256)
      continue;
    if (found && found->revision != mark->revision)
      fail("'{}' mixes two revisions: {} is from {} and {} is from {}. Download one of them again.",
           folder.string(), found->file, found->revision, mark->file, mark->revision);
    found = mark.get();
  }
  return found ? std::optional(found->revision) : std::nullopt;
}

} // namespace tenon
