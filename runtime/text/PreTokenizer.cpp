#include "runtime/text/PreTokenizer.h"

#include "runtime/Error.h"
#include "runtime/text/ByteAlphabet.h"
#include "runtime/text/Unicode.h"

namespace tenon::text {
namespace {

/// GPT-2's pattern, which `ByteLevel` implies.
constexpr std::string_view kByteLevelPattern =
    R"('(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// What becomes of a delimiter.
enum class Behavior : uint8_t { Isolated, Removed, MergedWithPrevious, MergedWithNext };

Behavior readBehavior(std::string_view name) {
  if (name == "Isolated")
    return Behavior::Isolated;
  if (name == "Removed")
    return Behavior::Removed;
  if (name == "MergedWithPrevious")
    return Behavior::MergedWithPrevious;
  if (name == "MergedWithNext")
    return Behavior::MergedWithNext;
  fail("the split behavior '{}' is not supported", name);
}

/// The delimiters are the matches of `pattern`, or with `invert` the text between them.
PreTokenizer::Step splitOn(const Regex &pattern, Behavior behavior, bool invert = false) {
  return [=](const Word &word, std::vector<Word> &words) {
    std::string_view text = word.text;
    size_t done = 0;
    bool afterDelimiter = false;
    auto takeUpTo = [&](size_t end, bool delimiter) {
      if (end == done)
        return;
      std::string_view piece = text.substr(done, end - done);
      bool joins = (behavior == Behavior::MergedWithPrevious && delimiter && !afterDelimiter) ||
                   (behavior == Behavior::MergedWithNext && !delimiter && afterDelimiter);
      if (joins && done > 0)
        words.back().text += piece;
      else if (!delimiter || behavior != Behavior::Removed)
        words.push_back({std::string(piece), word.first && done == 0});
      done = end;
      afterDelimiter = delimiter;
    };
    while (std::optional<std::string_view> match = pattern.find(text, done)) {
      size_t begin = match->data() - text.data();
      takeUpTo(begin, invert);
      takeUpTo(begin + match->size(), !invert);
    }
    takeUpTo(text.size(), invert);
  };
}

/// Makes every word, or only the first, start with `prefix`.
PreTokenizer::Step ensurePrefix(const std::string &prefix, bool onlyFirst) {
  return [=](const Word &word, std::vector<Word> &words) {
    bool adds = !word.text.starts_with(prefix) && (word.first || !onlyFirst);
    words.push_back({adds ? prefix + word.text : word.text, word.first});
  };
}

template <typename Function>
PreTokenizer::Step rewrite(Function function) {
  return [=](const Word &word, std::vector<Word> &words) {
    words.push_back({function(word.text), word.first});
  };
}

std::string_view readPrependScheme(JsonNode metaspace) {
  if (metaspace["prepend_scheme"].isNull())
    return metaspace["add_prefix_space"].flag(true) ? "always" : "never";
  return metaspace["prepend_scheme"].string();
}

} // namespace

PreTokenizer::PreTokenizer(JsonNode root) {
  // Version 2 of the file has the first and the last of these. Version 1 lists all in the middle.
  if (JsonNode piece = root["piece_normalizer"]; !piece.isNull())
    addPieceSteps(piece);
  for (JsonNode step : root["pre_tokenizer"].steps("pretokenizers"))
    addSteps(step);
  if (root["model"]["byte_level"].flag())
    steps.push_back(rewrite(toByteAlphabet));
}

void PreTokenizer::addPieceSteps(JsonNode config) {
  if (config.type() == "PrefixSpace")
    steps.push_back(ensurePrefix(" ", false));
  else if (config.type() == "Metaspace" && config["whitespace_match"].string() == "only_space")
    addMetaspace(std::string(config["replacement"].string()), config["prepend"].string());
  else
    fail("this use of the piece normalizer '{}' is not supported", config.type());
}

void PreTokenizer::addMetaspace(const std::string &space, std::string_view scheme) {
  steps.push_back(rewrite([=](std::string_view text) { return replaceAll(text, " ", space); }));
  if (scheme == "always" || scheme == "first")
    steps.push_back(ensurePrefix(space, scheme == "first"));
  else if (scheme != "never")
    fail("the prepend scheme '{}' is not supported", scheme);
}

void PreTokenizer::addSteps(JsonNode config) {
  std::string_view type = config.type();
  if (type == "Split") {
    JsonNode behavior = config["behavior"];
    steps.push_back(
        splitOn(config["pattern"].pattern(),
                behavior.isNull() ? Behavior::Isolated : readBehavior(behavior.string()),
                config["invert"].flag()));
  } else if (type == "Digits") {
    Regex digits(config["individual_digits"].flag() ? R"(\p{N})" : R"(\p{N}+)");
    steps.push_back(splitOn(digits, Behavior::Isolated));
  } else if (type == "ByteLevel") {
    if (config["add_prefix_space"].flag())
      steps.push_back(ensurePrefix(" ", false));
    if (config["use_regex"].flag(true))
      steps.push_back(splitOn(Regex(kByteLevelPattern), Behavior::Isolated));
    steps.push_back(rewrite(toByteAlphabet));
  } else if (type == "Metaspace") {
    std::string space(config["replacement"].string());
    addMetaspace(space, readPrependScheme(config));
    if (config["split"].flag(true))
      steps.push_back(splitOn(Regex::literal(space), Behavior::MergedWithNext));
  } else {
    fail("the pre-tokenizer '{}' is not supported", type);
  }
}

std::vector<Word> PreTokenizer::split(Word whole) const {
  std::vector<Word> words;
  words.push_back(std::move(whole));
  for (const Step &step : steps) {
    std::vector<Word> next;
    next.reserve(words.size());
    for (const Word &word : words)
      step(word, next);
    words = std::move(next);
  }
  return words;
}

} // namespace tenon::text
