// Choosing a device, planning memory and loading weights.
#include "runtime/Hash.h"
#include "runtime/checkpoint/Fill.h"
#include "runtime/checkpoint/Synth.h"
#include "runtime/device/ThreadPool.h"
#include "runtime/device/cuda/Gpus.h"
#include "runtime/model/Costs.h"
#include "test/runtime/Toy.h"

namespace fs = std::filesystem;

namespace tenon::toy {
namespace {

using fb::Element;
using Load = ToyTest;
using Plan = ToyTest;

TEST(ThreadPool, RunsEveryIndexOnce) {
  ThreadPool pool(4);
  for (int count = 0; count < 500; ++count) {
    std::vector<std::atomic<int>> runs(count);
    pool.run(count, [&](int64_t index, int thread) { runs[index] += thread < 4 ? 1 : 2; });
    ASSERT_EQ(std::count(runs.begin(), runs.end(), 1), count);
  }
}

TEST(Gpu, RunsOnlyCompatibleCubins) {
  EXPECT_TRUE((Gpu{0, "", 90}.runs("sm_90a")));
  EXPECT_TRUE((Gpu{0, "", 86}.runs("sm_80")));
  EXPECT_FALSE((Gpu{0, "", 80}.runs("sm_86")));
  EXPECT_FALSE((Gpu{0, "", 90}.runs("sm_80")));
  EXPECT_FALSE((Gpu{0, "", 100}.runs("sm_90a")));
}

TEST_F(Load, RefusesATargetThatThisMachineLacks) {
  EXPECT_FAILS(Model(artifact, {.target = "sm_90a"}), "compiled for cpu");
  target().architecture = "x86-64-v9";
  EXPECT_FAILS(Model(artifact, {}), "needs an x86-64-v9 processor");
  target().name = "sm_10";
  EXPECT_FAILS(Model(artifact, {}), "needs an sm_10 GPU");
}

TEST_F(Load, RefusesWrongWeights) {
  fb::SourceT &source = *target().weights[1]->sources[1];
  fb::SourceT right = source;
  source.shape = {2, 2};
  EXPECT_FAILS(Model(artifact, {}),
               "is I32 [4], but the model needs the type and shape I32 [2, 2]");
  source.name = "other.{}";
  EXPECT_FAILS(Model(artifact, {}), "tensor 'other.0' (I32 [2, 2]) is missing");
  source = right;
  fs::path file = folder / "weights" / kSingleShardName;
  fs::resize_file(file, fs::file_size(file) - 1);
  EXPECT_FAILS(Model(artifact, {}), "truncated");
  fs::remove_all(folder / "weights");
  EXPECT_FAILS(Model(artifact, {}), "--weights PATH");
}

TEST_F(Load, ChecksTheRevisionOfOtherWeights) {
  artifact.revision = "new";
  artifact.revision_marks.push_back(std::make_unique<fb::RevisionMarkT>(
      fb::RevisionMarkT{.revision = "old",
                        .file = std::string(kSingleShardName),
                        .sha256 = sha256Hex(readFile(folder / "weights" / kSingleShardName))}));
  // The user chose this revision for these weights when compiling.
  EXPECT_NO_THROW(Model(artifact, {.weights = {.path = folder / "weights"}}));
  fs::copy(folder / "weights", folder / "copy");
  EXPECT_FAILS(Model(artifact, {.weights = {.path = folder / "copy"}}), "--revision old");
}

TEST_F(Load, RandomWeightsAreThoseOfSynth) {
  WeightList &weights = target().weights;
  weights.push_back(plainWeight("embed", Element::I32, {kVocabulary}, 5, 1));
  weights.push_back(plainWeight("odd.{}", Element::F4E2M1, {3, 6}, 0, 2));
  weights.back()->slices = 3;
  weights.push_back(plainWeight("wide", Element::I64, {5}));
  weights.push_back(plainWeight("long", Element::BF16, {kFillPieceBytes / 2 + 1001}));
  writeSeededCheckpoint(folder / "weights", weights, 3);

  Model mapped(artifact, {});
  Model uploaded(artifact, openDeferredDevice(artifact), {});
  Model filled(artifact, openDeferredDevice(artifact), {.weights = {.randomSeed = 3}});
  for (int i = 0; i < std::ssize(weights); ++i) {
    auto bytes = [&](const Model &model) {
      return xxh3(std::string_view(model.weights.weight(i), weightBytes(*weights[i])));
    };
    EXPECT_EQ(bytes(uploaded), bytes(mapped)) << i;
    EXPECT_EQ(bytes(filled), bytes(mapped)) << i;
  }
}

TEST_F(Plan, CachesGrowWithContextAndBatchPast32Bits) {
  artifact.caches[0]->planes = {512, 16};
  MemoryPlan plan(artifact, target(), {.context = (1 << 23) - 1, .sequences = 3});
  EXPECT_EQ(plan.caches, 3 * ((int64_t{528} << 23) + int64_t{kRingCapacity} * 4));
}

TEST_F(Plan, TheSlabHoldsBetweenOneRowAndAStep) {
  auto slab = [&](int64_t budget) {
    return MemoryPlan(artifact, target(), {.context = 1000, .chunk = 20, .slabBytes = budget}).slab;
  };
  EXPECT_EQ(slab(1), 4096);
  EXPECT_EQ(slab(10000), 10000);
  EXPECT_EQ(slab(kMebibyte), 20 * 4096);
}

TEST_F(Plan, OnlyADefaultContextShrinksToFit) {
  artifact.max_context = 1 << 20;
  int64_t available = MemoryPlan(artifact, target(), {.context = 100000}).total();
  MemoryPlan plan = fitMemory(artifact, target(), {}, available, "card");
  EXPECT_LE(plan.total(), available);
  EXPECT_GT(plan.limits.context, 90000);
  EXPECT_FAILS(fitMemory(artifact, target(), {.context = 200000}, available, "card"),
               std::format("are needed and {} bytes", available));
  EXPECT_FAILS(fitMemory(artifact, target(), {}, 100, "card"), "not enough memory on card");
}

TEST_F(Plan, DecodeReadsWeightsOnceAndVisibleRowsForEachSequence) {
  EXPECT_EQ(decodeBytes(target(), 1, 2), 500 + (2 + 2) * 4);
  EXPECT_EQ(decodeBytes(target(), 3, 900), 500 + 3 * (100 + kWindow) * 4);
}

/// Each launch as `kernel:rowBegin-rowEnd`.
std::string placed(const fb::TargetT &target, const std::vector<StepPart> &step, int64_t slabRows) {
  std::string text;
  for (const PlacedLaunch &each : placeLaunches(*target.programs[1], step, 100, slabRows * 512))
    text += std::format("{}:{}-{} ", target.kernels[each.launch->kernel]->name.substr(4),
                        each.rowBegin, each.rowEnd);
  return text;
}

TEST_F(Plan, LaunchesCoverOnlyTheRowsThatAreNeeded) {
  auto wanting = [](int32_t position) {
    return StepPart{.start = 10, .rows = 20, .firstWanted = position};
  };
  EXPECT_EQ(placed(target(), {wanting(33)}, 20), "commit:0-20 ");
  EXPECT_EQ(placed(target(), {wanting(32)}, 20), "commit:0-20 flush:19-20 ");
  EXPECT_EQ(placed(target(), {wanting(90), wanting(25)}, 3),
            "commit:0-40 score:35-38 total:35-38 score:38-40 total:38-40 head:35-40 flush:32-40 ");
}

} // namespace
} // namespace tenon::toy
