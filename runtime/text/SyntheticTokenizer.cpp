#include "runtime/text/SyntheticTokenizer.h"

#include "runtime/Error.h"
#include "runtime/text/ByteAlphabet.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

namespace tenon {
namespace {

using nlohmann::json;

/// The markers of a synthetic tokenizer, enough for each chat format that has a name. Stored
/// outputs depend on this exact list.
constexpr auto kChatMarkers = std::to_array<std::string_view>({
    "<｜begin▁of▁sentence｜>",
    "<｜end▁of▁sentence｜>",
    "<｜System｜>",
    "<｜User｜>",
    "<｜Assistant｜>",
    "<think>",
    "</think>",
    "<|im_start|>",
    "<|im_end|>",
    "<|begin_of_text|>",
    "<|start_header_id|>",
    "<|end_header_id|>",
    "<|eot_id|>",
    "<bos>",
    "<start_of_turn>",
    "<end_of_turn>",
});

constexpr int32_t kBytes = 256;
/// Compression joins 26 capitals to their small letters, and tab, CR and LF to the space.
constexpr int32_t kRepeatedBytes = 29;
constexpr int32_t kLetters = 26;

json byteLevelStep() {
  return {{"type", "ByteLevel"},
          {"add_prefix_space", false},
          {"trim_offsets", true},
          {"use_regex", true}};
}

json specialToken(int32_t id, std::string_view content) {
  return {{"id", id},        {"content", content}, {"special", true},     {"normalized", false},
          {"lstrip", false}, {"rstrip", false},    {"single_word", false}};
}

/// The markers, the bytes, `distinct` new words, and `repeated` words that differ from an earlier
/// one only by a leading space.
json buildTokenizer(int32_t markers, int32_t bytes, int32_t distinct, int32_t repeated) {
  json added = json::array();
  json vocabulary = json::object();
  json merges = json::array();
  int32_t nextId = 0;
  for (int32_t i = 0; i < markers; ++i) {
    added.push_back(specialToken(nextId, kChatMarkers[i]));
    vocabulary[std::string(kChatMarkers[i])] = nextId++;
  }
  for (int32_t byte = 0; byte < bytes; ++byte)
    vocabulary[text::toByteAlphabet(std::string(1, static_cast<char>(byte)))] = nextId++;

  std::vector<std::string> words;
  for (char letter = 'a'; letter <= 'z'; ++letter)
    words.emplace_back(1, letter);
  auto addWord = [&](const std::string &left, const std::string &right) {
    merges.push_back(json::array({left, right}));
    vocabulary[left + right] = nextId++;
    words.push_back(left + right);
  };
  for (int32_t i = 0; i < distinct; ++i)
    addWord(words[i / kLetters], words[i % kLetters]);
  for (int32_t i = 0; i < repeated; ++i)
    addWord(text::toByteAlphabet(" "), words[i]);

  return {{"version", "1.0"},
          {"added_tokens", std::move(added)},
          {"pre_tokenizer", byteLevelStep()},
          {"decoder", byteLevelStep()},
          {"model",
           {{"type", "BPE"}, {"vocab", std::move(vocabulary)}, {"merges", std::move(merges)}}}};
}

} // namespace

std::string synthesizeTokenizer(int32_t size, std::optional<int32_t> compressed) {
  if (size < 1)
    fail("cannot make a tokenizer of {} tokens", size);
  if (compressed && (*compressed < kBytes - kRepeatedBytes || *compressed > size - kRepeatedBytes))
    fail("cannot make a tokenizer of {} tokens that compress to {}: the {} bytes alone compress to "
         "{}, and each further token adds one at most",
         size, *compressed, kBytes, kBytes - kRepeatedBytes);
  int32_t bytes = std::min(size, kBytes);
  int32_t others = size - bytes;
  int32_t distinct = compressed ? *compressed - (kBytes - kRepeatedBytes) : others - others / 4;
  int32_t markers = std::min<int32_t>(kChatMarkers.size(), distinct);
  return buildTokenizer(markers, bytes, distinct - markers, others - distinct).dump();
}

} // namespace tenon
