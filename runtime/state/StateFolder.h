#pragma once

#include "runtime/state/StateFile.h"

namespace tenon {

/// Snapshots on disk, so that they outlive the process. It is only a cache: a file that cannot be
/// read or written costs time, and is reported.
class StateFolder {
public:
  using Report = std::function<void(std::string_view)>;

  /// Makes the folder, for its owner alone, if it is not there.
  StateFolder(Model &model, std::filesystem::path folder, int64_t mostBytes, Report report);

  /// Makes the sequence a longer prefix of `tokens`, if a file has one that is worth reading. The
  /// caches have `room` for so many tokens.
  void recall(Sequence &sequence, std::span<const int32_t> tokens, int64_t room);
  /// Writes one of the model's snapshots that no file covers. Returns false if there is none, or if
  /// `goesOn` cut it short.
  bool saveOne(const std::function<bool()> &goesOn = [] { return true; });

private:
  struct Entry {
    std::filesystem::path path;
    int64_t bytes;
    /// Empty for a file that this model cannot use, which only takes room.
    Prefix prefix;
  };

  void remove(std::list<Entry>::iterator entry);
  void makeRoom(int64_t bytes);

  Model &model;
  Identity identity;
  std::filesystem::path folder;
  int64_t mostBytes;
  Report report;
  /// The most recently used comes first.
  std::list<Entry> entries;
  /// The names of snapshots in memory that have had their turn, whether or not a file remains.
  std::vector<std::string> tried;
};

} // namespace tenon
