// A sequence that is speculated, rewound, forked, reused, batched or saved matches a plain run.
//
// These run on the toy, on a device that lags behind the host, or else on the artifact that
// TENON_TEST_ARTIFACT names, which must have exact numerics. test_state.py names each family's.
#include "runtime/artifact/ArtifactFile.h"
#include "runtime/model/Evaluate.h"
#include "runtime/model/Generate.h"
#include "runtime/model/Ports.h"
#include "runtime/state/StateFolder.h"
#include "test/runtime/Toy.h"

#include <cmath>
#include <set>

namespace tenon::toy {
namespace {

using View = std::span<const int32_t>;

Tokens concat(View first, View second) {
  Tokens all(std::from_range, first);
  all.append_range(second);
  return all;
}

/// Proposes `right` of the tokens that will come, and then wrong ones.
struct ForcedDrafter : Drafter {
  ForcedDrafter(Tokens text, int right) : text(std::move(text)), right(right) {}

  Tokens propose(const Sequence &sequence, int32_t most) override {
    Tokens drafts(std::from_range, View(text).subspan(sequence.tokens().size(), most));
    for (int32_t &token : drafts | std::views::drop(right))
      token = token == 0 ? 1 : token - 1;
    return drafts;
  }

  Tokens text;
  int right;
};

class State : public FolderTest {
protected:
  State() {
    artifact = given ? readArtifact(given) : std::make_unique<fb::ArtifactT>(toyArtifact(folder));
    for (const auto &cache : artifact->caches) {
      if (cache->capacity > 0 && cache->window < 100)
        window = std::max(window, cache->window);
      ratio = std::max(ratio, cache->ratio);
    }
    load({.sequences = 4, .snapshots = 4});
  }

  void load(Limits limits) {
    limits.context = limits.context ? limits.context : 1000;
    limits.outputRows = limits.context;
    model.reset();
    model = std::make_unique<Model>(
        *artifact, given ? openDevice(*artifact, "", 1) : openDeferredDevice(*artifact),
        ModelOptions{.weights = {.randomSeed = given ? std::optional(kSeed) : std::nullopt},
                     .limits = limits});
  }

  std::vector<float> feed(Sequence &sequence, View tokens) const {
    Feed all = feedTokens(sequence, tokens, std::ssize(tokens));
    size_t port = logitsOutput(*artifact);
    return asFloats(evaluate(*model, {&all, 1}, {&port, 1})[0][0]);
  }

  /// Every row's logits, from one pass that leaves no snapshot.
  std::vector<float> plainLogits(View tokens) {
    if (!reference) {
      ModelOptions options{.threads = 1,
                           .limits = {.context = 1000, .chunk = 1000, .outputRows = 1000}};
      options.weights.randomSeed = given ? std::optional(kSeed) : std::nullopt;
      reference = std::make_unique<Model>(*artifact, options);
    }
    Sequence sequence(*reference);
    Feed all = feedTokens(sequence, tokens, std::ssize(tokens));
    size_t port = logitsOutput(*artifact);
    return asFloats(evaluate(*reference, {&all, 1}, {&port, 1})[0][0]);
  }

  /// Feeds the rest of `text`, whose plain logits are `want`.
  void expectToGoOn(Sequence &sequence, View text, std::span<const float> want) const {
    int32_t first = sequence.length();
    ASSERT_TRUE(std::ranges::equal(sequence.tokens(), text.first(first)));
    std::vector<float> got = feed(sequence, text.subspan(first));
    size_t width = artifact->vocabulary;
    for (size_t row = 0; row < got.size() / width; ++row) {
      double distance = 0, size = 0;
      for (auto [a, b] : std::views::zip(std::span(got).subspan(row * width, width),
                                         want.subspan((first + row) * width)))
        distance += (a - b) * (a - b), size += b * b;
      ASSERT_LE(std::sqrt(distance / size), 1e-4)
          << "at position " << first + row << ", going on from " << first;
    }
  }
  void expectToGoOn(Sequence &sequence, View text) {
    expectToGoOn(sequence, text, plainLogits(text));
  }

