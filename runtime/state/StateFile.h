// A sequence in a file. docs/state.md has the layout.
#pragma once

#include "runtime/model/Sequence.h"

namespace tenon {

/// Raised whenever the meaning of the caches changes, even if their layout does not.
constexpr uint32_t kStateVersion = 1;

/// Hashes of all that a sequence's caches depend on.
struct Identity {
  explicit Identity(const Model &model);
  Identity() = default;

  /// If either differs, it is another model.
  uint64_t weights = 0, arithmetic = 0;
  /// Of the compiled target. If only this differs, the tokens still hold.
  uint64_t code = 0;
};

struct SaveOptions {
  /// Whether the file reaches the disk before it takes its name.
  bool durable = true;
  /// Asked now and then. If it says no, the file is given up.
  std::function<bool()> goesOn;
};

/// `pending` are tokens that follow the rows. The file appears whole or not at all. Returns false
/// if it was given up.
bool saveState(Model &model, const Identity &identity, const SequenceState &state,
               std::span<const int32_t> pending, const std::filesystem::path &path,
               const SaveOptions &options = {});

/// The size of that file, with nothing pending.
int64_t savedBytes(const Model &model, const SequenceState &state);

class StateFile {
public:
  /// Fails unless the file has the right size, and its header and tokens are whole.
  explicit StateFile(const std::filesystem::path &path);

  /// Whether its caches are the ones that this model would compute.
  bool isCurrent(const Identity &identity) const;

  /// Replaces the sequence, and returns the tokens that are yet to be fed: all of them unless the
  /// caches are current. A file that is refused changes nothing.
  std::span<const int32_t> restore(Sequence &sequence, const Identity &identity) const;

  Prefix prefix;

private:
  std::string name;
  MappedFile file;
  uint32_t version;
  Identity savedBy;
  std::string_view rows;
};

} // namespace tenon
