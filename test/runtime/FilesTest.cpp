// Output files, artifact files and checkpoints.
#include "runtime/Hash.h"
#include "runtime/artifact/ArtifactFile.h"
#include "runtime/checkpoint/Fill.h"
#include "runtime/checkpoint/Revision.h"
#include "runtime/checkpoint/Synth.h"
#include "test/runtime/Toy.h"

#include <cmath>
#include <set>

namespace fs = std::filesystem;

namespace tenon::toy {
namespace {

using fb::Element;
using Files = FolderTest;
using ArtifactFile = ToyTest;
using Checkpoints = ToyTest;

TEST_F(Files, AnAbandonedWriteLeavesTheOldFileAndNothingElse) {
  writeFileAtomically(folder / "out", "old");
  OutputFile(folder / "out").write("new");
  EXPECT_EQ(readFile(folder / "out"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(Files, AWriteGoesThroughALink) {
  writeFileAtomically(folder / "real", "old");
  fs::create_symlink("real", folder / "link");
  writeFileAtomically(folder / "link", "new");
  EXPECT_EQ(readFile(folder / "real"), "new");
}

TEST_F(Files, ErrorsNameThePath) {
  EXPECT_FAILS(readFile(folder / "absent"), "absent': No such file");
  EXPECT_FAILS(writeFileAtomically(folder / "absent" / "out", ""), "out': No such file");
}

TEST_F(ArtifactFile, SurvivesARoundTrip) {
  writeArtifact(folder / "a", artifact);
  writeArtifact(folder / "b", *readArtifact(folder / "a"));
  EXPECT_EQ(readFile(folder / "a"), readFile(folder / "b"));
}

TEST_F(ArtifactFile, EachKindOfDamageIsNamed) {
  fs::path path = folder / "a";
  writeArtifact(path, artifact);
  const std::string whole = readFile(path);
  auto read = [&](const std::string &bytes) {
    writeFileAtomically(path, bytes);
    readArtifact(path);
  };
  auto flipped = [&](size_t offset) {
    std::string bytes = whole;
    bytes[offset] ^= 16;
    return bytes;
  };
  EXPECT_FAILS(read(""), "not a Tenon artifact");
  EXPECT_FAILS(read(whole.substr(0, 20)), "truncated");
  EXPECT_FAILS(read(whole.substr(0, whole.size() - 1)), "truncated");
  EXPECT_FAILS(read(whole + "x"), "corrupt");
  EXPECT_FAILS(read(flipped(8)), "artifact version");
  EXPECT_FAILS(read(flipped(whole.size() / 2)), "checksum");
}

TEST_F(ArtifactFile, IndicesAreValidated) {
  fb::LaunchT &launch = *target().programs[0]->launches[0];
  launch.buffers.emplace_back(fb::Space::Cache, 1, 1, 0, 0);
  EXPECT_FAILS(validateArtifact(artifact), "plane 1 is used, but there are only 1");
  launch.kernel = 7;
  EXPECT_FAILS(validateArtifact(artifact), "kernel 7 is used, but there are only 7");
}

TEST_F(Checkpoints, ShardsHoldWhatOneFileDoes) {
  writeSeededCheckpoint(folder / "shards", target().weights, kSeed, {.shardBytes = 40});
  writeFileAtomically(folder / "shards" / "stray.safetensors", "not named by the index");
  ASSERT_TRUE(fs::exists(folder / "shards" / "model-00004-of-00004.safetensors"));
  Checkpoint single(folder / "weights");
  Checkpoint sharded(folder / "shards");
  ASSERT_EQ(sharded.tensors().size(), 7U);
  for (const auto &[name, tensor] : sharded.tensors())
    EXPECT_EQ(sharded.data(tensor), single.data(*single.find(name))) << name;
}

TEST_F(Checkpoints, HeadersAloneCanBeOpenedButNotRead) {
  writeSeededCheckpoint(folder / "headers", target().weights, 0, {.headersOnly = true});
  Checkpoint checkpoint(folder / "headers");
  const StoredTensor &embed = checkpoint.require("embed", Element::I32, {kVocabulary});
  EXPECT_FAILS(checkpoint.data(embed), "headers only");
}

TEST_F(Checkpoints, DamageIsNamed) {
  fs::path file = folder / "weights" / kSingleShardName;
  std::string whole = readFile(file);
  writeFileAtomically(file, whole.substr(0, 100));
  EXPECT_FAILS(Checkpoint{file}, "no whole header");
  writeFileAtomically(file, whole.replace(8, 1, "?"));
  EXPECT_FAILS(Checkpoint{file}, "corrupt safetensors header");
  EXPECT_FAILS(Checkpoint{folder}, "has no weights");
  EXPECT_FAILS(shardNames(R"({"weight_map": {"a": "../b"}})", "index"), "outside its folder");
}

TEST_F(Files, RevisionsAreToldByContentOrBlobName) {
  std::vector<std::unique_ptr<fb::RevisionMarkT>> marks;
  for (const char *revision : {"old", "new"})
    for (std::string file : {"1", "2"})
      marks.push_back(std::make_unique<fb::RevisionMarkT>(fb::RevisionMarkT{
          .revision = revision, .file = file, .sha256 = sha256Hex(revision + file)}));
  writeFileAtomically(folder / "1", "a fine-tune");
  EXPECT_EQ(detectRevision(folder, marks), std::nullopt);
  writeFileAtomically(folder / "1", "old1");
  EXPECT_EQ(detectRevision(folder, marks), "old");

  fs::create_directory(folder / "blobs");
  writeFileAtomically(folder / "blobs" / sha256Hex("new2"), "never read");
  fs::create_symlink(folder / "blobs" / sha256Hex("new2"), folder / "2");
  EXPECT_FAILS(detectRevision(folder, marks), "mixes two revisions");
}

TEST(Hash, Sha256MatchesItsStandard) {
  EXPECT_EQ(sha256Hex("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(Fill, ValuesAreRoundedToTheirElement) {
  auto pattern = [](Element element, float value) {
    return FillTable(*plainWeight("w", element, {2}, value, 0)->sources[0]).patterns[0];
  };
  EXPECT_EQ(pattern(Element::BF16, 0), 0U);
  EXPECT_EQ(pattern(Element::BF16, -1.5), 0xBFC0U);
  EXPECT_EQ(pattern(Element::F16, 0.99999F), 0x3C00U);
  EXPECT_EQ(pattern(Element::F8E4M3, 0x1p-9F), 1U);
  EXPECT_EQ(pattern(Element::F8E4M3, 1000), 0x7EU);
  EXPECT_EQ(pattern(Element::F8E8M0, 0.25), 125U);
  EXPECT_EQ(pattern(Element::F4E2M1, -2.5), 0xCCU);
  EXPECT_EQ(pattern(Element::I8, -3), 0xFDU);
}

TEST(Fill, ValuesHaveTheirMoments) {
  std::string bytes(65536 * sizeof(float), 0);
  FillTable(*plainWeight("w", Element::F32, {1}, 3, 0.5)->sources[0]).fill(1, bytes);
  std::vector<float> values = asFloats(bytes);
  double sum = 0;
  double squares = 0;
  for (double value : values) {
    sum += value - 3;
    squares += (value - 3) * (value - 3);
  }
  EXPECT_NEAR(sum / 65536, 0, 0.01);
  EXPECT_NEAR(std::sqrt(squares / 65536), 0.5, 0.01);
}

TEST(Fill, KeysDependOnSeedNameAndPiece) {
  std::set keys = {fillKey(0, "a", 0), fillKey(1, "a", 0), fillKey(0, "b", 0), fillKey(0, "a", 1)};
  EXPECT_EQ(keys.size(), 4U);
}

} // namespace
} // namespace tenon::toy
