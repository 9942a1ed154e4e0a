// The `tenon` program.
#include "runtime/artifact/ArtifactFile.h"
#include "runtime/checkpoint/SafetensorsWriter.h"
#include "test/runtime/Toy.h"

#include <sys/wait.h>

namespace fs = std::filesystem;
using testing::HasSubstr;

namespace tenon::toy {
namespace {

class Program : public ToyTest {
protected:
  Program() {
    writeArtifact(folder / "toy.tenon", artifact);
    writeFileAtomically(folder / "tokens", std::format("{}", tokens));
  }

  /// Returns the exit status.
  int tenon(std::string_view arguments) {
    std::string line =
        std::format("cd '{}' && '{}' >out 2>err {}", folder.string(), TENON_PROGRAM, arguments);
    int status = std::system(line.c_str()); // NOLINT(bugprone-command-processor): a fixed line.
    out = readFile(folder / "out");
    err = readFile(folder / "err");
    return WEXITSTATUS(status);
  }

  std::string written(const std::string &name) const {
    Checkpoint file(folder / "result");
    return std::string(file.data(file.tensors().at(name)));
  }

  Tokens tokens = someTokens(40);
  std::string out, err;
};

TEST_F(Program, ScoresARaggedBatch) {
  writeFileAtomically(folder / "typed", "\xEF\xBB\xBF 1, 2\r\n3\t4,\r\n");
  writeFileAtomically(folder / "empty", "[]");
  ASSERT_EQ(
      tenon(
          "score toy.tenon --tokens tokens --tokens empty --tokens typed --steps 3,1,9 -o result"),
      0)
      << err;
  EXPECT_EQ(asFloats(written("0.logits")), plainLogits(tokens));
  EXPECT_EQ(written("1.logits"), "");
  EXPECT_EQ(asFloats(written("2.logits")), plainLogits({1, 2, 3, 4}));
  EXPECT_THAT(out, testing::StartsWith("perplexity: "));
}

TEST_F(Program, EvaluatesInputTensors) {
  std::string_view bytes(reinterpret_cast<const char *>(tokens.data()), 160);
  OutputFile inputs(folder / "inputs");
  writeSafetensors(inputs, std::array{borrowTensor("tokens", {"I32", {40}}, bytes)});
  inputs.commit();
  ASSERT_EQ(tenon("eval toy.tenon --inputs inputs --last 2 --caches -o result"), 0) << err;
  EXPECT_EQ(asFloats(written("logits")), plainLogits(tokens, 2));
  EXPECT_EQ(written("caches.history.0").size(), bytes.size());
  EXPECT_EQ(written("caches.recent.0").substr(39 % kRingCapacity * size_t{4}, 4),
            bytes.substr(156));
}

TEST_F(Program, RunsFromTokenIds) {
  Tokens plain = plainContinuation(tokens, 5);
  ASSERT_EQ(tenon("run toy.tenon --tokens tokens -n 5"), 0) << err;
  EXPECT_EQ(out, std::format("{}\n", joined(plain, " ")));
  ASSERT_EQ(tenon("run toy.tenon --tokens tokens --context 45 --random-weights 7 --json"), 0)
      << err;
  EXPECT_THAT(
      out, HasSubstr(std::format(R"("tokens":[{}],"text":"","prompt_tokens":40,"stop":"context")",
                                 joined(plain, ","))));
}

TEST_F(Program, SynthesizesTheSameCheckpoint) {
  ASSERT_EQ(tenon("synth toy.tenon -o again --seed 7"), 0) << err;
  EXPECT_EQ(readFile(folder / "again" / kSingleShardName),
            readFile(folder / "weights" / kSingleShardName));
}

TEST_F(Program, InspectsAndBenchmarks) {
  ASSERT_EQ(tenon("inspect toy.tenon --json"), 0) << err;
  EXPECT_THAT(out, HasSubstr(R"("decode_launches":5,"rank_weight_bytes":[304])"));
  ASSERT_EQ(tenon("inspect toy.tenon"), 0) << err;
  EXPECT_THAT(out, HasSubstr("mix.*.a"));
  ASSERT_EQ(tenon("bench toy.tenon --depth 0,2000 --batch 2 -p 20 -n 3 --json"), 0) << err;
  EXPECT_THAT(out, HasSubstr(R"("depth":2000,"batch":2)"));
  ASSERT_EQ(tenon("bench toy.tenon -p 20 -n 3 --profile"), 0) << err;
  EXPECT_THAT(out, HasSubstr("toy_head"));
}

TEST_F(Program, BadInputGivesOneErrorAndNoOutput) {
  for (auto [text, words] : {std::pair{"1 64", "token id 64 at index 1 is out of range"},
                             {"99999999999", "out of range"},
                             {"1 two", "\"two\" is not a token id"},
                             {"[1.5]", "\"1.5\" is not a token id"},
                             {"[1, 2", "not a JSON array"},
                             {"", "is empty"},
                             {"1 2 3 4 5", "5 tokens: the context holds at most 4"}}) {
    writeFileAtomically(folder / "bad", text);
    EXPECT_EQ(tenon("score toy.tenon --tokens bad --context 4 -o result"), 1);
    EXPECT_THAT(err, HasSubstr(words));
    EXPECT_EQ(std::ranges::count(err, '\n'), 1);
    EXPECT_FALSE(fs::exists(folder / "result"));
  }
  EXPECT_EQ(tenon("run toy.tenon --prompt hello"), 1);
  EXPECT_THAT(err, HasSubstr("no tokenizer"));
  EXPECT_EQ(tenon("inspect toy.tenon 1<tokens"), 1);
  EXPECT_THAT(err, HasSubstr("cannot write to standard output"));
}

TEST_F(Program, WrongUsageExitsWithTwo) {
  for (const char *arguments :
       {"", "frobnicate", "run toy.tenon", "run toy.tenon --tokens tokens --prompt a",
        "run toy.tenon --tokens tokens --chat", "run toy.tenon --tokens tokens --top-p 2",
        "score toy.tenon --tokens tokens -o result --steps 4,0", "bench toy.tenon --batch -1"})
    EXPECT_EQ(tenon(arguments), 2) << arguments;
  EXPECT_EQ(tenon("run --help"), 0);
}

} // namespace
} // namespace tenon::toy