  Tokens draw(const Request &request) {
    Tokens tokens;
    result = generate(*model, {&request, 1}, [&](size_t, int32_t token) {
      tokens.push_back(token);
      return true;
    });
    return tokens;
  }

  bool hasRings() const { return model->pool.ringSlack.has_value(); }

  const char *given = std::getenv("TENON_TEST_ARTIFACT");
  std::unique_ptr<fb::ArtifactT> artifact;
  std::unique_ptr<Model> model, reference;
  /// Of attention, and the largest of the compressors.
  int32_t window = 4, ratio = 1;
  Generation result;
};

// Known fault 10.
TEST_F(State, RejectedDraftsLeaveNoTrace) {
  load({.sequences = 2});
  std::set<int32_t> starts = {window + 3, window + 4, window + 5, window + 6};
  if (ratio > 8)
    starts.insert({ratio - 7, ratio - 2, ratio - 1});
  for (int32_t start : starts) {
    Tokens prompt = someTokens(start);
    Sequence base(*model), sequence(*model);
    append(base, View(prompt).first(start - 1));
    sequence.copyFrom(base);
    constexpr int kDrawn = 20;
    Tokens plain = draw({&sequence, View(prompt).last(1), kDrawn});
    Tokens text = concat(concat(prompt, plain), someTokens(2 * ratio + 2, 1));
    std::vector<float> want = plainLogits(text);
    for (int length = 1; length <= kMostDrafts; ++length)
      for (int right = 0; right <= length; ++right) {
        SCOPED_TRACE(std::format("{} of {} right after {}", right, length, start));
        sequence.copyFrom(base);
        // Enough for one whole draft.
        int count = length + 2;
        ASSERT_EQ(draw({.sequence = &sequence,
                        .prompt = View(prompt).last(1),
                        .maxTokens = count,
                        .drafter = std::make_shared<ForcedDrafter>(text, right),
                        .mostDrafts = length}),
                  Tokens(plain.begin(), plain.begin() + count));
        ASSERT_GE(result.drafted, length);
        ASSERT_GE(result.accepted, right);
        ASSERT_NO_FATAL_FAILURE(expectToGoOn(sequence, text, want));
      }
  }
}

TEST_F(State, ADraftThatIsTooLongIsRefused) {
  Sequence sequence(*model);
  Tokens prompt = someTokens(5);
  EXPECT_FAILS(draw({.sequence = &sequence,
                     .prompt = prompt,
                     .drafter = makeDrafter(*model, DraftKind::Lookup),
                     .mostDrafts = 9}),
               "cannot draft 9 tokens at a time");
  expectToGoOn(sequence, prompt);
}

// Known fault 15.
TEST_F(State, DraftsStopAtTheEndOfTheContext) {
  constexpr int kContext = 40;
  load({.context = kContext});
  for (int length : {20, kContext - 1, kContext}) {
    Sequence sequence(*model);
    Tokens prompt = someTokens(length), plain = draw({&sequence, prompt});
    EXPECT_EQ(std::ssize(plain), kContext - length);
    sequence.truncate(0);
    EXPECT_EQ(draw({.sequence = &sequence,
                    .prompt = prompt,
                    .drafter = std::make_shared<ForcedDrafter>(concat(prompt, plain), 8)}),
              plain);
    EXPECT_THAT(result.stops, testing::ElementsAre(Stop::Context));
  }
}

TEST_F(State, AnEndTokenAmongAcceptedDraftsEndsTheSequence) {
  Sequence sequence(*model);
  Tokens prompt = someTokens(30);
  abi::Sampling sampling{.temperature = 2, .topP = 1, .seed = 3};
  Tokens plain = draw({&sequence, prompt, 20, sampling}), text = concat(prompt, plain);
  sequence.truncate(0);
  Tokens got =
      draw({&sequence, prompt, 20, sampling, {plain[3]}, std::make_shared<ForcedDrafter>(text, 8)});
  EXPECT_EQ(got, Tokens(plain.begin(), std::ranges::find(plain, plain[3]) + 1));
  EXPECT_EQ(sequence.length(), 30 + std::ssize(got) - 1);
  expectToGoOn(sequence, text);
}

TEST_F(State, ForksAndRewindsGoToAnyLength) {
  Tokens text = someTokens(300);
  std::vector<float> want = plainLogits(text);
  Sequence sequence(*model);
  for (int length : {100, 270, 290})
    append(sequence, View(text).first(length).subspan(sequence.length()));
  for (int length : {290, 289, 283, 282, 281, 270, 263, 257, 256, 255, 101, 95, 1, 0}) {
    Sequence fork(*model);
    fork.copyFrom(sequence);
    rewind(fork, length);
    ASSERT_EQ(fork.length(), length);
    expectToGoOn(fork, concat(View(text).first(length), someTokens(12, length + 1)));
  }
  EXPECT_FAILS(rewind(sequence, 291), "cannot go back to 291 tokens: the sequence holds 290");
  // Its forks wrote into pages that they had shared with it.
  expectToGoOn(sequence, text, want);
}

// Known fault 11.
TEST_F(State, APrefixIsReusedOnlyWhereItIsWhole) {
  int32_t early = 2 * window + 9, length = std::max(5 * window, ratio) + 31;
  Tokens first = someTokens(length);
  struct Case {
    int32_t shared, added, reused;
  };
  for (auto [shared, added, reused] : {Case{length, 1, length},
                                       {length, 40, length},
                                       {length - 3, 9, length - 3},
                                       {length - 8, 9, length - 8},
                                       {length - 9, 9, early},
                                       {length - window - 9, 9, early},
                                       {early - 9, 9, 0}}) {
    load({.snapshots = 4});
    for (int32_t end : {early, length}) {
      Sequence earlier(*model);
      earlier.recall(first);
      append(earlier, View(first).first(end).subspan(earlier.length()));
    }
    Tokens text = concat(View(first).first(shared), someTokens(added, 5));
    text[shared] = shared < length && first[shared] == 0 ? 1 : 0;
    Sequence sequence(*model);
    EXPECT_EQ(sequence.recall(text), shared);
    EXPECT_EQ(sequence.length(), hasRings() ? reused : shared);
    expectToGoOn(sequence, text);
  }
}

TEST_F(State, SnapshotsGiveUpTheirPages) {
  load({.context = 300, .snapshots = 8});
  for (uint32_t salt = 0; salt < 4; ++salt) {
    Tokens text = concat(someTokens(100), someTokens(200, salt));
    Sequence sequence(*model);
    sequence.recall(View(text).first(299));
    expectToGoOn(sequence, text);
  }
}

// Known fault 4, and slots and pages that change hands while steps are in flight.
TEST_F(State, RequestsComeAndGo) {
  load({.sequences = 4, .chunk = 24, .snapshots = 3});
  struct Client {
    Tokens prompt, plain, got;
    abi::Sampling sampling;
    std::optional<Sequence> sequence;
    bool over = false;
  };
  std::vector<Client> clients(24);
  for (auto [i, client] : std::views::enumerate(clients)) {
    client.prompt = concat(someTokens(static_cast<int>(i % 3 * 35)),
                           someTokens(static_cast<int>(1 + i * 7 % 40), i + 1));
    client.sampling = {
        .temperature = static_cast<float>(i % 2), .topP = 1, .seed = static_cast<uint32_t>(i)};
    Sequence alone(*model);
    client.plain = draw({&alone, client.prompt, 3 + i * 5 % 17, client.sampling});
  }

  Scheduler scheduler(*model, 10);
  size_t next = 0, steps = 0;
  for (; next < clients.size() || !scheduler.isIdle(); scheduler.step(), ++steps) {
    for (auto [i, client] : std::views::enumerate(clients)) {
      if (client.sequence && i % 5 == 4 && steps % 3 == 0)
        scheduler.cancel(*client.sequence);
      if (client.over)
        client.sequence.reset();
    }
    if (next == clients.size() ||
        std::ranges::count_if(clients, [](Client &c) { return c.sequence.has_value(); }) == 4)
      continue;
    Client &client = clients[next++];
    Sequence &sequence = client.sequence.emplace(*model);
    int32_t shared = sequence.recall(View(client.prompt).first(client.prompt.size() - 1));
    auto collect = [&client](int32_t token, std::span<const float>) {
      client.got.push_back(token);
      return true;
    };
    scheduler.add({.sequence = &sequence,
                   .prompt = View(client.prompt).subspan(sequence.length()),
                   .maxTokens = std::ssize(client.plain),
                   .sampling = client.sampling,
                   .drafter = next % 4 == 0 ? std::make_shared<ForcedDrafter>(
                                                  concat(client.prompt, client.plain), 1)
                                            : nullptr,
                   .branch = shared},
                  {collect, [&client](Stop) { client.over = true; }});
  }
  for (auto [i, client] : std::views::enumerate(clients)) {
    if (i % 5 == 4)
      client.plain.resize(client.got.size());
    EXPECT_EQ(client.got, client.plain) << "client " << i;
  }
}

// Known fault 3.
TEST_F(State, ASavedSequenceGoesOnInAnotherProcess) {
  for (int length : {1, window, 2 * window + 1, 3 * window + 257}) {
    Tokens text = someTokens(length + 2 * ratio + 9);
    std::vector<float> want = plainLogits(text);
    load({.sequences = 2});
    {
      Sequence other(*model), sequence(*model);
      append(other, someTokens(300, 1));
      append(sequence, View(text).first(length));
      saveState(*model, Identity(*model), sequence.state(), View(text).subspan(length, 1),
                folder / "state");
    }
    load({.context = 900});
    for (int undone : {0, std::min(length, 8)}) {
      Sequence sequence(*model);
      StateFile file(folder / "state");
      EXPECT_THAT(file.restore(sequence, Identity(*model)), testing::ElementsAre(text[length]));
      sequence.truncate(length - undone);
      expectToGoOn(sequence, text, want);
    }
  }
}

TEST_F(State, AFileHoldsNothingOfOtherSequences) {
  load({});
  std::set<std::string> files;
  for (uint32_t salt : {1, 2}) {
    Sequence sequence(*model);
    append(sequence, someTokens(300, salt));
    sequence.truncate(0);
    append(sequence, someTokens(10));
    saveState(*model, Identity(*model), sequence.state(), {}, folder / "state");
    files.insert(readFile(folder / "state"));
  }
  EXPECT_EQ(files.size(), 1U);
}

TEST_F(State, AFolderKeepsTheNewestSnapshotsThatFit) {
  std::vector<std::string> reports;
  auto open = [&](int64_t bytes) {
    load({.sequences = 4, .snapshots = 4});
    return StateFolder(*model, folder / "kept", bytes,
                       [&](std::string_view line) { reports.emplace_back(line); });
  };
  int64_t bytes = 0;
  {
    StateFolder kept = open(INT64_MAX);
    for (uint32_t salt : {1, 2, 3}) {
      Sequence sequence(*model);
      append(sequence, someTokens(100, salt));
      bytes = savedBytes(*model, sequence.state());
      EXPECT_FALSE(kept.saveOne([] { return false; }));
      EXPECT_TRUE(kept.saveOne());
      EXPECT_FALSE(kept.saveOne());
      for (const auto &file : std::filesystem::directory_iterator(folder / "kept"))
        last_write_time(file, file.last_write_time() - std::chrono::hours(1));
    }
  }
  writeFileAtomically(folder / "kept" / "notes.state", "the user's");
  StateFolder kept = open(2 * bytes);
  for (uint32_t salt : {1, 2, 3}) {
    Tokens text = someTokens(120, salt);
    Sequence sequence(*model);
    kept.recall(sequence, text, 1000);
    EXPECT_EQ(sequence.length(), salt == 1 ? 0 : 100);
    expectToGoOn(sequence, text);
  }
  EXPECT_EQ(readFile(folder / "kept" / "notes.state"), "the user's");
  EXPECT_THAT(reports, testing::IsEmpty());
}

} // namespace
} // namespace tenon::toy
