#include "runtime/text/Tokenizer.h"

#include "runtime/Error.h"
#include "runtime/text/AddedTokens.h"
#include "runtime/text/Bpe.h"
#include "runtime/text/Normalizer.h"
#include "runtime/text/PreTokenizer.h"
#include "runtime/text/Unicode.h"

#include <algorithm>
#include <map>

namespace tenon {

using namespace text;

namespace {

/// The ids that the post-processor puts around a text.
struct Frame {
  std::vector<int32_t> before;
  std::vector<int32_t> after;
};

void applyTemplate(JsonNode config, Frame &frame) {
  Frame outer;
  std::vector<int32_t> *side = &outer.before;
  for (JsonNode piece : config["single"].items()) {
    // Version 1 of the file names a piece's ids, and version 2 lists them.
    JsonNode special = piece["SpecialToken"];
    std::string name(special.isNull() ? "" : special["id"].string());
    JsonNode ids = (special.isNull() ? piece : config["special_tokens"][name.c_str()])["ids"];
    if (special.isNull() && ids.isNull()) {
      side = &outer.after;
      continue;
    }
    for (JsonNode id : ids.items())
      side->push_back(id.number());
  }
  frame.before.insert(frame.before.begin(), outer.before.begin(), outer.before.end());
  frame.after.insert(frame.after.end(), outer.after.begin(), outer.after.end());
}

Frame readPostProcessor(JsonNode config) {
  Frame frame;
  for (JsonNode step : config.steps("processors")) {
    if (step.type() == "TemplateProcessing")
      applyTemplate(step, frame);
    else if (step.type() != "ByteLevel") // That one only adjusts offsets.
      fail("the post-processor '{}' is not supported", step.type());
  }
  return frame;
}

TokenDecoding readDecoder(JsonNode config) {
  if (config.isNull())
    fail("a tokenizer without a decoder is not supported");
  TokenDecoding decoding;
  bool fused = false;
  for (JsonNode step : config.steps("decoders")) {
    std::string_view type = step.type();
    if (type == "ByteLevel") {
      decoding.byteLevel = true;
    } else if (type == "ByteFallback") {
      decoding.byteFallback = true;
    } else if (type == "Fuse") {
      fused = true;
    } else if (type == "Replace" && decoding.space.empty() && step["content"].string() == " " &&
               step["pattern"]["String"].isString()) {
      decoding.space = step["pattern"]["String"].string();
    } else if (type == "Strip" && fused && step["content"].string() == " " &&
               step["start"].number() == 1 && step["stop"].number() == 0) {
      decoding.stripsLeadingSpace = true;
    } else {
      fail("this use of the decoder '{}' is not supported", type);
    }
  }
  return decoding;
}

} // namespace

struct Tokenizer::Pipeline {
  explicit Pipeline(JsonNode root)
      : model(root["model"]), normalizer(root["normalizer"]), preTokenizer(root),
        frame(readPostProcessor(root["post_processor"])), decoding(readDecoder(root["decoder"])) {
    if (JsonNode list = root["added_tokens"]; !list.isNull())
      for (JsonNode token : list.items())
        addToken(token);
  }

  void addToken(JsonNode config) {
    int32_t id = config["id"].number();
    AddedToken &token = added[id] = {.id = id,
                                     .content = std::string(config["content"].string()),
                                     .special = config["special"].flag(),
                                     .singleWord = config["single_word"].flag(),
                                     .stripsLeft = config["lstrip"].flag(),
                                     .stripsRight = config["rstrip"].flag()};
    if (config["normalized"].flag())
      inNormalizedText.add(normalizer.normalize(token.content), token);
    else
      inRawText.add(token.content, token);
  }

  const AddedToken *findAdded(int32_t id) const {
    auto found = added.find(id);
    return found == added.end() ? nullptr : &found->second;
  }

