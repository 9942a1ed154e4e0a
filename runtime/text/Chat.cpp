#include "runtime/text/Chat.h"

#include "runtime/Error.h"
#include "runtime/Files.h"
#include "runtime/text/ChatStyle.h"
#include "runtime/text/Unicode.h"

#include <chrono>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace tenon {
namespace {

ChatStyle chooseStyle(const Tokenizer &tokenizer, std::string_view chatTemplate,
                      std::string_view name) {
  if (!chatTemplate.empty())
    return recognizeChatStyle(chatTemplate);
  if (name.empty())
    fail("cannot chat with this model: its checkpoint has no chat template");
  return chatStyleNamed(name, tokenizer.find("<｜System｜>").has_value());
}

int32_t requireMarker(const Tokenizer &tokenizer, std::string_view marker) {
  if (std::optional<int32_t> id = tokenizer.find(marker))
    return *id;
  fail("cannot chat with this model: its chat format needs the token '{}', which its tokenizer "
       "does not have",
       marker);
}

/// What Jinja's `trim` drops.
bool isPythonSpace(char32_t character) {
  return text::isSpace(character) || (character >= 0x1C && character <= 0x1F);
}

/// Lays out a conversation, keeping the format's markers apart from what the messages say.
class PromptWriter {
public:
  PromptWriter(const Tokenizer &tokenizer, const ChatStyle &style)
      : tokenizer(tokenizer), style(style) {}

  std::vector<PromptPart> write(std::optional<std::string_view> system,
                                std::span<const Message> turns) {
    if (style.startsWithBos)
      writeBos();
    writeMarkup(style.start);
    if (!system && style.needsSystem)
      system = style.defaultSystem;
    if (system && !style.systemInUserTurn)
      writeSystem(trimmed(*system));
    for (const Message &message : turns) {
      bool fromUser = message.role == Role::User;
      const ChatStyle::Turn &turn = fromUser ? style.user : style.assistant;
      writeMarkup(turn.before);
      if (system && style.systemInUserTurn && &message == turns.data())
        writeSystem(*system);
      writeText(trimmed(fromUser ? message.content : withoutReasoning(message.content)));
      writeMarkup(turn.after);
    }
    writeMarkup(style.reply);
    return std::move(parts);
  }

private:
  void writeBos() {
    std::vector<int32_t> frame = tokenizer.encode("");
    if (frame.empty())
      fail("cannot chat with this model: its chat template starts with a BOS, but its tokenizer "
           "does not say which token that is");
    parts.emplace_back(frame.front());
  }

  void writeSystem(std::string_view content) {
    writeMarkup(style.system.before);
    if (style.writesDate) {
      // The C library's local time, which follows TZ as the template's does.
      std::time_t now = std::time(nullptr);
      std::tm date;
      localtime_r(&now, &date);
      std::chrono::year_month_day today =
          std::chrono::year(1900 + date.tm_year) / (date.tm_mon + 1) / date.tm_mday;
      writeText(std::format("{:%d %b %Y}\n\n", today));
    }
    writeText(content);
    writeMarkup(style.system.after);
  }

  void writeText(std::string_view text) { parts.emplace_back(std::string(text)); }

  void writeMarkup(std::string_view markup) {
    while (!markup.empty()) {
      std::string_view marker =
          std::ranges::min(kChatMarkers, {}, [&](std::string_view m) { return markup.find(m); });
      size_t at = markup.find(marker);
      writeText(markup.substr(0, at));
      if (at == std::string_view::npos)
        return;
      parts.emplace_back(requireMarker(tokenizer, marker));
      markup.remove_prefix(at + marker.size());
    }
  }

  std::string_view trimmed(std::string_view content) const {
    return style.trims ? text::trimBack(text::trimFront(content, isPythonSpace), isPythonSpace)
                       : content;
  }

  std::string_view withoutReasoning(std::string_view reply) const {
    constexpr std::string_view end = "</think>";
    size_t at = reply.rfind(end);
    if (!style.dropsReasoning || at == std::string_view::npos)
      return reply;
    reply.remove_prefix(at + end.size());
    while (style.dropsNewlinesAfterReasoning && reply.starts_with('\n'))
      reply.remove_prefix(1);
    return reply;
  }

  const Tokenizer &tokenizer;
  const ChatStyle &style;
  std::vector<PromptPart> parts;
};

} // namespace

ChatFormat::ChatFormat(const Tokenizer &tokenizer, std::string_view chatTemplate,
                       std::string_view name)
    : tokenizer(&tokenizer),
      style(std::make_shared<ChatStyle>(chooseStyle(tokenizer, chatTemplate, name))) {
  for (std::string_view marker : kChatMarkers)
    if (std::optional<int32_t> id = tokenizer.find(marker))
      markers.push_back(*id);
  // Uses every marker once, so that a missing one is reported now.
  const std::array sample{Message{Role::User, ""}, Message{Role::Assistant, ""}};
  PromptWriter(tokenizer, *style).write("", sample);
}

std::vector<int32_t> ChatFormat::encode(std::span<const Message> messages) const {
  for (const Message &message : messages)
    text::checkUtf8(message.content);
  std::optional<std::string_view> system;
  if (!messages.empty() && messages.front().role == Role::System) {
    system = messages.front().content;
    messages = messages.subspan(1);
  }
  bool inTurn = messages.size() % 2 == 1;
  for (size_t i = 0; i < messages.size(); ++i)
    inTurn &= messages[i].role == (i % 2 == 0 ? Role::User : Role::Assistant);
  if (!inTurn)
    fail("a conversation must be an optional system message, then user and assistant messages in "
         "turn, ending with the user's");
  return tokenizer->encodeParts(PromptWriter(*tokenizer, *style).write(system, messages), markers);
}

int32_t ChatFormat::endOfTurn() const { return requireMarker(*tokenizer, style->endOfTurn); }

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
