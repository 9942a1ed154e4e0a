/* Prints the milliseconds that a token takes through the C API, streamed and drawn with top-p. */
#define _POSIX_C_SOURCE 200809L

#include <tenon.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

constexpr int kPrompt = 128;
constexpr int kSteps = 128;

static void check(tenon_error *error) {
  if (!error)
    return;
  fprintf(stderr, "error: %s\n", tenon_error_message(error));
  exit(1);
}

typedef struct {
  int tokens;
  struct timespec first, last;
} arrivals;

static bool note(int32_t token, const char *text, size_t length, void *user) {
  arrivals *seen = user;
  clock_gettime(CLOCK_MONOTONIC, seen->tokens++ == 0 ? &seen->first : &seen->last);
  return true;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s ARTIFACT\n", argv[0]);
    return 2;
  }
  tenon_model_options options = tenon_model_options_default();
  options.random_weights = true;
  options.random_seed = 1;
  options.context = kPrompt + kSteps + 1;
  tenon_model *model;
  check(tenon_model_load(argv[1], &options, &model));
  tenon_sequence *sequence;
  check(tenon_sequence_create(model, &sequence));

  int32_t prompt[kPrompt];
  for (int i = 0; i < kPrompt; ++i)
    prompt[i] = i % tenon_model_vocabulary(model);
  tenon_generate_options generation = tenon_generate_options_default();
  generation.temperature = 1;
  generation.top_p = 0.9F;
  generation.ignore_eos = true;
  arrivals seen = {0};
  check(tenon_generate(sequence, prompt, kPrompt, &generation, note, &seen, nullptr));
  printf("%f\n", (1e3 * (double)(seen.last.tv_sec - seen.first.tv_sec) +
                  1e-6 * (double)(seen.last.tv_nsec - seen.first.tv_nsec)) /
                     (seen.tokens - 1));
  tenon_sequence_destroy(sequence);
  tenon_model_destroy(model);
  return 0;
}
