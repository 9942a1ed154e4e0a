#include "runtime/api/tenon.h"
#include "runtime/artifact/ArtifactFile.h"
#include "runtime/model/Evaluate.h"
#include "runtime/model/Generate.h"
#include "runtime/model/Ports.h"
#include "runtime/model/Text.h"
#include "runtime/state/StateFile.h"
#include "runtime/text/Detokenizer.h"

#include <cstdlib>

using namespace tenon;

namespace {

constexpr int64_t kSnapshots = 4;

/// What a model's handle and its sequences share.
struct Loaded {
  Loaded(const char *path, const ModelOptions &options)
      : artifact(readArtifact(path)), model(*artifact, options), deviceName(model.device->name()) {}

  /// Parsed on first use, since many callers bring their own ids.
  const Tokenizer &tokenizer() {
    if (!parsedTokenizer)
      parsedTokenizer = loadTokenizer(*artifact);
    return *parsedTokenizer;
  }

  const ChatFormat &chat() {
    if (!parsedChat)
      parsedChat = loadChatFormat(*artifact, tokenizer());
    return *parsedChat;
  }

  const Identity &identity() {
    return knownIdentity ? *knownIdentity : knownIdentity.emplace(model);
  }

  std::unique_ptr<fb::ArtifactT> artifact;
  Model model;
  std::string deviceName;
  std::optional<Tokenizer> parsedTokenizer;
  std::optional<ChatFormat> parsedChat;
  std::optional<Identity> knownIdentity;
  bool running = false;
};

/// Keeps a token callback from running the model under the generation that called it.
class Running {
public:
  explicit Running(Loaded &loaded) : running(loaded.running) {
    if (std::exchange(running, true))
      fail("the model is already running: calls on it must not overlap");
  }
  Running(const Running &) = delete;
  Running &operator=(const Running &) = delete;
  ~Running() { running = false; }

private:
  bool &running;
};

} // namespace

struct tenon_error {
  std::string message;
};

struct tenon_model {
  std::shared_ptr<Loaded> loaded;
};

struct tenon_sequence {
  explicit tenon_sequence(const tenon_model &model) : loaded(model.loaded), state(loaded->model) {}

  std::shared_ptr<Loaded> loaded;
  Sequence state;
  std::string logits;
  DraftOptions drafts;
};

namespace {

template <typename Action>
tenon_error *guarded(Action action) {
  try {
    action();
    return nullptr;
  } catch (const std::exception &error) {
    return new tenon_error{messageOf(error)};
  }
}

template <typename T>
T *given(T *pointer, const char *name) {
  if (!pointer)
    fail("the argument '{}' is NULL", name);
  return pointer;
}

template <typename T>
std::span<T> givenSpan(T *pointer, size_t count, const char *name) {
  return {count > 0 ? given(pointer, name) : pointer, count};
}

/// Copies the values to memory for `tenon_free`, with a zero after them.
template <typename Values, typename T>
void handOver(const Values &values, T **result, size_t *count) {
  *result = static_cast<T *>(std::calloc(values.size() + 1, sizeof(T)));
  if (!*result)
    throw std::bad_alloc();
  std::ranges::copy(values, *result);
  *count = values.size();
}

ModelOptions convert(const tenon_model_options &from) {
  if (from.random_weights && from.weights_path)
    fail("the options ask for both random weights and the weights in '{}'", from.weights_path);
  return {.target = from.target ? from.target : "",
          .threads = from.threads,
          .weights = {.path = from.weights_path ? from.weights_path : "",
                      .randomSeed =
                          from.random_weights ? std::optional(from.random_seed) : std::nullopt},
          .limits = {.context = from.context,
                     .sequences = from.max_sequences == 0 ? 1 : from.max_sequences,
                     .chunk = from.chunk,
                     .outputRows = kMostDrafts + 1,
                     .slabBytes = from.slab_bytes,
                     .snapshots = kSnapshots}};
}

tenon_stop convert(Stop stop) {
  switch (stop) {
  case Stop::EndToken:
    return TENON_STOP_EOS;
  case Stop::Length:
    return TENON_STOP_LENGTH;
  case Stop::Context:
    return TENON_STOP_CONTEXT;
  case Stop::Caller:
  case Stop::NotFinite:
    break;
  }
  return TENON_STOP_CALLBACK;
}

Role convert(tenon_role role) {
  switch (role) {
  case TENON_ROLE_SYSTEM:
    return Role::System;
  case TENON_ROLE_USER:
    return Role::User;
  case TENON_ROLE_ASSISTANT:
    return Role::Assistant;
  }
  fail("role {} is unknown", static_cast<int>(role));
}

void step(std::span<tenon_batch_item> items, bool wantLogits) {
  if (items.empty())
    return;
  std::vector<Feed> feeds;
  for (const tenon_batch_item &item : items)
    feeds.push_back(feedTokens(given(item.sequence, "sequence")->state,
                               givenSpan(item.tokens, item.count, "tokens"), wantLogits ? 1 : 0));
  Loaded &loaded = *items[0].sequence->loaded;
  Running running(loaded);
  size_t port = logitsOutput(*loaded.artifact);
  std::vector<FeedOutputs> outputs = evaluate(loaded.model, feeds, {&port, 1});
  for (size_t i = 0; i < items.size(); ++i) {
    const std::string &logits = items[i].sequence->logits = std::move(outputs[i][0]);
    items[i].logits = {reinterpret_cast<const float *>(logits.data()),
                       logits.size() / sizeof(float)};
  }
}

Stop stream(tenon_sequence &sequence, std::span<const int32_t> prompt,
            const tenon_generate_options &options, tenon_token_callback callback, void *user) {
  Loaded &loaded = *sequence.loaded;
  Running running(loaded);
  Request request{&sequence.state,
                  prompt,
                  options.max_tokens,
                  {options.temperature, options.top_p, options.top_k, options.seed}};
  request.drafter = makeDrafter(loaded.model, sequence.drafts.kind);
  request.mostDrafts = sequence.drafts.most;
  if (!options.ignore_eos) {
    request.endTokens = loaded.artifact->end_tokens;
    if (options.chat)
      request.endTokens.append_range(loaded.chat().endTokens());
  }
  std::optional<Detokenizer> detokenizer;
  if (!loaded.artifact->tokenizer.empty())
    detokenizer.emplace(loaded.tokenizer(), DecodeOptions{.continuation = !options.chat});
  auto onToken = [&](size_t, int32_t token) {
    std::string text;
    if (detokenizer)
      text = request.endsOn(token) ? detokenizer->finish() : detokenizer->push(token);
    return callback(token, text.c_str(), text.size(), user);
  };
  return generate(loaded.model, {&request, 1}, onToken).stops[0];
}

} // namespace

