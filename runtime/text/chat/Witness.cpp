#include "runtime/text/chat/Witness.h"

#include "runtime/Error.h"
#include "runtime/text/chat/Template.h"

#include <algorithm>

namespace tenon::chat {
namespace {

Json describe(const Message &message, const Traits &traits) {
  Json entry = {{"role", roleName(message.role)}, {"content", message.content}};
  for (const ToolCall &call : message.calls) {
    bool asText = traits.keepsArgumentText && !call.arguments.empty();
    Json function = {{"name", call.name},
                     {"arguments", asText ? Json(call.arguments) : argumentsOf(call)}};
    entry["tool_calls"].push_back({{"id", call.id}, {"type", "function"}, {"function", function}});
  }
  if (!message.reasoning.empty())
    entry["reasoning_content"] = message.reasoning;
  if (message.role == Role::Tool)
    entry["tool_call_id"] = message.callId;
  return entry;
}

/// What transformers would give the template. It takes `eos_token` from a config that artifacts do
/// not have, but a template that writes one into a prompt ends a turn with it.
Json variablesOf(const Prompt &prompt, const Traits &traits, const Conversation &conversation) {
  Json variables = {{"add_generation_prompt", true},
                    {"bos_token", prompt.bos()},
                    {"eos_token", traits.endOfTurn},
                    {"documents", nullptr},
                    {"tools", conversation.tools.empty() ? Json() : Json(conversation.tools)}};
  if (!conversation.thinkingIsDefault) {
    variables["thinking"] = conversation.thinking;
    variables["enable_thinking"] = conversation.thinking;
  }
  if (!conversation.effort.level.empty())
    variables["reasoning_effort"] = conversation.effort.level;
  Json &messages = variables["messages"];
  if (conversation.system)
    messages.push_back(describe({Role::System, std::string(*conversation.system)}, traits));
  for (const Message &message : conversation.turns)
    messages.push_back(describe(message, traits));
  return variables;
}

/// The excerpt may begin or end within a character.
std::string quote(std::string_view excerpt) {
  return Json(excerpt).dump(-1, ' ', false, Json::error_handler_t::ignore);
}

jinja::Program parse(std::string_view source) try {
  return jinja::Program(source);
} catch (const Error &error) {
  refuseTemplate(std::format("cannot be read: {}", error.what()));
}

} // namespace

Witness::Witness(std::string_view source) : program(parse(source)) {}

void Witness::confirm(const Prompt &prompt, const Traits &traits,
                      const Conversation &conversation) const {
  Json variables = variablesOf(prompt, traits, conversation);
  std::string ours = prompt.text(), theirs;
  try {
    theirs = program.render(variables, conversation.now);
  } catch (const Error &error) {
    refuseTemplate(std::format("fails on this conversation: {}", error.what()));
  }
  // Some templates leave the BOS to the tokenizer. The model needs it all the same.
  if (!theirs.starts_with(prompt.bos()))
    ours.erase(0, prompt.bos().size());
  if (ours == theirs)
    return;
  constexpr size_t kExcerpt = 40;
  size_t same = std::ranges::mismatch(ours, theirs).in1 - ours.begin();
  size_t start = same - std::min(same, kExcerpt / 2);
  refuseTemplate(std::format("departs from the format that Tenon knows: it writes {} where Tenon "
                             "would write {}",
                             quote(theirs.substr(start, same - start + kExcerpt)),
                             quote(ours.substr(start, same - start + kExcerpt))));
}

} // namespace tenon::chat
