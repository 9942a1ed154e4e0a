#include "runtime/text/chat/Prompt.h"

#include "runtime/Error.h"

#include <algorithm>
#include <array>

namespace tenon::chat {
namespace {

// clang-format off
constexpr auto kMarkers = std::to_array<std::string_view>({
    "<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>",
    // ChatML
    "<|im_start|>", "<|im_end|>", "<tools>", "</tools>",
    // Llama 3
    "<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>",
    // Gemma
    "<bos>", "<start_of_turn>", "<end_of_turn>", "<|turn>", "<turn|>", "<|think|>", "<|channel>",
    "<channel|>", "<|tool>", "<tool|>", "<|tool_call>", "<tool_call|>", "<|tool_response>",
    "<tool_response|>", "<|\"|>",
    // DeepSeek
    "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>", "<｜System｜>", "<｜User｜>",
    "<｜Assistant｜>", "｜DSML｜", "<tool_result>", "</tool_result>",
    // Laguna
    "〈|EOS|〉", "<system>", "</system>", "<user>", "</user>", "<assistant>", "</assistant>",
    "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>",
});
// clang-format on

/// Tokenizers leave many control tokens without the `special` flag, but their bars give them away.
bool isReserved(std::string_view spelling) {
  return spelling.starts_with("<|") || spelling.starts_with("<｜") || spelling.starts_with("〈|") ||
         std::ranges::contains(kMarkers, spelling);
}

} // namespace

Markers::Markers(const Tokenizer &tokenizer) : tokenizer(tokenizer) {
  for (std::string_view spelling : kMarkers)
    if (std::optional<int32_t> id = tokenizer.find(spelling))
      present.push_back({spelling, *id});
}

void Prompt::writeBos(std::string_view marker) {
  bosSpelling = marker;
  writeMarkup(marker);
}

void Prompt::writeBos() {
  std::vector<int32_t> frame = markers.tokenizer.encode("");
  if (frame.empty())
    fail("cannot chat with this model: its chat template starts with a BOS, but its tokenizer "
         "does not say which token that is");
  bosSpelling = markers.tokenizer.spelling(frame.front());
  parts.emplace_back(frame.front());
}

void Prompt::writeField(std::string_view &markup, std::string_view text) {
  size_t at = markup.find("{}");
  writeMarkup(markup.substr(0, at));
  writeText(text);
  markup.remove_prefix(at + 2);
}

void Prompt::writeMarkup(std::string_view markup) {
  while (!markup.empty()) {
    auto position = [&](const Markers::Marker &marker) { return markup.find(marker.spelling); };
    Markers::Marker first = std::ranges::min(markers.present, {}, position);
    size_t at = position(first);
    writeText(markup.substr(0, at));
    if (at == std::string_view::npos)
      return;
    parts.emplace_back(first.id);
    markup.remove_prefix(at + first.spelling.size());
  }
}

std::string Prompt::text() const {
  std::string all;
  for (const PromptPart &part : parts) {
    const int32_t *id = std::get_if<int32_t>(&part);
    all += id ? markers.tokenizer.spelling(*id) : std::get<std::string>(part);
  }
  return all;
}

std::vector<int32_t> Prompt::encode() const {
  return markers.tokenizer.encodeParts(parts, isReserved);
}

} // namespace tenon::chat