const char *tenon_version(void) { return TENON_VERSION; }

const char *tenon_error_message(const tenon_error *error) {
  return error ? error->message.c_str() : "";
}

void tenon_error_destroy(tenon_error *error) { delete error; }

void tenon_free(void *memory) { std::free(memory); }

tenon_model_options tenon_model_options_default(void) { return {.max_sequences = 1}; }

tenon_error *tenon_model_load(const char *artifact_path, const tenon_model_options *options,
                              tenon_model **model) {
  return guarded([&] {
    *given(model, "model") = nullptr;
    *model = new tenon_model{
        std::make_shared<Loaded>(given(artifact_path, "artifact_path"),
                                 convert(options ? *options : tenon_model_options_default()))};
  });
}

void tenon_model_destroy(tenon_model *model) { delete model; }

int32_t tenon_model_vocabulary(const tenon_model *model) {
  return model->loaded->artifact->vocabulary;
}

int64_t tenon_model_context(const tenon_model *model) {
  return model->loaded->model.plan.limits.context;
}

const char *tenon_model_device(const tenon_model *model) {
  return model->loaded->deviceName.c_str();
}

bool tenon_model_is_end_token(const tenon_model *model, int32_t token) {
  return std::ranges::count(model->loaded->artifact->end_tokens, token) > 0;
}

tenon_error *tenon_sequence_create(tenon_model *model, tenon_sequence **sequence) {
  return guarded([&] {
    *given(sequence, "sequence") = nullptr;
    *sequence = new tenon_sequence(*given(model, "model"));
  });
}

void tenon_sequence_destroy(tenon_sequence *sequence) { delete sequence; }

int64_t tenon_sequence_length(const tenon_sequence *sequence) { return sequence->state.length(); }

const int32_t *tenon_sequence_tokens(const tenon_sequence *sequence) {
  return sequence->state.tokens().data();
}

tenon_error *tenon_sequence_fork(tenon_sequence *sequence, int64_t length, tenon_sequence **fork) {
  return guarded([&] {
    *given(fork, "fork") = nullptr;
    Running running(*given(sequence, "sequence")->loaded);
    auto made = std::make_unique<tenon_sequence>(tenon_model{sequence->loaded});
    made->state.copyFrom(sequence->state);
    rewind(made->state, length);
    *fork = made.release();
  });
}

tenon_error *tenon_sequence_rewind(tenon_sequence *sequence, int64_t length) {
  return guarded([&] {
    Running running(*given(sequence, "sequence")->loaded);
    rewind(sequence->state, length);
  });
}

