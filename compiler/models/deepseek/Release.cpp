#include "compiler/models/deepseek/Release.h"

#include "runtime/Error.h"
#include "runtime/checkpoint/Revision.h"
#include "runtime/text/CompressedVocabulary.h"
#include "runtime/text/SyntheticTokenizer.h"

namespace tenon::models::deepseek {

constexpr const char *kFirst = "0910";
constexpr const char *kLatest = "1017";

Release identifyRelease(Import &source) {
  fb::ArtifactT &artifact = source.artifact;
  auto mark = [&](const char *revision, int shard, const char *sha256) {
    fb::RevisionMarkT &added =
        *artifact.revision_marks.emplace_back(std::make_unique<fb::RevisionMarkT>());
    added.revision = revision;
    added.file = std::format("model-{:05}-of-00048.safetensors", shard);
    added.sha256 = sha256;
  };
  mark(kFirst, 1, "886aebdafa08cc27bbae2165ed35bdfe0de9370bf88c1411283c155c6ae4ff89");
  mark(kFirst, 2, "4320066fc6958e5bc01d8c3feba79b7454b59f0f4b7299ab7145ed44bbf4ecec");
  mark(kLatest, 1, "13bd121075f0b68cb7e8e8021a1011d42a81a83f557a2602fd9c07d52fddb0ec");
  mark(kLatest, 2, "43616eebd88dd4f1f1b642772356fc160478d1d9d04edd240431e7d065d2eda7");

  if (artifact.revision.empty() && source.checkpoint)
    artifact.revision = detectRevision(artifact.weights_path, artifact.revision_marks).value_or("");
  if (artifact.revision.empty())
    artifact.revision = kLatest;
  if (artifact.revision != kFirst && artifact.revision != kLatest)
    fail("DeepSeek-V4.1 has no revision '{}'. It has {} and {}.", artifact.revision, kFirst,
         kLatest);
  // The first downloads have no chat template.
  artifact.chat_format = "deepseek";
  return {artifact.revision != kFirst};
}

std::vector<int32_t> compressedIds(Import &source, const Settings &settings) {
  std::string &tokenizer = source.artifact.tokenizer;
  if (!source.checkpoint)
    tokenizer = synthesizeTokenizer(int32_t(settings.vocabulary),
                                    int32_t(settings.engram.compressedVocabulary));
  if (tokenizer.empty())
    fail("'{}' has no tokenizer.json, from which Engram's ids are made",
         source.artifact.weights_path);
  CompressedVocabulary compressed = compressVocabulary(Tokenizer(tokenizer));
  Config config = source.config.textModel();
  if (std::ssize(compressed.ids) != settings.vocabulary)
    config.refuse("vocab_size", std::format("tokenizer.json has {} tokens", compressed.ids.size()));
  // One wrong merge would shift every later id, and nothing else would show it.
  if (compressed.count != settings.engram.compressedVocabulary)
    config.refuse("engram_compressed_vocab_size",
                  std::format("tokenizer.json gives {} compressed ids", compressed.count));
  return std::move(compressed.ids);
}

} // namespace tenon::models::deepseek