  /// `first` says whether `text` is the very start of the input.
  void encode(std::string_view text, bool first, const AddedTokenFinder::Filter &accepts,
              std::vector<int32_t> &ids) const {
    auto encodeRaw = [&](std::string_view raw) {
      std::string normalized = normalizer.normalize(raw);
      auto encodeNormalized = [&](std::string_view part) {
        bool starts = first && raw.data() == text.data() && part.data() == normalized.data();
        for (const Word &word : preTokenizer.split({std::string(part), starts}))
          model.encode(word.text, ids);
      };
      inNormalizedText.encode(normalized, accepts, encodeNormalized, ids);
    };
    inRawText.encode(text, accepts, encodeRaw, ids);
  }

  Bpe model;
  Normalizer normalizer;
  PreTokenizer preTokenizer;
  Frame frame;
  TokenDecoding decoding;
  std::map<int32_t, AddedToken> added;
  AddedTokenFinder inRawText;
  AddedTokenFinder inNormalizedText;
};

Tokenizer::Tokenizer(std::string_view json) {
  try {
    JsonNode::parse(json, [&](JsonNode root) {
      JsonNode version = root["version"];
      if (!version.isNull() && version.string() != "1.0" && version.string() != "2.0")
        fail("version {} is not supported", version.string());
      pipeline = std::make_unique<Pipeline>(root);
    });
  } catch (const Error &error) {
    fail("cannot load tokenizer.json: {}", error.what());
  }
}

Tokenizer::Tokenizer(Tokenizer &&) noexcept = default;
Tokenizer &Tokenizer::operator=(Tokenizer &&) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<int32_t> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  checkUtf8(text);
  std::vector<int32_t> ids;
  auto accepts = [&](const AddedToken &token) { return options.parseSpecial || !token.special; };
  pipeline->encode(text, true, accepts, ids);
  if (options.addBos) {
    const auto &[before, after] = pipeline->frame;
    if (std::ranges::mismatch(before, ids).in1 != before.end())
      ids.insert(ids.begin(), before.begin(), before.end());
    ids.insert(ids.end(), after.begin(), after.end());
  }
  return ids;
}

std::vector<int32_t> Tokenizer::encodeParts(std::span<const PromptPart> parts,
                                            bool (*isReserved)(std::string_view)) const {
  auto accepts = [&](const AddedToken &token) {
    return !token.special && !isReserved(token.content);
  };
  std::vector<int32_t> ids;
  std::string pending;
  const AddedToken *previous = nullptr;
  auto encodePending = [&](const AddedToken *next) {
    checkUtf8(pending);
    std::string_view text = pending;
    if (previous && previous->stripsRight)
      text = trimFront(text);
    if (next && next->stripsLeft)
      text = trimBack(text);
    pipeline->encode(text, ids.empty(), accepts, ids);
    pending.clear();
    previous = next;
  };
  for (const PromptPart &part : parts) {
    if (const auto *id = std::get_if<int32_t>(&part)) {
      encodePending(pipeline->findAdded(*id));
      ids.push_back(*id);
    } else {
      pending += std::get<std::string>(part);
    }
  }
  encodePending(nullptr);
  return ids;
}

int32_t Tokenizer::size() const {
  int32_t afterAdded = pipeline->added.empty() ? 0 : pipeline->added.rbegin()->first + 1;
  return std::max(afterAdded, static_cast<int32_t>(pipeline->model.spellings().size()));
}

std::string_view Tokenizer::spelling(int32_t id) const {
  if (const AddedToken *token = pipeline->findAdded(id))
    return token->content;
  const std::vector<std::string> &spellings = pipeline->model.spellings();
  return id >= 0 && id < std::ssize(spellings) ? spellings[id] : std::string_view();
}

std::optional<int32_t> Tokenizer::find(std::string_view spelling) const {
  for (const auto &[id, token] : pipeline->added)
    if (token.content == spelling)
      return id;
  return pipeline->model.find(spelling);
}

bool Tokenizer::isSpecial(int32_t id) const {
  const AddedToken *token = pipeline->findAdded(id);
  return token && token->special;
}

const TokenDecoding &Tokenizer::decoding() const { return pipeline->decoding; }

} // namespace tenon
