// The C API, through the shared library.
#include "runtime/api/tenon.h"
#include "runtime/artifact/ArtifactFile.h"
#include "runtime/checkpoint/Synth.h"
#include "runtime/text/SyntheticTokenizer.h"
#include "test/runtime/Toy.h"

using testing::HasSubstr;

namespace tenon::toy {
namespace {

std::string messageOf(tenon_error *error) {
  std::string message = tenon_error_message(error);
  tenon_error_destroy(error);
  return message;
}

std::vector<float> valuesOf(tenon_logits logits) {
  return {logits.values, logits.values + logits.count};
}

class Api : public ToyTest {
protected:
  void load() {
    writeArtifact(folder / "toy.tenon", artifact);
    tenon_model_options options = tenon_model_options_default();
    options.max_sequences = 2;
    ASSERT_EQ(messageOf(tenon_model_load((folder / "toy.tenon").c_str(), &options, &model)), "");
    for (tenon_sequence *&sequence : sequences)
      ASSERT_EQ(messageOf(tenon_sequence_create(model, &sequence)), "");
  }

  ~Api() override {
    // Sequences keep their model alive.
    tenon_model_destroy(model);
    std::ranges::for_each(sequences, tenon_sequence_destroy);
  }

  tenon_model *model = nullptr;
  std::array<tenon_sequence *, 2> sequences{};
};

TEST_F(Api, ForksRewindsReusesAndSaves) {
  load();
  auto expectToHold = [&](tenon_sequence *sequence, Tokens tokens) {
    const int32_t *held = tenon_sequence_tokens(sequence);
    EXPECT_EQ(Tokens(held, held + tenon_sequence_length(sequence)), tokens);
    tenon_logits logits;
    ASSERT_EQ(messageOf(tenon_decode(sequence, 9, &logits)), "");
    tokens.push_back(9);
    EXPECT_EQ(valuesOf(logits), plainLogits(tokens, 1));
  };
  auto &[first, second] = sequences;
  std::string path = folder / "state";
  ASSERT_EQ(messageOf(tenon_prefill(first, someTokens(50).data(), 50, nullptr)), "");
  ASSERT_EQ(messageOf(tenon_sequence_save(first, path.c_str())), "");
  ASSERT_EQ(messageOf(tenon_sequence_reuse(second, someTokens(60).data(), 60)), "");
  expectToHold(second, someTokens(50));

  tenon_sequence_destroy(second);
  EXPECT_THAT(messageOf(tenon_sequence_fork(first, 51, &second)), HasSubstr("holds 50"));
  ASSERT_EQ(messageOf(tenon_sequence_fork(first, 30, &second)), "");
  expectToHold(second, someTokens(30));
  ASSERT_EQ(messageOf(tenon_sequence_rewind(first, 47)), "");
  EXPECT_THAT(messageOf(tenon_sequence_load(first, (folder / "toy.tenon").c_str())),
              HasSubstr("is not a saved sequence"));
  expectToHold(first, someTokens(47));
  ASSERT_EQ(messageOf(tenon_sequence_load(second, path.c_str())), "");
  expectToHold(second, someTokens(50));

  EXPECT_THAT(messageOf(tenon_sequence_set_draft(first, TENON_DRAFT_HEAD, 0)),
              HasSubstr("no draft head"));
  EXPECT_THAT(messageOf(tenon_sequence_set_draft(first, TENON_DRAFT_LOOKUP, 9)),
              HasSubstr("from 1 to 8"));
}

TEST_F(Api, DoesNotSaveUnderTheNameOfWeightsThatHaveChanged) {
  load();
  writeSeededCheckpoint(artifact.weights_path, target().weights, kSeed + 1);
  EXPECT_THAT(messageOf(tenon_sequence_save(sequences[0], (folder / "state").c_str())),
              HasSubstr("has changed since it was loaded"));
}

TEST_F(Api, PrefillsDecodesAndSteps) {
  load();
  Tokens tokens = someTokens(20);
  tenon_logits logits;
  ASSERT_EQ(messageOf(tenon_prefill(sequences[0], tokens.data(), 18, nullptr)), "");
  EXPECT_THAT(messageOf(tenon_decode(sequences[0], -1, &logits)), HasSubstr("out of range"));
  ASSERT_EQ(messageOf(tenon_decode(sequences[0], tokens[18], &logits)), "");
  EXPECT_EQ(tenon_argmax(logits), plainContinuation(someTokens(19), 1)[0]);

  std::array<tenon_batch_item, 2> items = {
      {{sequences[0], &tokens[19], 1}, {sequences[1], tokens.data(), 12}}};
  ASSERT_EQ(messageOf(tenon_step(items.data(), items.size())), "");
  EXPECT_EQ(valuesOf(items[0].logits), plainLogits(tokens, 1));
  EXPECT_EQ(valuesOf(items[1].logits), plainLogits(someTokens(12), 1));
  EXPECT_EQ(tenon_sequence_length(sequences[0]), 20);
}

TEST_F(Api, GeneratesUntilTheCallbackStopsIt) {
  load();
  struct Seen {
    tenon_sequence *other;
    Tokens tokens;
  } seen{sequences[1]};
  auto collect = [](int32_t token, const char *, size_t, void *user) {
    Seen &seen = *static_cast<Seen *>(user);
    EXPECT_THAT(messageOf(tenon_decode(seen.other, 0, nullptr)), HasSubstr("already running"));
    seen.tokens.push_back(token);
    return seen.tokens.size() < 6;
  };
  Tokens prompt = someTokens(9);
  tenon_stop stop = TENON_STOP_EOS;
  ASSERT_EQ(
      messageOf(tenon_generate(sequences[0], prompt.data(), 9, nullptr, collect, &seen, &stop)),
      "");
  EXPECT_EQ(stop, TENON_STOP_CALLBACK);
  EXPECT_EQ(seen.tokens, plainContinuation(prompt, 6));
}

TEST_F(Api, TokenizesAndDetokenizes) {
  artifact.vocabulary = 300;
  artifact.tokenizer = synthesizeTokenizer(artifact.vocabulary);
  load();
  std::string_view text = "na\xC3\xAFve text";
  int32_t *tokens = nullptr;
  char *back = nullptr;
  size_t count = 0;
  size_t length = 0;
  ASSERT_EQ(messageOf(tenon_tokenize(model, text.data(), text.size(), true, &tokens, &count)), "");
  ASSERT_EQ(messageOf(tenon_detokenize(model, tokens, count, &back, &length)), "");
  EXPECT_EQ(std::string_view(back, length), text);
  tenon_free(tokens);
  tenon_free(back);
}

TEST_F(Api, ReportsBadArguments) {
  EXPECT_THAT(messageOf(tenon_model_load(nullptr, nullptr, &model)), HasSubstr("is NULL"));
  EXPECT_THAT(messageOf(tenon_model_load(folder.c_str(), nullptr, &model)),
              HasSubstr("is a folder"));
  EXPECT_EQ(model, nullptr);
}

} // namespace
} // namespace tenon::toy
