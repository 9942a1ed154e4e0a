// Feeding and generating, on the CPU and on a device that runs behind the host.
#include "runtime/model/Evaluate.h"
#include "runtime/model/Generate.h"
#include "test/runtime/Toy.h"

namespace tenon::toy {
namespace {

constexpr size_t kLogits = 0;

Tokens joined(Tokens first, const Tokens &second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class Sequences : public ToyTest, public testing::WithParamInterface<bool> {
protected:
  Model &load(Limits limits) {
    sequences.clear();
    model = std::make_unique<Model>(
        artifact, GetParam() ? openDeferredDevice(artifact) : openDevice(artifact, "", 3),
        ModelOptions{.limits = limits});
    for (int i = 0; i < limits.sequences; ++i)
      sequences.emplace_back(*model);
    return *model;
  }

  std::vector<float> feed(const Tokens &tokens, int64_t wanted, std::vector<int64_t> steps = {}) {
    Feed one = feedTokens(sequences[0], tokens, wanted);
    return asFloats(evaluate(*model, {&one, 1}, {&kLogits, 1}, steps)[0][0]);
  }

  std::vector<Stop> run(const std::vector<Request> &requests) {
    generated.assign(requests.size(), {});
    auto collect = [&](size_t request, int32_t token) {
      generated[request].push_back(token);
      return generated[request].size() < patience;
    };
    return generate(*model, requests, collect).stops;
  }

  std::unique_ptr<Model> model;
  std::deque<Sequence> sequences;
  std::vector<Tokens> generated;
  size_t patience = SIZE_MAX;
};

INSTANTIATE_TEST_SUITE_P(Devices, Sequences, testing::Bool(),
                         [](const auto &info) { return info.param ? "Deferred" : "Cpu"; });

TEST_P(Sequences, NoDivisionIntoStepsChangesTheLogits) {
  Tokens tokens = someTokens(300);
  for (const std::vector<int64_t> &steps : {std::vector<int64_t>{}, {1}, {3, 1, 37, 8, 9}})
    for (Limits limits : {Limits{.outputRows = 300}, Limits{.chunk = 13, .outputRows = 5},
                          Limits{.outputRows = 100, .slabBytes = 1}})
      for (int wanted : {300, 20, 1}) {
        load(limits);
        ASSERT_EQ(feed(tokens, wanted, steps), plainLogits(tokens, wanted));
      }
}

TEST_P(Sequences, RaggedBatchesKeepSequencesApart) {
  for (int chunk : {2, 7, 512}) {
    load({.sequences = 4, .chunk = chunk, .outputRows = 16});
    std::vector<Tokens> all(4);
    for (std::array lengths : {std::array{5, 0, 40, 1}, {1, 1, 1, 1}, {30, 9, 0, 2}}) {
      std::vector<Tokens> added(4);
      std::vector<Feed> feeds;
      for (int i = 0; i < 4; ++i) {
        added[i] = someTokens(lengths[i], i + all[i].size());
        all[i] = joined(all[i], added[i]);
        feeds.push_back(feedTokens(sequences[i], added[i], 3));
      }
      std::vector<FeedOutputs> outputs = evaluate(*model, feeds, {&kLogits, 1});
      for (int i = 0; i < 4; ++i)
        ASSERT_EQ(asFloats(outputs[i][0]), plainLogits(all[i], std::min(3, lengths[i])));
    }
  }
}

TEST_P(Sequences, StateIsKeptWhenNoOutputIsWanted) {
  load({.chunk = 16});
  Tokens first = someTokens(50);
  EXPECT_THAT(feed(first, 0), testing::IsEmpty());
  EXPECT_EQ(feed({9}, 1), plainLogits(joined(first, {9}), 1));
}

TEST_P(Sequences, ARefusedCallChangesNothing) {
  load({.context = 20});
  Tokens first = someTokens(15);
  feed(first, 1);
  EXPECT_FAILS(feed(someTokens(6), 1),
               "6 tokens: the sequence holds 15 and the context at most 20");
  EXPECT_FAILS(feed({1, kVocabulary}, 1), "token id 64 at index 1 is out of range");
  std::vector<Feed> twice(2, feedTokens(sequences[0], std::span(first).first(1), 1));
  EXPECT_FAILS(evaluate(*model, twice, {}), "twice");
  EXPECT_EQ(feed(someTokens(5), 1), plainLogits(joined(first, someTokens(5)), 1));
}

TEST_P(Sequences, SlotsAndPagesAreReused) {
  load({.context = 30});
  EXPECT_FAILS(Sequence{*model}, "all are in use");
  for (uint32_t salt : {1, 2, 3}) {
    EXPECT_EQ(feed(someTokens(30, salt), 30), plainLogits(someTokens(30, salt)));
    sequences.clear();
    sequences.emplace_back(*model);
  }
}

TEST_P(Sequences, RepeatedPagesHoldTheFirstOnes) {
  load({});
  feed(someTokens(9), 1);
  std::string twoPages = sequences[0].readPlane(0, 0).substr(0, 32);
  sequences[0].pretendLength(21);
  EXPECT_EQ(sequences[0].readPlane(0, 0), twoPages + twoPages + twoPages.substr(0, 20));
}

TEST_P(Sequences, ABatchGeneratesWhatEachWouldAlone) {
  load({.sequences = 10, .chunk = 16});
  std::vector<Tokens> prompts(10);
  std::vector<Request> requests;
  for (uint32_t i = 0; i < 10; ++i) {
    prompts[i] = someTokens(static_cast<int>(1 + 3 * i), i);
    abi::Sampling sampling = {.temperature = static_cast<float>(i % 2), .topP = 1, .seed = i};
    requests.push_back({&sequences[i], prompts[i], i * 7 % 10 * 2, sampling});
  }
  EXPECT_THAT(run(requests), testing::Each(Stop::Length));
  for (int i = 0; i < 10; ++i)
    EXPECT_EQ(generated[i],
              plainContinuation(prompts[i], requests[i].maxTokens, requests[i].sampling));
}

TEST_P(Sequences, TheStepPastTheEndLeavesNoTrace) {
  Tokens prompt = someTokens(10);
  for (int count = 1; count < 15; ++count) {
    load({});
    patience = count;
    ASSERT_THAT(run({{&sequences.front(), prompt}}), testing::ElementsAre(Stop::Caller));
    ASSERT_EQ(sequences[0].length(), 10 + count - 1);
    // Go on with another token than the one that the discarded step was given.
    Tokens other = generated[0];
    other.back() = (other.back() + 1) % kVocabulary;
    ASSERT_EQ(feed({other.back()}, 1), plainLogits(joined(prompt, other), 1));
  }
}

TEST_P(Sequences, AnEndTokenStopsOnlyItsOwnRequest) {
  load({.sequences = 2});
  Tokens prompt = someTokens(10);
  Tokens plain = plainContinuation(prompt, 12);
  EXPECT_THAT(
      run({{&sequences.front(), prompt, 12, kGreedy, {plain[4]}}, {&sequences[1], prompt, 12}}),
      testing::ElementsAre(Stop::EndToken, Stop::Length));
  EXPECT_EQ(generated[0], Tokens(plain.begin(), std::ranges::find(plain, plain[4]) + 1));
  EXPECT_EQ(generated[1], plain);
}

TEST_P(Sequences, AFullContextIsItsOwnStop) {
  for (int length : {5, 19, 20}) {
    load({.context = 20});
    Tokens prompt = someTokens(length);
    EXPECT_THAT(run({{&sequences.front(), prompt, 100}}), testing::ElementsAre(Stop::Context));
    EXPECT_EQ(generated[0], plainContinuation(prompt, 20 - length));
  }
  load({.context = 20});
  EXPECT_FAILS(run({{&sequences.front(), someTokens(21)}}),
               "21 tokens: the context holds at most 20");
  EXPECT_FAILS(run({{&sequences.front(), {}}}), "the prompt is empty");
}

TEST_P(Sequences, ProfilingCountsLaunchesAndKeepsTheAnswer) {
  Model &profiled = load({});
  Profiler profiler(*profiled.device);
  profiled.executor.setProfiler(&profiler);
  Tokens prompt = someTokens(20);
  run({{&sequences.front(), prompt, 4}});
  EXPECT_EQ(generated[0], plainContinuation(prompt, 4));
  ASSERT_EQ(profiler.steps.size(), 4U);
  for (const TimedStep &step : profiler.steps) {
    ASSERT_EQ(step.launches.size(), 5U);
    EXPECT_TRUE(std::ranges::is_sorted(step.launches, {}, &TimedLaunch::end));
  }
}

} // namespace
} // namespace tenon::toy
