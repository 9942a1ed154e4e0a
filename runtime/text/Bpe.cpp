#include "runtime/text/Bpe.h"

#include "runtime/Error.h"
#include "runtime/text/Unicode.h"

#include <algorithm>
#include <queue>
#include <span>

namespace tenon::text {
namespace {

constexpr int32_t kNone = -1;

void checkSupported(JsonNode config) {
  // The oldest files do not say what their model is.
  if (!config["type"].isNull() && config.type() != "BPE")
    fail("the model '{}' is not supported", config.type());
  if (!config["dropout"].isNull())
    fail("the option 'dropout' is not supported");
  for (const char *option : {"continuing_subword_prefix", "end_of_word_suffix"})
    if (!config[option].isNull() && !config[option].string().empty())
      fail("the option '{}' is not supported", option);
}

/// A merge is either a pair or one string, "left right".
std::pair<std::string_view, std::string_view> readMerge(JsonNode merge) {
  if (!merge.isString())
    return merge.pair();
  std::string_view text = merge.string();
  size_t space = text.find(' ');
  if (space == std::string_view::npos)
    fail("the merge '{}' does not have two parts", text);
  return {text.substr(0, space), text.substr(space + 1)};
}

} // namespace

size_t Bpe::PairHash::operator()(Pair pair) const {
  uint64_t packed = static_cast<uint64_t>(pair.first) << 24 | static_cast<uint64_t>(pair.second);
  return packed * 0x9E3779B97F4A7C15 >> 32;
}

Bpe::Bpe(JsonNode config)
    : fusesUnknown(config["fuse_unk"].flag()), prefersWholeWords(config["ignore_merges"].flag()) {
  checkSupported(config);
  readVocabulary(config["vocab"]);
  readMerges(config["merges"]);
  if (!config["unk_token"].isNull())
    unknown = find(config["unk_token"].string());
  if (config["byte_fallback"].flag())
    for (int byte = 0; byte < 256; ++byte)
      byteTokens.push_back(find(std::format("<0x{:02X}>", byte)).value_or(kNone));
}

void Bpe::readVocabulary(JsonNode vocabulary) {
  vocabulary.forEachMember([&](std::string_view spelling, JsonNode value) {
    size_t id = value.number();
    if (id >= tokens.size())
      tokens.resize(id + 1);
    if (!tokens[id].empty())
      fail("'{}' and '{}' both have id {}", tokens[id], spelling, id);
    tokens[id] = spelling;
  });
  idOf.reserve(tokens.size());
  for (int32_t id = 0; id < std::ssize(tokens); ++id)
    if (!tokens[id].empty())
      idOf.emplace(tokens[id], id);
}

void Bpe::readMerges(JsonNode list) {
  // Loading is mostly cache misses in the two tables. They overlap when each has its own loop.
  std::vector<JsonNode> items = list.items();
  std::vector<std::pair<Pair, Merge>> entries;
  entries.reserve(items.size());
  std::string joined;
  int32_t result = 0;
  auto isJoined = [&](int32_t id) { return id < std::ssize(tokens) && tokens[id] == joined; };
  for (JsonNode item : items) {
    auto [left, right] = readMerge(item);
    joined.assign(left).append(right);
    // Merges mostly come in the order of their results, which saves a search.
    if (!isJoined(result) && !isJoined(++result))
      result = require(joined);
    entries.push_back(
        {{require(left), require(right)}, {static_cast<int32_t>(entries.size()), result}});
  }
  merges.reserve(entries.size());
  for (auto [pair, merge] : entries)
    merges.insert_or_assign(pair, merge);
}

std::optional<int32_t> Bpe::find(std::string_view spelling) const {
  auto found = idOf.find(spelling);
  return found == idOf.end() ? std::nullopt : std::optional(found->second);
}

int32_t Bpe::require(std::string_view spelling) const {
  if (std::optional<int32_t> id = find(spelling))
    return *id;
  fail("a merge needs the token '{}', which is not in the vocabulary", spelling);
}

void Bpe::encode(std::string_view word, std::vector<int32_t> &ids) const {
  if (std::optional<int32_t> id = prefersWholeWords ? find(word) : std::nullopt) {
    ids.push_back(*id);
    return;
  }
  size_t start = ids.size();
  appendCharacters(word, ids);
  merge(ids, start);
}

void Bpe::appendCharacters(std::string_view word, std::vector<int32_t> &ids) const {
  auto hasToken = [&](uint8_t byte) { return byteTokens[byte] != kNone; };
  size_t start = ids.size();
  while (!word.empty()) {
    std::string_view character = word;
    popFront(word);
    character.remove_suffix(word.size());
    if (std::optional<int32_t> id = find(character)) {
      ids.push_back(*id);
    } else if (!byteTokens.empty() && std::ranges::all_of(character, hasToken)) {
      for (uint8_t byte : character)
        ids.push_back(byteTokens[byte]);
    } else if (unknown && !(fusesUnknown && ids.size() > start && ids.back() == *unknown)) {
      ids.push_back(*unknown);
    }
  }
}

void Bpe::merge(std::vector<int32_t> &ids, size_t start) const {
  std::span<int32_t> word = std::span(ids).subspan(start);
  auto length = static_cast<int32_t>(word.size());
  if (length < 2)
    return;

  // The tokens still in the word form a linked list. A merge leaves kNone in its right half.
  struct Link {
    int32_t previous;
    int32_t next;
  };
  std::vector<Link> links(length);
  auto mergeAt = [&](int32_t at) -> const Merge * {
    if (at < 0 || word[at] == kNone || links[at].next == length)
      return nullptr;
    auto found = merges.find({word[at], word[links[at].next]});
    return found == merges.end() ? nullptr : &found->second;
  };
  // Rank and position, so that the lowest rank goes first, and the leftmost among equals.
  std::priority_queue<Pair, std::vector<Pair>, std::greater<>> queue;
  auto offer = [&](int32_t at) {
    if (const Merge *merge = mergeAt(at))
      queue.emplace(merge->rank, at);
  };

  for (int32_t at = 0; at < length; ++at) {
    links[at] = {at - 1, at + 1};
    offer(at);
  }
  while (!queue.empty()) {
    auto [rank, at] = queue.top();
    queue.pop();
    const Merge *merge = mergeAt(at);
    if (!merge || merge->rank != rank)
      continue; // One of the two has merged with something else since.
    int32_t right = links[at].next;
    word[at] = merge->result;
    word[right] = kNone;
    links[at].next = links[right].next;
    if (links[at].next < length)
      links[links[at].next].previous = at;
    offer(links[at].previous);
    offer(at);
  }
  ids.resize(ids.size() - std::ranges::remove(word, kNone).size());
}

} // namespace tenon::text
