/* The C API of Tenon: load a compiled model, and run sequences of tokens through it.
 *
 * Every call that can fail returns NULL on success, or an error for the caller to destroy. A call
 * that is refused leaves its sequences unchanged. Only a failure of the device can stop one half
 * way, and those sequences then refuse further tokens. The library never prints or exits.
 *
 * Any thread may call, but calls on one model and its sequences must not overlap. */
#ifndef TENON_H
#define TENON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tenon_error tenon_error;
typedef struct tenon_model tenon_model;
typedef struct tenon_sequence tenon_sequence;

const char *tenon_version(void);

/* Valid until the error is destroyed. */
const char *tenon_error_message(const tenon_error *error);
void tenon_error_destroy(tenon_error *error);

/* Frees tokens or text that the library returned. */
void tenon_free(void *memory);

/* Models. */

/* NULL or 0 asks for the default. */
typedef struct {
  const char *weights_path; /* Default: the checkpoint that the artifact was compiled from. */
  bool random_weights;      /* Fill the weights on the device from `random_seed`. */
  uint64_t random_seed;
  const char *target;    /* Default: any that this machine runs, a GPU's first. */
  int32_t threads;       /* For the CPU target. Default: the usable cores. */
  int64_t context;       /* Tokens in a sequence. Default: the model's own, or as many as fit. */
  int64_t max_sequences; /* Alive at once. Default: 1. */
  int64_t chunk;         /* Rows in a step. Default: 8192, or 512 on the CPU. */
  int64_t slab_bytes;    /* Scratch for index scores. Default: 256 MiB, or 16 MiB on the CPU. */
} tenon_model_options;

tenon_model_options tenon_model_options_default(void);

/* `options` may be NULL. */
tenon_error *tenon_model_load(const char *artifact_path, const tenon_model_options *options,
                              tenon_model **model);
/* Its memory is freed once its sequences are destroyed too. */
void tenon_model_destroy(tenon_model *model);

int32_t tenon_model_vocabulary(const tenon_model *model);
int64_t tenon_model_context(const tenon_model *model);
/* The name of the GPU or CPU, valid while the model lives. */
const char *tenon_model_device(const tenon_model *model);
bool tenon_model_is_end_token(const tenon_model *model, int32_t token);

/* Sequences. */

tenon_error *tenon_sequence_create(tenon_model *model, tenon_sequence **sequence);
void tenon_sequence_destroy(tenon_sequence *sequence);
int64_t tenon_sequence_length(const tenon_sequence *sequence);

/* Borrowed until the next call on the sequence. There are as many as its length. */
const int32_t *tenon_sequence_tokens(const tenon_sequence *sequence);

/* A new sequence with the first `length` tokens of another. The two share what memory they can. */
tenon_error *tenon_sequence_fork(tenon_sequence *sequence, int64_t length, tenon_sequence **fork);
/* Forgets the tokens from `length` on. Both calls compute again whatever the caches have lost. */
tenon_error *tenon_sequence_rewind(tenon_sequence *sequence, int64_t length);
/* Makes it the longest prefix of `tokens` that needs no computing, from what it holds itself or
 * from the model's snapshots of recent sequences. Its length then says where to go on. */
tenon_error *tenon_sequence_reuse(tenon_sequence *sequence, const int32_t *tokens, size_t count);

/* The file appears whole or not at all. A model's first save or load hashes its weights. */
tenon_error *tenon_sequence_save(tenon_sequence *sequence, const char *path);
/* Replaces what the sequence holds. A file of another model is refused. */
tenon_error *tenon_sequence_load(tenon_sequence *sequence, const char *path);

typedef enum { TENON_DRAFT_NONE, TENON_DRAFT_LOOKUP, TENON_DRAFT_HEAD } tenon_draft;

/* Has `tenon_generate` guess up to `most` tokens ahead, or with 0 the default. That changes only
 * its speed. */
tenon_error *tenon_sequence_set_draft(tenon_sequence *sequence, tenon_draft kind, int32_t most);

/* Of a sequence's last token. Borrowed until the next call on that sequence. */
typedef struct {
  const float *values;
  size_t count;
} tenon_logits;

/* The lowest id among the largest logits, or -1 if there are none. */
int32_t tenon_argmax(tenon_logits logits);

/* Appends at least one token. `logits` may be NULL, here and in `tenon_decode`. */
tenon_error *tenon_prefill(tenon_sequence *sequence, const int32_t *tokens, size_t count,
                           tenon_logits *logits);
tenon_error *tenon_decode(tenon_sequence *sequence, int32_t token, tenon_logits *logits);

typedef struct {
  tenon_sequence *sequence;
  const int32_t *tokens;
  size_t count;        /* May be 0, which gives no logits. */
  tenon_logits logits; /* Set by the call. */
} tenon_batch_item;

/* Appends to several different sequences of one model, as one ragged batch. */
tenon_error *tenon_step(tenon_batch_item *items, size_t count);

/* Generation, which samples on the device and is faster than a loop of `tenon_decode`. */

typedef struct {
  int64_t max_tokens; /* Negative, the default, for no limit. */
  float temperature;  /* 0, the default, is greedy. */
  int32_t top_k;      /* 0, the default, keeps all. */
  float top_p;        /* 1, the default, keeps all. */
  uint32_t seed;
  bool ignore_eos; /* Go on past an end token. */
  bool chat;       /* The prompt is from `tenon_tokenize_chat`: the end of a turn ends it too. */
} tenon_generate_options;

tenon_generate_options tenon_generate_options_default(void);

typedef enum {
  TENON_STOP_EOS,
  TENON_STOP_LENGTH,
  TENON_STOP_CONTEXT,
  TENON_STOP_CALLBACK
} tenon_stop;

/* Gets each token, an end token included, with the text that it completes: valid UTF-8 that may be
 * empty, and always is without a tokenizer. Returning false stops the generation. It must not run
 * the model or destroy the sequence. */
typedef bool (*tenon_token_callback)(int32_t token, const char *text, size_t length, void *user);

/* Appends the prompt, of at least one token, and continues it. The last token drawn is not in the
 * sequence yet: to go on, start the next prompt with it. `options` and `stop` may be NULL. */
tenon_error *tenon_generate(tenon_sequence *sequence, const int32_t *prompt, size_t count,
                            const tenon_generate_options *options, tenon_token_callback callback,
                            void *user, tenon_stop *stop);

/* Text. Free the results with `tenon_free`. */

/* With `add_bos`, adds what the tokenizer puts at the start of a text. */
tenon_error *tenon_tokenize(tenon_model *model, const char *text, size_t length, bool add_bos,
                            int32_t **tokens, size_t *count);

typedef enum { TENON_ROLE_SYSTEM, TENON_ROLE_USER, TENON_ROLE_ASSISTANT } tenon_role;

typedef struct {
  tenon_role role;
  const char *content;
} tenon_message;

/* A conversation in the model's chat format, up to where the assistant's reply begins. */
tenon_error *tenon_tokenize_chat(tenon_model *model, const tenon_message *messages,
                                 size_t message_count, int32_t **tokens, size_t *count);

/* Leaves out special tokens. The text ends with a NUL, which `length` does not count. */
tenon_error *tenon_detokenize(tenon_model *model, const int32_t *tokens, size_t count, char **text,
                              size_t *length);

#ifdef __cplusplus
}
#endif

#endif
