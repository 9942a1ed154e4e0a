// A GGUF file has a tokenizer's tokens, but only a name for the rest of its pipeline.
#include "compiler/import/GgufModel.h"
#include "runtime/Error.h"
#include "runtime/checkpoint/Gguf.h"

#include <algorithm>
#include <numeric>
#include <set>

using nlohmann::json;

namespace tenon::models {
namespace {

enum TokenType : uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined };

constexpr const char *kSpace = "▁";

const json &entry(const json &metadata, std::string_view key) {
  static const json absent;
  auto found = metadata.find(std::format("tokenizer.ggml.{}", key));
  return found == metadata.end() ? absent : *found;
}

bool flag(const json &metadata, const std::string &key, bool otherwise) {
  return entry(metadata, key).is_null() ? otherwise : entry(metadata, key).get<bool>();
}

json replacement(const char *text, const char *with) {
  return {{"type", "Replace"}, {"pattern", {{"String", text}}}, {"content", with}};
}

/// Returns whether a text starts with a BOS, unless the file says.
bool addByteLevel(json &tokenizer, const json &name) {
  auto words = [](const char *digits) {
    return std::format(R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{})"
                       R"(| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
                       digits);
  };
  bool llama3 = name == "llama-bpe" || name == "llama3" || name == "llama-v3";
  bool qwen = name == "qwen2" || name == "deepseek-r1-qwen";
  bool splitsAsGpt2 = name == "gpt-2" || name == "smollm";
  std::vector<std::string> patterns;
  if (llama3)
    patterns = {words(R"(\p{N}{1,3})")};
  else if (qwen)
    patterns = {words(R"(\p{N})")};
  else if (name == "laguna")
    patterns = {R"([^\n]+|\n+)", words(R"(\p{N})")};
  else if (name == "smollm")
    patterns = {R"(\p{N})"};
  else if (!splitsAsGpt2)
    fail("tokenizer.ggml.pre is {}, which is not supported", dumpAnyText(name));
  json steps = json::array();
  for (const std::string &pattern : patterns)
    steps.push_back(
        {{"type", "Split"}, {"pattern", {{"Regex", pattern}}}, {"behavior", "Isolated"}});
  json bytes = {{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", splitsAsGpt2}};
  steps.push_back(bytes);
  tokenizer["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", steps}};
  tokenizer["decoder"] = bytes;
  tokenizer["model"]["ignore_merges"] = llama3;
  if (qwen)
    tokenizer["normalizer"] = {{"type", "NFC"}};
  return llama3;
}

void addByteFallback(json &tokenizer, bool addsSpace) {
  json normalizers = json::array({replacement(" ", kSpace)});
  json decoders = {replacement(kSpace, " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}};
  if (addsSpace) {
    normalizers.push_back({{"type", "Prepend"}, {"prepend", kSpace}});
    decoders.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  }
  tokenizer["normalizer"] = {{"type", "Sequence"}, {"normalizers", normalizers}};
  tokenizer["decoder"] = {{"type", "Sequence"}, {"decoders", decoders}};
  tokenizer["model"]["byte_fallback"] = true;
}

/// SentencePiece joins the two neighbors that make the token with the best score.
json mergesByScore(const json &tokens, const json &scores, const json &vocabulary) {
  if (scores.size() != tokens.size())
    fail("tokenizer.ggml.scores needs an entry for each token");
  std::vector<size_t> order(tokens.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<double> score = scores;
  std::ranges::sort(order, {}, [&](size_t id) { return std::pair(-score.at(id), id); });
  json merges = json::array();
  for (size_t id : order) {
    std::string_view token = tokens[id].get_ref<const std::string &>();
    for (size_t cut = 1; cut < token.size(); ++cut)
      if (vocabulary.contains(token.substr(0, cut)) && vocabulary.contains(token.substr(cut)))
        merges.push_back(json::array({token.substr(0, cut), token.substr(cut)}));
  }
  return merges;
}

json describeTokenizer(const json &metadata) {
  const json &kind = entry(metadata, "model"), &tokens = entry(metadata, "tokens"),
             &types = entry(metadata, "token_type");
  bool isGemma = metadata.value("general.architecture", "").starts_with("gemma");
  json tokenizer = {
      {"version", "1.0"}, {"added_tokens", json::array()}, {"model", {{"type", "BPE"}}}};
  json &vocabulary = tokenizer["model"]["vocab"] = json::object();
  for (size_t id = 0; id < tokens.size(); ++id) {
    int type = types.is_null() ? kNormal : types.at(id).get<int>();
    const auto &token = tokens.at(id).get_ref<const std::string &>();
    if (token.empty() || !vocabulary.emplace(token, id).second)
      continue;
    // Google's own files give Gemma's markers no type.
    if (isGemma && type == kNormal && (token == "<start_of_turn>" || token == "<end_of_turn>"))
      type = kControl;
    if (type == kUnknown || type == kControl || type == kUserDefined)
      tokenizer["added_tokens"].push_back({{"id", id},
                                           {"content", token},
                                           {"special", type != kUserDefined},
                                           {"normalized", false}});
  }
  bool addsBos = true;
  if (kind == "gpt2")
    addsBos = addByteLevel(tokenizer, entry(metadata, "pre"));
  else if (kind == "llama" || kind == "gemma4")
    addByteFallback(tokenizer, flag(metadata, "add_space_prefix", kind == "llama" && !isGemma));
  else
    fail("tokenizer.ggml.model is {}, which is not supported", dumpAnyText(kind));
  tokenizer["model"]["merges"] = kind == "llama"
                                     ? mergesByScore(tokens, entry(metadata, "scores"), vocabulary)
                                     : entry(metadata, "merges");

  json single = json::array({{{"Sequence", {{"id", "A"}}}}}), ids = json::object();
  for (std::string end : {"bos", "eos"}) {
    // Gemma 4 needs its BOS, though some files turn that off. llama.cpp overrules them too.
    bool isNeeded = end == "bos" && kind == "gemma4";
    if (!isNeeded && !flag(metadata, "add_" + end + "_token", end == "bos" && addsBos))
      continue;
    ids[end]["ids"] = json::array({entry(metadata, end + "_token_id")});
    single.insert(end == "bos" ? single.begin() : single.end(),
                  json{{"SpecialToken", {{"id", end}}}});
  }
  tokenizer["post_processor"] = {
      {"type", "TemplateProcessing"}, {"single", single}, {"special_tokens", ids}};
  return tokenizer;
}

} // namespace

std::string dumpAnyText(const json &value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

std::string tokenizerOfGguf(const json &metadata) {
  try {
    if (entry(metadata, "tokens").is_null())
      return metadata.value(kGgufTokenizerKey, "");
    return dumpAnyText(describeTokenizer(metadata));
  } catch (const json::exception &error) {
    fail("its metadata is not that of a tokenizer: {}", error.what());
  }
}

std::vector<int32_t> endTokensOfGguf(const json &metadata) {
  std::set<int32_t> ids;
  for (const char *key : {"eos_token_id", "eot_token_id", "eom_token_id"})
    if (entry(metadata, key).is_number_unsigned() && entry(metadata, key) < INT32_MAX)
      ids.insert(entry(metadata, key).get<int32_t>());
  // A file names only one of the ids that its config lists.
  static const std::set<json> kEnds = {"<|eot_id|>", "<|eom_id|>",    "<|end_of_text|>",
                                       "<|im_end|>", "<|endoftext|>", "<end_of_turn>",
                                       "<turn|>",    "<eos>"};
  int32_t id = 0;
  for (const json &token : entry(metadata, "tokens")) {
    if (kEnds.contains(token))
      ids.insert(id);
    ++id;
  }
  return {ids.begin(), ids.end()};
}

} // namespace tenon::models
