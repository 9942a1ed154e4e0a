#include "runtime/artifact/ArtifactFile.h"

#include "runtime/Error.h"
#include "runtime/Files.h"
#include "runtime/Hash.h"

#include <array>
#include <cstring>

namespace tenon {
namespace {

constexpr std::string_view kMagic = "TENON\r\n\x1a";

struct Header {
  std::array<char, kMagic.size()> magic;
  uint32_t version;
  uint32_t reserved;
  uint64_t bodyBytes;
  uint64_t checksum;
};
static_assert(sizeof(Header) == 32);

} // namespace

std::unique_ptr<fb::ArtifactT> readArtifact(const std::filesystem::path &path) {
  std::string name = path.string();
  if (std::error_code reportedByTheRead; std::filesystem::is_directory(path, reportedByTheRead))
    fail("'{0}' is a folder, not a Tenon artifact. Compile it first: `tenon compile {0} -o "
         "model.tenon`.",
         name);
  MappedFile file(path);
  std::string_view body = file.bytes();
  if (!body.starts_with(kMagic))
    fail("'{}' is not a Tenon artifact. Make one with `tenon compile`.", name);
  Header header;
  if (body.size() < sizeof header)
    fail("'{}' is truncated: it ends inside its header. Compile it again.", name);
  std::memcpy(&header, body.data(), sizeof header);
  body.remove_prefix(sizeof header);

  if (header.version < kOldestArtifactVersion || header.version > kArtifactVersion)
    fail("'{}' has artifact version {}, but this runtime reads version {} to {}. Compile it "
         "again with this release of Tenon.",
         name, header.version, kOldestArtifactVersion, kArtifactVersion);
  if (body.size() < header.bodyBytes)
    fail("'{}' is truncated: it has {} of {} bytes. Compile it again.", name, file.bytes().size(),
         header.bodyBytes + sizeof header);
  if (header.reserved != 0 || body.size() != header.bodyBytes || xxh3(body) != header.checksum)
    fail("'{}' is corrupt: its checksum does not match. Compile it again.", name);

  const auto *data = reinterpret_cast<const uint8_t *>(body.data());
  try {
    if (body.size() >= FLATBUFFERS_MAX_BUFFER_SIZE)
      fail("it is too large");
    flatbuffers::Verifier verifier(data, body.size());
    if (!fb::VerifyArtifactBuffer(verifier))
      fail("it does not follow the schema");
    std::unique_ptr<fb::ArtifactT> artifact = fb::UnPackArtifact(data);
    validateArtifact(*artifact);
    return artifact;
  } catch (const Error &error) {
    fail("'{}' is corrupt: {}. Compile it again.", name, error.what());
  }
}

void writeArtifact(const std::filesystem::path &path, const fb::ArtifactT &artifact) {
  validateArtifact(artifact);
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(fb::Artifact::Pack(builder, &artifact));
  std::string_view body(reinterpret_cast<const char *>(builder.GetBufferPointer()),
                        builder.GetSize());
  Header header{.version = kArtifactVersion, .bodyBytes = body.size(), .checksum = xxh3(body)};
  std::ranges::copy(kMagic, header.magic.begin());

  OutputFile file(path);
  file.write({reinterpret_cast<const char *>(&header), sizeof header});
  file.write(body);
  file.commit();
}

} // namespace tenon
