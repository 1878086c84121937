/* Prints which digit a model sees in a picture of a 1. Usage: predict_digit_c digits.onnx */
#include <stdio.h>
#include <stdlib.h>

#include "ingot/ingot.h"

static void check(ingot_status status) {
  ingot_handle snapshot = 0;
  char line[1024] = "";
  if (status == INGOT_OK) return;
  ingot_last_error(&snapshot);
  ingot_snapshot_log_line(snapshot, line, sizeof line, NULL);
  fprintf(stderr, "status %d: %s\n", status, line);
  exit(1);
}

int main(int argc, char** argv) {
  const char* name = "images";
  const int64_t shape[] = {1, 1, 8, 8};
  float pixels[64] = {0}, probabilities[10];
  ingot_handle engine, images, outputs, result;
  int best = 0;
  if (argc != 2) return 2;
  for (int row = 0; row < 8; ++row) pixels[row * 8 + 3] = pixels[row * 8 + 4] = 1;

  check(ingot_build_file(argv[1], 0, &engine));
  check(ingot_tensor_create(INGOT_FLOAT32, shape, 4, pixels, sizeof pixels, &images));
  check(ingot_run(engine, &name, &images, 1, &outputs));
  check(ingot_list_find(outputs, "probabilities", &result));
  check(ingot_tensor_read(result, probabilities, sizeof probabilities, NULL));

  for (int digit = 1; digit < 10; ++digit) {
    if (probabilities[digit] > probabilities[best]) best = digit;
  }
  printf("reads %d\n", best);
  ingot_release(engine);
  ingot_release(images);
  ingot_release(outputs);
  ingot_release(result);
  return 0;
}