tenon_error *tenon_sequence_reuse(tenon_sequence *sequence, const int32_t *tokens, size_t count) {
  return guarded([&] {
    Running running(*given(sequence, "sequence")->loaded);
    sequence->state.recall(givenSpan(tokens, count, "tokens"));
  });
}

tenon_error *tenon_sequence_save(tenon_sequence *sequence, const char *path) {
  return guarded([&] {
    Loaded &loaded = *given(sequence, "sequence")->loaded;
    Running running(loaded);
    sequence->state.checkSettled();
    saveState(loaded.model, loaded.identity(), sequence->state.state(), {}, given(path, "path"));
  });
}

tenon_error *tenon_sequence_load(tenon_sequence *sequence, const char *path) {
  return guarded([&] {
    Loaded &loaded = *given(sequence, "sequence")->loaded;
    Running running(loaded);
    append(sequence->state,
           StateFile(given(path, "path")).restore(sequence->state, loaded.identity()));
  });
}

tenon_error *tenon_sequence_set_draft(tenon_sequence *sequence, tenon_draft kind, int32_t most) {
  return guarded([&] {
    Model &model = given(sequence, "sequence")->loaded->model;
    if (static_cast<unsigned>(kind) > TENON_DRAFT_HEAD)
      fail("the kind of draft {} is unknown", static_cast<int>(kind));
    DraftOptions drafts{static_cast<DraftKind>(kind), most == 0 ? DraftOptions().most : most};
    checkDraftOptions(model, drafts);
    sequence->drafts = drafts;
  });
}

int32_t tenon_argmax(tenon_logits logits) {
  if (logits.count == 0)
    return -1;
  return static_cast<int32_t>(std::max_element(logits.values, logits.values + logits.count) -
                              logits.values);
}

tenon_error *tenon_prefill(tenon_sequence *sequence, const int32_t *tokens, size_t count,
                           tenon_logits *logits) {
  return guarded([&] {
    if (count == 0)
      fail("cannot prefill no tokens");
    tenon_batch_item item{sequence, tokens, count};
    step({&item, 1}, logits != nullptr);
    if (logits)
      *logits = item.logits;
  });
}

tenon_error *tenon_decode(tenon_sequence *sequence, int32_t token, tenon_logits *logits) {
  return tenon_prefill(sequence, &token, 1, logits);
}

tenon_error *tenon_step(tenon_batch_item *items, size_t count) {
  return guarded([&] { step(givenSpan(items, count, "items"), true); });
}

tenon_generate_options tenon_generate_options_default(void) {
  return {.max_tokens = -1, .top_p = 1};
}

tenon_error *tenon_generate(tenon_sequence *sequence, const int32_t *prompt, size_t count,
                            const tenon_generate_options *options, tenon_token_callback callback,
                            void *user, tenon_stop *stop) {
  return guarded([&] {
    Stop reason = stream(*given(sequence, "sequence"), givenSpan(prompt, count, "prompt"),
                         options ? *options : tenon_generate_options_default(),
                         given(callback, "callback"), user);
    if (stop)
      *stop = convert(reason);
  });
}

tenon_error *tenon_tokenize(tenon_model *model, const char *text, size_t length, bool add_bos,
                            int32_t **tokens, size_t *count) {
  return guarded([&] {
    std::string_view view(givenSpan(text, length, "text").data(), length);
    handOver(given(model, "model")->loaded->tokenizer().encode(view, {.addBos = add_bos}),
             given(tokens, "tokens"), given(count, "count"));
  });
}

tenon_error *tenon_tokenize_chat(tenon_model *model, const tenon_message *messages,
                                 size_t message_count, int32_t **tokens, size_t *count) {
  return guarded([&] {
    Loaded &loaded = *given(model, "model")->loaded;
    std::vector<Message> conversation;
    for (const tenon_message &message : givenSpan(messages, message_count, "messages"))
      conversation.push_back({convert(message.role), given(message.content, "content")});
    handOver(loaded.chat().encode(conversation), given(tokens, "tokens"), given(count, "count"));
  });
}

tenon_error *tenon_detokenize(tenon_model *model, const int32_t *tokens, size_t count, char **text,
                              size_t *length) {
  return guarded([&] {
    Loaded &loaded = *given(model, "model")->loaded;
    std::span<const int32_t> ids = givenSpan(tokens, count, "tokens");
    checkTokens(*loaded.artifact, ids);
    handOver(detokenize(loaded.tokenizer(), ids), given(text, "text"), given(length, "length"));
  });
}
