#include "runtime/state/StateFile.h"

#include "runtime/Hash.h"
#include "runtime/model/Ports.h"
#include "runtime/model/Uploader.h"

#include <nlohmann/json.hpp>

#include <cstring>
#include <set>

namespace tenon {
namespace {

constexpr std::string_view kMagic = "TENONSEQ";

/// This and the tokens after it are the same in every version, so that any file can be rebuilt.
struct Header {
  std::array<char, kMagic.size()> magic;
  uint32_t version;
  uint32_t tokens;
  Identity identity;
  int32_t length, floor;
  uint64_t rowBytes;
  /// Of what comes before it, and the tokens.
  uint64_t checksum;
};
static_assert(sizeof(Header) == 64);

template <typename T>
std::string_view bytesOf(std::span<const T> values) {
  return {reinterpret_cast<const char *>(values.data()), values.size_bytes()};
}

template <typename T>
std::string_view bytesOfOne(const T &value) {
  return bytesOf(std::span(&value, 1));
}

uint64_t checksumOf(const Header &header, std::span<const int32_t> tokens) {
  return xxh3(bytesOf(tokens), xxh3(bytesOfOne(header).substr(0, offsetof(Header, checksum))));
}

std::vector<CachePool::Extent> extentsOf(const Model &model, const SequenceState &state) {
  std::vector<CachePool::Extent> all;
  for (auto [index, cache] : std::views::enumerate(model.artifact.caches))
    for (size_t plane = 0; plane < cache->planes.size(); ++plane)
      all.append_range(model.pool.extents(state, index, plane));
  return all;
}

uint64_t sizeOf(std::span<const CachePool::Extent> extents) {
  return std::ranges::fold_left(extents | std::views::transform(&CachePool::Extent::bytes),
                                uint64_t{0}, std::plus());
}

} // namespace

Identity::Identity(const Model &model) : weights(model.weights.digest()) {
  const fb::ArtifactT &artifact = model.artifact;
  requireTokenInput(artifact);
  std::set<std::string> formats;
  for (const auto &cache : artifact.caches)
    formats.insert(cache->format);
  // Parsed, so that the config's spacing and order do not count.
  nlohmann::json config = nlohmann::json::parse(artifact.config, nullptr, false);
  arithmetic = xxh3(nlohmann::json::array({config.is_discarded() ? artifact.config : config.dump(),
                                           artifact.numerics, artifact.revision, formats})
                        .dump());
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(fb::Target::Pack(builder, &model.target));
  code = xxh3({reinterpret_cast<const char *>(builder.GetBufferPointer()), builder.GetSize()});
}

bool saveState(Model &model, const Identity &identity, const SequenceState &state,
               std::span<const int32_t> pending, const std::filesystem::path &path,
               const SaveOptions &options) {
  std::vector<int32_t> tokens = state.tokens;
  tokens.append_range(pending);
  std::vector<CachePool::Extent> extents = extentsOf(model, state);
  Header header{.version = kStateVersion,
                .tokens = static_cast<uint32_t>(tokens.size()),
                .identity = identity,
                .length = state.length,
                .floor = state.floor,
                .rowBytes = sizeOf(extents)};
  std::ranges::copy(kMagic, header.magic.begin());
  header.checksum = checksumOf(header, tokens);

  OutputFile file(path);
  file.write(bytesOfOne(header));
  file.write(bytesOf<int32_t>(tokens));
  Hasher hasher;
  std::string bytes;
  constexpr int64_t kPieceBytes = 4 * kMebibyte;
  for (auto [start, size] : extents)
    for (int64_t done = 0; done < size; done += kPieceBytes) {
      if (options.goesOn && !options.goesOn())
        return false;
      bytes.clear();
      model.executor.read(start + done, std::min(kPieceBytes, size - done), bytes);
      hasher.add(bytes);
      file.write(bytes);
    }
  file.write(bytesOfOne(hasher.value()));
  file.commit(options.durable);
  return true;
}

int64_t savedBytes(const Model &model, const SequenceState &state) {
  return static_cast<int64_t>(sizeof(Header) + state.tokens.size() * sizeof(int32_t) +
                              sizeOf(extentsOf(model, state)) + sizeof(uint64_t));
}

StateFile::StateFile(const std::filesystem::path &path) : name(path.string()), file(path) {
  std::string_view rest = file.bytes();
  if (!rest.starts_with(kMagic))
    fail("'{}' is not a saved sequence", name);
  Header header;
  if (rest.size() < sizeof header)
    fail("'{}' is truncated: it ends inside its header", name);
  std::memcpy(&header, rest.data(), sizeof header);
  rest.remove_prefix(sizeof header);
  size_t tokenBytes = header.tokens * sizeof(int32_t);
  if (rest.size() < tokenBytes)
    fail("'{}' is truncated: it ends inside its tokens", name);
  std::span tokens(reinterpret_cast<const int32_t *>(rest.data()), header.tokens);
  if (header.checksum != checksumOf(header, tokens) || header.floor < 0 ||
      header.floor > header.length || header.length > std::ssize(tokens))
    fail("'{}' is corrupt: the checksum of its header and tokens does not match", name);
  if (header.version > kStateVersion)
    fail("'{}' has state version {}, but this release of Tenon reads up to {}", name,
         header.version, kStateVersion);
  rest.remove_prefix(tokenBytes);
  if (rest.size() < sizeof(uint64_t) || rest.size() - sizeof(uint64_t) != header.rowBytes)
    fail("'{}' is truncated or corrupt: its caches take {} bytes, not {}", name, rest.size(),
         header.rowBytes + sizeof(uint64_t));
  prefix = {header.length, header.floor, {tokens.begin(), tokens.end()}};
  version = header.version;
  savedBy = header.identity;
  rows = rest.substr(0, header.rowBytes);
}

bool StateFile::isCurrent(const Identity &identity) const {
  return version == kStateVersion && bytesOfOne(savedBy) == bytesOfOne(identity);
}

std::span<const int32_t> StateFile::restore(Sequence &sequence, const Identity &identity) const {
  Model &model = sequence.model();
  if (savedBy.weights != identity.weights)
    fail("'{}' was saved with other weights than those loaded", name);
  if (savedBy.arithmetic != identity.arithmetic)
    fail("'{}' was saved by a model with another config, revision, numerics or cache format", name);
  if (int64_t count = std::ssize(prefix.tokens); count > model.plan.limits.context)
    fail("'{}' holds {} tokens, but the context at most {}. Load the model with --context {} or "
         "more.",
         name, count, model.plan.limits.context, count);
  checkTokens(model.artifact, prefix.tokens);
  sequence.checkSettled();
  if (!file.bytes().ends_with(bytesOfOne(xxh3(rows))))
    fail("'{}' is corrupt: the checksum of its caches does not match", name);
  if (!isCurrent(identity)) {
    sequence.truncate(0);
    return prefix.tokens;
  }

  sequence.unsettled = true;
  sequence.replace({prefix.length,
                    prefix.floor,
                    {prefix.tokens.begin(), prefix.tokens.begin() + prefix.length}});
  std::vector<CachePool::Extent> extents = extentsOf(model, sequence.state());
  if (sizeOf(extents) != rows.size())
    fail("'{}' is corrupt: its caches do not have this model's sizes", name);
  Uploader uploader(*model.device);
  for (std::string_view rest = rows; auto [start, size] : extents) {
    uploader.upload(start, rest.substr(0, size));
    rest.remove_prefix(size);
  }
  model.device->finish();
  sequence.unsettled = false;
  return std::span(prefix.tokens).subspan(prefix.length);
}

} // namespace tenon
