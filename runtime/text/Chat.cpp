#include "runtime/text/Chat.h"

#include "runtime/Error.h"
#include "runtime/Files.h"
#include "runtime/text/chat/Families.h"
#include "runtime/text/chat/Witness.h"

namespace tenon {
namespace {

using namespace chat;

StylePtr recognize(const Template &source) {
  if (source.has("<|im_start|>", "<|im_end|>"))
    return chatMl(source);
  if (source.has("<|start_header_id|>", "<|eot_id|>"))
    return llama3(source);
  if (source.has("<start_of_turn>", "<end_of_turn>"))
    return gemma3(source);
  if (source.has("<|turn>", "<turn|>"))
    return gemma4(source);
  if (source.has("<｜User｜>", "<｜Assistant｜>"))
    return source.has("｜DSML｜", "<tool_result>") ? deepSeekV4(source) : deepSeekV3(source);
  if (source.has("〈|EOS|〉", "</assistant>"))
    return laguna(source);
  refuseTemplate("is not ChatML, Llama 3, Gemma, DeepSeek or Laguna");
}

StylePtr named(std::string_view name, const Tokenizer &tokenizer) {
  if (name == "chatml")
    return chatMl();
  if (name == "llama3")
    return llama3();
  if (name == "gemma")
    return gemma3();
  if (name == "deepseek")
    return tokenizer.find("<｜System｜>") ? deepSeekV41() : deepSeekV4();
  if (name.empty())
    fail("cannot chat with this model: its checkpoint has no chat template");
  fail("there is no chat format '{}': expected chatml, llama3, gemma or deepseek", name);
}

} // namespace

ChatFormat::ChatFormat(const Tokenizer &tokenizer, std::string_view chatTemplate,
                       std::string_view name)
    : markers(std::make_shared<Markers>(tokenizer)) {
  chatTemplate = withoutByteOrderMark(chatTemplate);
  style = chatTemplate.empty() ? named(name, tokenizer) : recognize(Template(chatTemplate));
  auto require = [&](std::string_view marker) {
    if (std::optional<int32_t> id = tokenizer.find(marker))
      return *id;
    fail("cannot chat with this model: its chat format needs the token '{}', which its tokenizer "
         "does not have",
         marker);
  };
  const Traits &traits = style->traits;
  for (std::string_view marker : traits.turnMarkers)
    require(marker);
  ends.push_back(require(traits.endOfTurn));
  for (std::string_view marker : traits.otherEnds)
    if (std::optional<int32_t> id = tokenizer.find(marker))
      ends.push_back(*id);
  if (!chatTemplate.empty())
    witness = std::make_shared<Witness>(chatTemplate);
  // What would fail on any conversation is better reported now than at the first request.
  encode(std::array{Message{Role::User, "Hello"}});
}

std::vector<int32_t> ChatFormat::encode(std::span<const Message> messages,
                                        const ChatOptions &options) const {
  Prompt prompt(*markers);
  Conversation conversation(style->traits, messages, options);
  style->write(prompt, conversation);
  if (witness)
    witness->confirm(prompt, style->traits, conversation);
  return prompt.encode();
}

std::string readChatTemplate(const std::filesystem::path &folder) {
  if (std::filesystem::path path = folder / "chat_template.jinja"; exists(path))
    return readFile(path);
  std::filesystem::path path = folder / "tokenizer_config.json";
  if (!exists(path))
    return {};
  try {
    nlohmann::json entry =
        nlohmann::json::parse(readFile(path)).value("chat_template", nlohmann::json());
    if (entry.is_string())
      return entry.get<std::string>();
    // Otherwise it is null, or a list of templates for different uses.
    for (const nlohmann::json &named : entry)
      if (named.at("name") == "default")
        return named.at("template").get<std::string>();
    return {};
  } catch (const nlohmann::json::exception &error) {
    fail("cannot read the chat template in '{}': {}", path.string(), error.what());
  }
}

} // namespace tenon
