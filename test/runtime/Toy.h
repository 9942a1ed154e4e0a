// A small language model, built without the compiler. Its logits are a hash of every token so far,
// read through a paged cache, a ring and a slab, so any misplaced row changes them.
#pragma once

#include "runtime/model/Model.h"
#include "test/runtime/ToyMath.h"

#include <gmock/gmock.h>

#include <filesystem>

#define EXPECT_FAILS(statement, words)                                                             \
  EXPECT_THAT([&] { statement; }, testing::ThrowsMessage<tenon::Error>(testing::HasSubstr(words)))

namespace tenon::toy {

using Tokens = std::vector<int32_t>;

constexpr uint64_t kSeed = 7;

std::unique_ptr<fb::WeightT> plainWeight(std::string name, fb::Element element, Shape shape,
                                         float mean = 0, float deviation = 1000);

Tokens someTokens(int count, uint32_t salt = 0);

std::vector<float> asFloats(std::string_view bytes);

/// Also writes its checkpoint, in `folder`.
fb::ArtifactT toyArtifact(const std::filesystem::path &folder);

/// Gives each test an empty folder.
class FolderTest : public testing::Test {
protected:
  FolderTest();
  ~FolderTest() override;

  std::filesystem::path folder;
};

/// Gives each test the toy's artifact and a checkpoint for it.
class ToyTest : public FolderTest {
protected:
  fb::TargetT &target() { return *artifact.targets[0]; }

  /// Computed without the runtime: a row for each of the last `wanted` tokens.
  std::vector<float> plainLogits(const Tokens &tokens, size_t wanted = SIZE_MAX) const;
  Tokens plainContinuation(Tokens tokens, int count, const abi::Sampling &sampling = kGreedy) const;

  fb::ArtifactT artifact = toyArtifact(folder);
};

/// The CPU, made to act like a GPU: queued work runs only once somebody waits for it, and weights
/// must be uploaded.
OpenDevice openDeferredDevice(const fb::ArtifactT &artifact);

} // namespace tenon::toy
