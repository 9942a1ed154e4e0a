// The cache is laid out as huggingface_hub does it, so that the two share downloads:
//
//   models--ORG--NAME/refs/main             the commit
//   models--ORG--NAME/blobs/HASH            a file's content
//   models--ORG--NAME/snapshots/COMMIT/FILE a link to the blob

#include "compiler/hub/Hub.h"

#include "compiler/hub/Http.h"
#include "compiler/hub/ProgressBar.h"
#include "runtime/Error.h"
#include "runtime/Files.h"

#include <nlohmann/json.hpp>

#include <strings.h>

#include <algorithm>
#include <map>
#include <optional>
#include <print>
#include <set>

namespace tenon {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr const char *kConfig = "config.json";
constexpr const char *kWeights = "model.safetensors";
constexpr const char *kIndex = "model.safetensors.index.json";
constexpr std::array kOptionalFiles = {"generation_config.json", "tokenizer.json",
                                       "tokenizer_config.json", "chat_template.jinja", kIndex};

std::optional<std::string> variable(const char *name) {
  const char *value = std::getenv(name);
  return value && *value ? std::optional(value) : std::nullopt;
}

std::string firstWord(const std::string &text) {
  return text.substr(0, text.find_first_of(" \t\r\n"));
}

struct Settings {
  fs::path cache;
  std::string endpoint;
  std::string token;
  bool offline;
};

Settings readSettings() {
  fs::path caches = variable("XDG_CACHE_HOME").value_or(variable("HOME").value_or(".") + "/.cache");
  fs::path home = variable("HF_HOME").value_or(caches / "huggingface");
  fs::path tokenFile = variable("HF_TOKEN_PATH").value_or(home / "token");
  std::optional<std::string> token = variable("HF_TOKEN");
  if (!token && exists(tokenFile))
    token = readFile(tokenFile);
  std::string endpoint = variable("HF_ENDPOINT").value_or("https://huggingface.co");
  if (endpoint.ends_with('/'))
    endpoint.pop_back();
  std::string offline = variable("HF_HUB_OFFLINE").value_or("");
  auto isOffline = [&](const char *yes) { return strcasecmp(offline.c_str(), yes) == 0; };
  return {.cache = fs::absolute(variable("HF_HUB_CACHE").value_or(home / "hub")),
          .endpoint = endpoint,
          .token = firstWord(token.value_or("")),
          .offline = std::ranges::any_of(std::array{"1", "on", "yes", "true"}, isOffline)};
}

/// Whether `name` is safe as one part of a path or a URL.
bool isPlainName(std::string_view name) {
  return !name.empty() && name.front() != '.' && std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) || c == '-' || c == '_' || c == '.';
  });
}

std::string plainName(const std::string &name) {
  if (!isPlainName(name))
    fail("the Hub gave '{}' where a file name or a hash belongs", name);
  return name;
}

/// The files that hold a snapshot's tensors. Other safetensors are usually second copies.
std::set<std::string> weightFiles(const fs::path &snapshot) {
  if (!exists(snapshot / kIndex))
    return {kWeights};
  std::set<std::string> shards;
  json index = json::parse(readFile(snapshot / kIndex));
  for (const json &shard : index.at("weight_map"))
    shards.insert(plainName(shard));
  return shards;
}

class Repository {
public:
  explicit Repository(std::string_view name)
      : name(name), settings(readSettings()),
        folder(settings.cache / ("models--" + std::string(name).replace(name.find('/'), 1, "--"))) {
  }

