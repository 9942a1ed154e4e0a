#pragma once

#include <array>
#include <string_view>

namespace tenon {

/// The markers of a synthetic tokenizer, enough for each chat format that has a name. Stored
/// outputs depend on this exact list.
inline constexpr auto kChatMarkers = std::to_array<std::string_view>({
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

} // namespace tenon
