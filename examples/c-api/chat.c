/* Asks a compiled model one question, and streams its answer.
 *
 *   tenon compile HuggingFaceTB/SmolLM2-135M-Instruct -o smol.tenon
 *   tenon-example-chat smol.tenon "What is the capital of France?" */
#include <tenon.h>

#include <stdio.h>
#include <stdlib.h>

static void check(tenon_error *error) {
  if (!error)
    return;
  fprintf(stderr, "error: %s\n", tenon_error_message(error));
  tenon_error_destroy(error);
  exit(1);
}

static bool show(int32_t token, const char *text, size_t length, void *user) {
  fwrite(text, 1, length, stdout);
  return fflush(stdout) == 0;
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s ARTIFACT QUESTION\n", argv[0]);
    return 2;
  }

  tenon_model_options options = tenon_model_options_default();
  tenon_model *model;
  check(tenon_model_load(argv[1], &options, &model));

  tenon_message question = {TENON_ROLE_USER, argv[2]};
  int32_t *prompt;
  size_t prompt_length;
  check(tenon_tokenize_chat(model, &question, 1, &prompt, &prompt_length));

  tenon_sequence *sequence;
  check(tenon_sequence_create(model, &sequence));

  tenon_generate_options generation = tenon_generate_options_default();
  generation.max_tokens = 128;
  generation.chat = true;
  check(tenon_generate(sequence, prompt, prompt_length, &generation, show, nullptr, nullptr));
  putchar('\n');

  tenon_free(prompt);
  tenon_sequence_destroy(sequence);
  tenon_model_destroy(model);
  return 0;
}
