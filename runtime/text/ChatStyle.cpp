#include "runtime/text/ChatStyle.h"

#include "runtime/Error.h"
#include "runtime/text/Regex.h"
#include "runtime/text/Unicode.h"

namespace tenon {
namespace {

ChatStyle chatMl() {
  return {.system = {"<|im_start|>system\n", "<|im_end|>\n"},
          .user = {"<|im_start|>user\n", "<|im_end|>\n"},
          .assistant = {"<|im_start|>assistant\n", "<|im_end|>\n"},
          .reply = "<|im_start|>assistant\n",
          .endOfTurn = "<|im_end|>"};
}

ChatStyle llama3() {
  auto header = [](const char *role) {
    return std::format("<|start_header_id|>{}<|end_header_id|>\n\n", role);
  };
  return {.start = "<|begin_of_text|>",
          .system = {header("system"), "<|eot_id|>"},
          .user = {header("user"), "<|eot_id|>"},
          .assistant = {header("assistant"), "<|eot_id|>"},
          .reply = header("assistant"),
          .endOfTurn = "<|eot_id|>",
          .trims = true};
}

ChatStyle gemma() {
  return {.start = "<bos>",
          .system = {"", "\n\n"},
          .user = {"<start_of_turn>user\n", "<end_of_turn>\n"},
          .assistant = {"<start_of_turn>model\n", "<end_of_turn>\n"},
          .reply = "<start_of_turn>model\n",
          .endOfTurn = "<end_of_turn>",
          .systemInUserTurn = true,
          .trims = true};
}

/// In its mode without thinking.
ChatStyle deepSeek(bool hasSystemMarker) {
  return {.start = "<｜begin▁of▁sentence｜>",
          .system = {hasSystemMarker ? "<｜System｜>" : "", ""},
          .user = {"<｜User｜>", ""},
          .assistant = {"<｜Assistant｜></think>", "<｜end▁of▁sentence｜>"},
          .reply = "<｜Assistant｜></think>",
          .endOfTurn = "<｜end▁of▁sentence｜>",
          .dropsReasoning = true};
}

/// Jinja source with its escapes resolved, since templates write a newline either way.
class Source {
public:
  explicit Source(std::string_view source)
      : text(text::replaceAll(text::replaceAll(source, "\\n", "\n"), "\\'", "'")) {}

  bool has(std::string_view part) const { return text.find(part) != std::string::npos; }

  /// The first match, or an empty string.
  std::string match(std::string_view pattern) const {
    return std::string(text::Regex(pattern).find(text).value_or(""));
  }
  bool matches(std::string_view pattern) const { return !match(pattern).empty(); }

  /// The end of the template, which asks for the reply.
  Source replyPart() const {
    size_t at = text.rfind("add_generation_prompt");
    return Source(at == std::string::npos ? text : text.substr(at));
  }

private:
  std::string text;
};

[[noreturn]] void refuse(std::string_view reason) {
  fail("cannot chat with this model: its chat template {}. Write the formatted prompt yourself",
       reason);
}

ChatStyle readChatMl(const Source &source) {
  ChatStyle style = chatMl();
  Source reply = source.replyPart();
  if (reply.matches(R"(assistant\n<think>\n['"])") && !reply.has("enable_thinking"))
    style.reply += "<think>\n";
  // Qwen3 writes an empty thought when asked to, which is never by default.
  else if (!reply.matches(R"(<\|im_start\|>assistant\n)") ||
           reply.matches(R"(<think>(?!\n\n</think>))") ||
           (reply.has("<think>") && !reply.has("enable_thinking is false")))
    refuse("is a ChatML with an unknown way to begin the reply");
  if (source.has("strftime_now") || source.matches(R"(set \S*system\w* = (['"])(?!\1))"))
    refuse("is a ChatML that builds its own system message");

  style.startsWithBos = source.has("bos_token");
  style.defaultSystem = source.match(R"(<\|im_start\|>system\n\K[^<{}+~]+(?=<\|im_end\|>))");
  style.needsSystem = !style.defaultSystem.empty();
  style.trims = source.matches(R"(content\W*\|\s*trim)");
  style.dropsReasoning = source.matches(R"(split\(['"]</think>)");
  style.dropsNewlinesAfterReasoning = true;
  return style;
}

ChatStyle readLlama3(const Source &source) {
  ChatStyle style = llama3();
  style.trims = source.matches(R"(\|\s*trim)");
  std::string dates = source.match(R"(Cutting Knowledge Date: [^\n]*\n)");
  if (dates.empty())
    return style;
  style.needsSystem = true;
  style.system.before += dates;
  if (!source.has("Today Date: "))
    refuse("is a Llama 3 with an unknown system header");
  style.system.before += "Today Date: ";
  style.writesDate = source.has("strftime_now");
  if (!style.writesDate)
    style.system.before += source.match(R"(set date_string = ['"]\K[^'"]+)") + "\n\n";
  return style;
}

ChatStyle readDeepSeek(const Source &source) {
  ChatStyle style = deepSeek(source.has("<｜System｜>"));
  Source reply = source.replyPart();
  // V3 never thinks and R1 always does. Later models have a switch, and mark replies with it.
  if (!reply.has("thinking")) {
    style.assistant.before = "<｜Assistant｜>";
    style.reply = reply.has("<think>") ? "<｜Assistant｜><think>\n" : "<｜Assistant｜>";
  }
  style.dropsReasoning = source.matches(R"(split\(['"]</think>)");
  return style;
}

} // namespace

ChatStyle recognizeChatStyle(std::string_view chatTemplate) {
  text::checkUtf8(chatTemplate);
  Source source(chatTemplate);
  if (source.has("<|im_start|>") && source.has("<|im_end|>"))
    return readChatMl(source);
  if (source.has("<|start_header_id|>") && source.has("<|eot_id|>"))
    return readLlama3(source);
  if (source.has("<start_of_turn>") && source.has("<end_of_turn>"))
    return gemma();
  if (source.has("<｜User｜>") && source.has("<｜Assistant｜>"))
    return readDeepSeek(source);
  refuse("is not ChatML, Llama 3, Gemma or DeepSeek");
}

ChatStyle chatStyleNamed(std::string_view name, bool hasSystemMarker) {
  if (name == "chatml")
    return chatMl();
  if (name == "llama3")
    return llama3();
  if (name == "gemma")
    return gemma();
  if (name == "deepseek")
    return deepSeek(hasSystemMarker);
  fail("there is no chat format '{}': expected chatml, llama3, gemma or deepseek", name);
}

} // namespace tenon
