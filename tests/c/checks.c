/* Drives the whole C interface. It stops at the first check that fails. */
#include "checks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMostKept = 1024, kMostFloats = 16 };

char text[4096];
static ingot_handle kept[kMostKept];
static size_t kept_count;
static ingot_handle latest;

void check(int holds, const char* claim, const char* file, int line) {
  ingot_handle snapshot = 0;
  if (holds) return;
  ingot_last_error(&snapshot);
  ingot_snapshot_summary(snapshot, text, sizeof text, NULL);
  fprintf(stderr, "%s:%d: failed: %s\nlast error: %s\n", file, line, claim, text);
  exit(1);
}

ingot_handle* next_handle(void) { return &latest; }

ingot_handle keep_handle(void) {
  CHECK(kept_count < kMostKept);
  return kept[kept_count++] = latest;
}

void release_kept(void) {
  size_t live = 1;
  for (size_t i = 0; i < kept_count; ++i) OK(ingot_release(kept[i]));
  kept_count = 0;
  OK(ingot_live_handles(&live));
  CHECK(live == 0);
}

int equals(const char* a, const char* b) { return strcmp(a, b) == 0; }

int contains(const char* whole, const char* part) { return strstr(whole, part) != NULL; }

int last_error_has(const char* part) {
  return contains(TEXT(ingot_snapshot_summary, CREATE(ingot_last_error)), part);
}

size_t size_of_list(ingot_handle list) {
  size_t size = 0;
  OK(ingot_list_size(list, &size));
  return size;
}

ingot_handle cpu_options(void) {
  const ingot_handle options = CREATE(ingot_options_create);
  OK(ingot_options_set(options, "device", "cpu"));
  OK(ingot_options_set(options, "threads", "1"));
  return options;
}

ingot_handle floats(const int64_t* shape, size_t rank, const float* values, size_t count) {
  return GET(ingot_tensor_create, INGOT_FLOAT32, shape, rank, values, count * sizeof(float));
}

int holds_floats(ingot_handle tensor, const float* values, size_t count) {
  float held[kMostFloats];
  size_t bytes = 0;
  OK(ingot_tensor_read(tensor, held, sizeof held, &bytes));
  return bytes == count * sizeof(float) && memcmp(held, values, bytes) == 0;
}

ingot_handle op(ingot_handle network, const char* type, const ingot_handle* operands,
                size_t count) {
  const ingot_handle layer = GET(ingot_network_add_layer, network, type, operands, count, 0, 0);
  return GET(ingot_layer_output, layer);
}

ingot_handle affine_network(const float* gain, const float* bias) {
  const ingot_handle network = GET(ingot_network_create, 0);
  const ingot_handle x =
      GET(ingot_network_add_input, network, "x", INGOT_FLOAT32, SIZES(-1, 2), NAMES("n", NULL), 2);
  const ingot_handle a =
      GET(ingot_network_add_constant, network, "gain", floats(SIZES(2), 1, gain, 2));
  const ingot_handle b =
      GET(ingot_network_add_constant, network, "bias", floats(SIZES(2), 1, bias, 2));
  const ingot_handle product = op(network, "Mul", HANDLES(x, a), 2);
  OK(ingot_network_mark_output(network, "y", op(network, "Add", HANDLES(product, b), 2)));
  return network;
}

ingot_handle run_on(ingot_handle runner, ingot_handle x) {
  const ingot_handle outputs = GET(ingot_run, runner, NAMES("x"), &x, 1);
  return GET(ingot_list_find, outputs, "y");
}

int main(void) {
  test_engines();
  test_networks();
  test_misuse();
  return 0;
}
