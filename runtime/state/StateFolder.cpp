#include "runtime/state/StateFolder.h"

#include "runtime/Hash.h"
#include "runtime/text/Regex.h"

namespace fs = std::filesystem;

namespace tenon {
namespace {

/// Fewer tokens are computed faster than they are read.
constexpr int32_t kLeastTokens = 64;

std::string nameOf(const Prefix &prefix, const Identity &identity) {
  std::string_view tokens(reinterpret_cast<const char *>(prefix.tokens.data()),
                          prefix.length * sizeof(int32_t));
  uint64_t seed = identity.weights + identity.arithmetic + identity.code + prefix.floor;
  return std::format("prefix-{:016x}.state", xxh3(tokens, seed));
}

} // namespace

StateFolder::StateFolder(Model &model, fs::path path, int64_t mostBytes, Report report)
    : model(model), identity(model), folder(std::move(path)), mostBytes(mostBytes),
      report(std::move(report)) {
  std::error_code error;
  if (fs::create_directories(folder, error))
    fs::permissions(folder, fs::perms::owner_all, error);
  if (error)
    fail("cannot make the folder '{}': {}", folder.string(), error.message());
  // Nothing else in the folder is touched. What a killed process left half written is taken too.
  text::Regex own(R"(\Aprefix-[0-9a-f]{16}\.state(\.[0-9a-f]{8}\.partial)?\z)");
  std::multimap<fs::file_time_type, fs::directory_entry> files;
  for (const fs::directory_entry &file : fs::directory_iterator(folder))
    if (std::string name = file.path().filename().string();
        file.is_regular_file() && std::ranges::all_of(name, isascii) && own.find(name))
      files.emplace(file.last_write_time(), file);
  for (const fs::directory_entry &file : files | std::views::values) {
    Entry &entry = entries.emplace_front(file.path(), static_cast<int64_t>(file.file_size()));
    try {
      if (StateFile state(file.path()); state.isCurrent(identity))
        entry.prefix = std::move(state.prefix);
    } catch (const Error &failure) {
      this->report(failure.what());
    }
  }
  makeRoom(0);
}

void StateFolder::remove(std::list<Entry>::iterator entry) {
  std::error_code alreadyGone;
  fs::remove(entry->path, alreadyGone);
  entries.erase(entry);
}

void StateFolder::makeRoom(int64_t bytes) {
  for (const Entry &entry : entries)
    bytes += entry.bytes;
  while (bytes > mostBytes && !entries.empty()) {
    bytes -= entries.back().bytes;
    remove(std::prev(entries.end()));
  }
}

void StateFolder::recall(Sequence &sequence, std::span<const int32_t> tokens, int64_t room) {
  // A file is read whole.
  auto gain = [&](const Entry &entry) {
    return entry.prefix.length <= room ? entry.prefix.reusable(tokens) - sequence.length() : 0;
  };
  auto best = std::ranges::max_element(entries, {}, gain);
  if (best == entries.end() || gain(*best) < kLeastTokens)
    return;
  try {
    StateFile(best->path).restore(sequence, identity);
    sequence.recall(tokens);
    entries.splice(entries.begin(), entries, best);
    std::error_code onlyAHint;
    fs::last_write_time(best->path, fs::file_time_type::clock::now(), onlyAHint);
  } catch (const Error &failure) {
    report(failure.what());
    remove(best);
    sequence.unsettled = false;
    sequence.truncate(0);
    sequence.recall(tokens);
  }
}

bool StateFolder::saveOne(const std::function<bool()> &goesOn) {
  const std::list<SequenceState> &snapshots = model.pool.snapshots();
  std::vector<std::string> names;
  for (const SequenceState &state : snapshots)
    names.push_back(nameOf(state, identity));
  std::erase_if(tried,
                [&](const std::string &name) { return !std::ranges::contains(names, name); });
  // The newest is written last, so that it stays longest.
  for (auto [state, name] : std::views::zip(snapshots, names) | std::views::reverse) {
    if (state.length < kLeastTokens || std::ranges::contains(tried, name))
      continue;
    tried.push_back(name);
    int64_t bytes = savedBytes(model, state);
    if (bytes > mostBytes || std::ranges::any_of(entries, [&](const Entry &entry) {
          return entry.prefix.covers(state);
        }))
      continue;
    try {
      makeRoom(bytes);
      if (!saveState(model, identity, state, {}, folder / name,
                     {.durable = false, .goesOn = goesOn})) {
        tried.pop_back();
        return false;
      }
      for (auto next = entries.begin(); next != entries.end();)
        if (auto entry = next++; entry->path == folder / name)
          entries.erase(entry);
        else if (entry->prefix.length > 0 && state.covers(entry->prefix))
          remove(entry);
      entries.emplace_front(folder / name, bytes, state);
    } catch (const Error &failure) {
      report(failure.what());
    }
    return true;
  }
  return false;
}

} // namespace tenon