  fs::path resolve() const {
    if (settings.offline) {
      if (std::optional<fs::path> snapshot = cachedSnapshot())
        return *snapshot;
      fail("HF_HUB_OFFLINE is set, and '{}' is not all in the cache at '{}'", name,
           settings.cache.string());
    }
    std::string commit;
    try {
      commit = plainName(ask("revision/main").at("sha"));
    } catch (const Error &error) {
      std::optional<fs::path> snapshot = cachedSnapshot();
      if (!snapshot)
        throw;
      std::println(stderr, "warning: using the cached '{}': {}", name, error.what());
      return *snapshot;
    }
    download(commit);
    // Last, so that an interrupted update leaves the earlier snapshot in use.
    if (cachedCommit() != commit) {
      create_directories(folder / "refs");
      writeFileAtomically(folder / "refs/main", commit);
    }
    return folder / "snapshots" / commit;
  }

private:
  json ask(const std::string &question) const {
    std::string body;
    hub::httpGet(std::format("{}/api/models/{}/{}", settings.endpoint, name, question),
                 settings.token, [&](std::string_view bytes) { body += bytes; });
    return json::parse(body);
  }

  std::string cachedCommit() const {
    return exists(folder / "refs/main") ? firstWord(readFile(folder / "refs/main")) : "";
  }

  /// The latest snapshot, if it has all that a model cannot do without.
  std::optional<fs::path> cachedSnapshot() const {
    fs::path snapshot = folder / "snapshots" / cachedCommit();
    auto has = [&](const std::string &file) { return exists(snapshot / file); };
    if (has(kConfig) && std::ranges::all_of(weightFiles(snapshot), has))
      return snapshot;
    return std::nullopt;
  }

  void download(const std::string &commit) const {
    std::map<std::string, json> entries;
    for (const json &entry : ask("tree/" + commit))
      entries[entry.at("path")] = entry;
    auto fetch = [&](const std::string &file) {
      if (!entries.contains(file))
        fail("cannot use '{}' from the Hub: it has no {}", name, file);
      downloadFile(commit, file, entries[file]);
    };
    fetch(kConfig);
    for (const char *file : kOptionalFiles)
      if (entries.contains(file))
        fetch(file);
    for (const std::string &file : weightFiles(folder / "snapshots" / commit))
      fetch(file);
  }

  void downloadFile(const std::string &commit, const std::string &file, const json &entry) const {
    fs::path link = folder / "snapshots" / commit / file;
    uint64_t size = entry.at("size");
    auto isWhole = [&](const fs::path &path) { return exists(path) && file_size(path) == size; };
    if (isWhole(link))
      return;
    // A large file's own `oid` is that of the pointer that stands for it in git.
    std::string hash = plainName(entry.value("lfs", entry).at("oid"));
    fs::path blob = folder / "blobs" / hash;
    if (!isWhole(blob))
      downloadBlob(std::format("{}/{}/resolve/{}/{}", settings.endpoint, name, commit, file), file,
                   size, blob);
    create_directories(link.parent_path());
    fs::remove(link);
    std::error_code error;
    fs::create_symlink("../../blobs/" + hash, link, error);
    // Another process may have made the same link just now.
    if (error && !isWhole(link))
      fail("cannot create '{}': {}", link.string(), error.message());
  }

  void downloadBlob(const std::string &url, const std::string &label, uint64_t size,
                    const fs::path &blob) const {
    create_directories(blob.parent_path());
    OutputFile output(blob);
    hub::ProgressBar progress(label, size);
    uint64_t received = 0;
    hub::httpGet(url, settings.token, [&](std::string_view bytes) {
      output.write(bytes);
      progress.update(received += bytes.size());
    });
    if (received != size)
      fail("cannot fetch {}: got {} bytes, but the file has {}", url, received, size);
    output.commit();
  }

  std::string name;
  Settings settings;
  fs::path folder;
};

} // namespace

bool isHubName(std::string_view text) {
  size_t slash = text.find('/');
  return slash != std::string_view::npos && isPlainName(text.substr(0, slash)) &&
         isPlainName(text.substr(slash + 1));
}

fs::path fetchHubModel(std::string_view name) {
  if (!isHubName(name))
    fail("'{}' is not a Hub name, which has the form org/name", name);
  try {
    return Repository(name).resolve();
  } catch (const json::exception &error) {
    fail("cannot read the Hub's description of '{}': {}", name, error.what());
  } catch (const fs::filesystem_error &error) {
    fail("cannot use '{}' in the Hugging Face cache: {}", error.path1().string(),
         error.code().message());
  }
}

} // namespace tenon
