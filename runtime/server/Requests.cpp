#include "runtime/server/Requests.h"

#include "runtime/model/Ports.h"
#include "runtime/model/Text.h"

#include <random>

namespace tenon::server {
namespace {

constexpr int64_t kMostAlternatives = 20;
constexpr size_t kMostStops = 16, kLongestStop = 1024;

/// Runs `action`, whose errors are the request's fault.
auto blaming(const std::string &field, const auto &action) {
  try {
    return action();
  } catch (const Error &error) {
    throw Refusal(400, error.what(), field);
  }
}

std::vector<std::string> readStops(Fields &fields) {
  const Json &given = fields.any("stop");
  std::vector<std::string> stops;
  // A string is a list of itself.
  for (const Json &stop : given) {
    if (!stop.is_string() || given.is_object() || given.size() > kMostStops)
      fields.refuse("stop", std::format("must be a string, or a list of up to {}", kMostStops));
    if (size_t size = stops.emplace_back(stop.get<std::string>()).size();
        size == 0 || size > kLongestStop)
      fields.refuse("stop", std::format("must have strings of 1 to {} bytes", kLongestStop));
  }
  return stops;
}

abi::Sampling readSampling(Fields &fields) {
  std::optional<int64_t> seed = fields.integer("seed", INT64_MIN, INT64_MAX);
  return {.temperature = static_cast<float>(fields.number("temperature", 0, 100).value_or(1)),
          // At 0, only the likeliest token is left.
          .topP = static_cast<float>(std::max(fields.number("top_p", 0, 1).value_or(1), 1e-9)),
          .topK = static_cast<int32_t>(
              std::max<int64_t>(fields.integer("top_k", -1, INT32_MAX).value_or(0), 0)),
          .seed = seed ? static_cast<uint32_t>(*seed ^ (*seed >> 32) * 0x9E3779B1U)
                       : std::random_device()()};
}

Completion readCommon(Fields &fields, const Served &served) {
  if (std::optional<std::string> model = fields.text("model"); model && model != served.name)
    throw Refusal(
        404,
        std::format("the model '{:.200}' is not here. This server has '{}'.", *model, served.name),
        "model", "model_not_found");
  fields.allowOnly(R"({"n": 1, "frequency_penalty": 0, "presence_penalty": 0, "logit_bias": {}})");
  // These say who asks, and change no answer.
  for (const char *name : {"user", "safety_identifier", "prompt_cache_key"})
    fields.text(name);
  Completion request{.order = {.maxTokens = fields.integer("max_tokens", 0, INT64_MAX).value_or(-1),
                               .sampling = readSampling(fields)},
                     .stops = readStops(fields),
                     .streams = fields.flag("stream").value_or(false),
                     .returnsIds = fields.flag("return_token_ids").value_or(!served.tokenizer)};
  if (!request.stops.empty() && !served.tokenizer)
    fields.refuse("stop", "needs a model with a tokenizer");
  Fields streaming = fields.object("stream_options");
  request.streamsUsage = streaming.flag("include_usage").value_or(false);
  streaming.allowOnly(R"({"include_obfuscation": false})");
  streaming.finish();
  return request;
}

void setPrompt(Completion &request, Fields &fields, const Served &served,
               std::vector<int32_t> prompt) {
  std::string field = request.isChat ? "messages" : "prompt";
  if (prompt.empty())
    fields.refuse(field, "is empty: the model needs at least one token to continue from");
  if (std::ssize(prompt) > served.context)
    throw Refusal(400,
                  std::format("the prompt has {} tokens, but the context holds at most {}",
                              prompt.size(), served.context),
                  field, "context_length_exceeded");
  blaming(field, [&] { checkTokens(served.artifact, prompt); });
  request.order.prompt = std::move(prompt);
}

void readEndTokens(Completion &request, Fields &fields, const Served &served) {
  if (fields.flag("ignore_eos") == true)
    return;
  request.order.endTokens = served.artifact.end_tokens;
  if (request.isChat)
    request.order.endTokens.append_range(served.chat->endTokens());
}

std::string readContent(Fields &message) {
  if (!message.any("content").is_array())
    return message.text("content").value_or("");
  std::string content;
  for (Fields &part : message.objects("content")) {
    part.allowOnly(R"({"type": "text"})");
    content += part.requiredText("text");
    part.finish();
  }
  return content;
}

ToolCall readCall(Fields &call) {
  call.allowOnly(R"({"type": "function"})");
  // Clients send back what they gathered from a stream.
  call.integer("index", 0, INT32_MAX);
  Fields function = call.object("function");
  ToolCall result{call.text("id").value_or(""), function.requiredText("name"),
                  function.requiredText("arguments")};
  function.finish();
  call.finish();
  return result;
}

Message readMessage(Fields &fields) {
  static const std::map<std::string, Role> kRoles = {{"system", Role::System},
                                                     {"developer", Role::System},
                                                     {"user", Role::User},
                                                     {"assistant", Role::Assistant},
                                                     {"tool", Role::Tool}};
  auto role = kRoles.find(fields.requiredText("role"));
  if (role == kRoles.end())
    fields.refuse("role", "must be one of: " + joined(kRoles | std::views::keys));
  Message message{role->second, readContent(fields)};
  if (message.role == Role::Assistant) {
    message.reasoning =
        fields.text("reasoning_content").value_or(fields.text("reasoning").value_or(""));
    for (Fields &call : fields.objects("tool_calls"))
      message.calls.push_back(readCall(call));
    fields.allowOnly(R"({"annotations": []})");
  } else if (message.role == Role::Tool) {
    message.callId = fields.requiredText("tool_call_id");
    // The call has said it already.
    fields.text("name");
  }
  fields.finish();
  return message;
}

ChatOptions readChatOptions(Fields &fields) {
  ChatOptions options{.effort = fields.text("reasoning_effort").value_or("")};
  for (Fields &tool : fields.objects("tools")) {
    tool.allowOnly(R"({"type": "function"})");
    Fields function = tool.object("function");
    function.requiredText("name");
    function.allowOnly(R"({"strict": false})");
    tool.finish();
    options.tools.push_back(dump(tool.whole()));
  }
  if (const Json &choice = fields.any("tool_choice"); choice == "none")
    options.tools.clear();
  else if (!choice.is_null() && choice != "auto")
    fields.refuse("tool_choice", R"(is not supported with any value but "auto" or "none")");
  Fields variables = fields.object("chat_template_kwargs");
  options.thinking =
      variables.flag("enable_thinking").or_else([&] { return variables.flag("thinking"); });
  variables.finish();
  return options;
}

std::vector<int32_t> readPrompt(Fields &fields, const Served &served) {
  const Json *prompt = &fields.any("prompt");
  if (prompt->is_array() && prompt->size() == 1 && !prompt->front().is_number())
    prompt = &prompt->front();
  if (prompt->is_string() && !served.tokenizer)
    fields.refuse("prompt", "must be token ids, since the model has no tokenizer");
  if (prompt->is_string())
    return blaming(
        "prompt", [&] { return served.tokenizer->encode(prompt->get_ref<const std::string &>()); });
  auto isId = [](const Json &id) {
    return id.is_number_unsigned() && id.get<uint64_t>() <= INT32_MAX;
  };
  if (!prompt->is_array() || !std::ranges::all_of(*prompt, isId))
    fields.refuse("prompt", "must be one string, or one list of token ids");
  return prompt->get<std::vector<int32_t>>();
}

} // namespace

Served::Served(const Model &model, std::string name)
    : artifact(model.artifact), name(std::move(name)), context(model.plan.limits.context),
      chat(std::unexpect, "cannot chat with this model: it has no tokenizer") {
  if (artifact.tokenizer.empty())
    return;
  tokenizer = loadTokenizer(artifact);
  try {
    chat = loadChatFormat(artifact, *tokenizer);
  } catch (const Error &error) {
    chat = std::unexpected(error.what());
  }
}

Completion readChatRequest(const Json &body, const Served &served) {
  Fields fields(body);
  Completion request = readCommon(fields, served);
  if (!served.chat)
    throw Refusal(400, served.chat.error(), "messages");
  request.isChat = true;
  fields.allowOnly(R"({"response_format": {"type": "text"}, "store": false, "modalities": ["text"],
                       "service_tier": "auto", "metadata": {}})");
  Order &order = request.order;
  order.maxTokens = fields.integer("max_completion_tokens", 0, INT64_MAX).value_or(order.maxTokens);
  auto alternatives =
      static_cast<int32_t>(fields.integer("top_logprobs", 0, kMostAlternatives).value_or(0));
  if (fields.flag("logprobs") == true)
    order.alternatives = alternatives;
  else if (alternatives > 0)
    fields.refuse("top_logprobs", "needs 'logprobs' to be true");
  request.oneCall = fields.flag("parallel_tool_calls") == false;
  request.chat = readChatOptions(fields);
  for (Fields &message : fields.objects("messages"))
    request.messages.push_back(readMessage(message));
  readEndTokens(request, fields, served);
  fields.finish();
  setPrompt(request, fields, served, blaming("messages", [&] {
              return served.chat->encode(request.messages, request.chat);
            }));
  return request;
}

Completion readTextRequest(const Json &body, const Served &served) {
  Fields fields(body);
  Completion request = readCommon(fields, served);
  fields.allowOnly(R"({"echo": false, "best_of": 1, "suffix": ""})");
  // OpenAI's default.
  if (request.order.maxTokens < 0)
    request.order.maxTokens = 16;
  if (std::optional<int64_t> count = fields.integer("logprobs", 0, kMostAlternatives))
    request.order.alternatives = static_cast<int32_t>(*count);
  readEndTokens(request, fields, served);
  setPrompt(request, fields, served, readPrompt(fields, served));
  fields.finish();
  return request;
}

} // namespace tenon::server
