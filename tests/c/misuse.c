#include "checks.h"

static void handles_are_checked(void) {
  ingot_handle network = 0;
  ingot_handle untouched = 7;
  OK(ingot_network_create(0, &network));
  const ingot_handle x = GET(ingot_network_add_input, network, "x", INGOT_FLOAT32, NULL, NULL, 0);
  CHECK(ingot_context_create(network, &untouched) == INGOT_WRONG_HANDLE_KIND);
  CHECK(untouched == 7 && last_error_has("kind is network; expected engine"));
  CHECK(ingot_run(x, NULL, NULL, 0, &untouched) == INGOT_WRONG_HANDLE_KIND);
  CHECK(ingot_build_network(network, x, &untouched) == INGOT_WRONG_HANDLE_KIND);
  CHECK(ingot_network_add_layer(network, "Neg", &network, 1, 0, 0, &untouched) ==
        INGOT_WRONG_HANDLE_KIND);

  OK(ingot_release(network));
  CHECK(GET(ingot_network_create, 0) != network);
  CHECK(ingot_release(network) == INGOT_INVALID_HANDLE && last_error_has("has been released"));
  CHECK(ingot_network_mark_output(network, "y", x) == INGOT_INVALID_HANDLE);
  CHECK(equals(TEXT(ingot_name, x), "x"));
  CHECK(ingot_context_synchronize(0) == INGOT_INVALID_HANDLE);
  CHECK(ingot_release(1) == INGOT_INVALID_HANDLE && last_error_has("was never given"));
  CHECK(ingot_release(UINT64_MAX) == INGOT_INVALID_HANDLE);
  OK(ingot_release(0));
}

static void buffers_are_checked(void) {
  const ingot_handle words = GET(ingot_tensor_create_strings, SIZES(2), 1, NAMES("a", "four"), 2);
  char buffer[5] = "keep";
  size_t count = 0;
  OK(ingot_tensor_string(words, 1, NULL, 0, &count));
  CHECK(count == 5);
  CHECK(ingot_tensor_string(words, 1, buffer, 4, &count) == INGOT_BUFFER_TOO_SMALL);
  CHECK(count == 5 && equals(buffer, "keep"));
  OK(ingot_tensor_string(words, 1, buffer, 5, NULL));
  CHECK(equals(buffer, "four"));
  CHECK(ingot_tensor_string(words, 2, buffer, 5, NULL) == INGOT_INVALID_VALUE);
  CHECK(ingot_tensor_read(words, buffer, 5, NULL) == INGOT_INVALID_VALUE);
  CHECK(ingot_tensor_read(floats(SIZES(2), 1, FLOATS(1, 2), 2), buffer, 5, &count) ==
        INGOT_BUFFER_TOO_SMALL);
  CHECK(count == 8 && ingot_version(NULL, 5, NULL) == INGOT_INVALID_VALUE);
}

static void never_called(void* owner) { CHECK(owner != NULL); }

static void arguments_are_checked(void) {
  ingot_handle* result = next_handle();
  const ingot_handle network = affine_network(FLOATS(1, 1), FLOATS(0, 0));
  const ingot_handle options = cpu_options();
  const ingot_handle list = GET(ingot_network_layers, network);
  const size_t layers = size_of_list(list);
  const ingot_handle x = GET(ingot_network_find_tensor, network, "x");
  char two = 2;
  const ingot_status statuses[] = {
      ingot_network_create(0, NULL),
      ingot_network_create(9, result),
      ingot_network_add_layer(network, "Neg", &x, 1, 0, 0, NULL),
      ingot_network_add_layer(network, NULL, &x, 1, 0, 0, result),
      ingot_network_add_layer(network, "Neg", NULL, 1, 0, 0, result),
      ingot_tensor_create(99, NULL, 0, &two, 1, result),
      ingot_tensor_create(INGOT_BOOL, NULL, 0, &two, 1, result),
      ingot_tensor_create(INGOT_INT8, NULL, 0, NULL, 1, result),
      ingot_tensor_create(INGOT_INT8, SIZES(2), 1, &two, 1, result),
      ingot_tensor_create(INGOT_INT8, SIZES(-1, -1), 2, &two, 1, result),
      ingot_tensor_create(INGOT_INT8, SIZES(INT64_MAX, 2), 2, &two, 1, result),
      ingot_tensor_create(INGOT_INT8, SIZES(1), SIZE_MAX, &two, 1, result),
      ingot_tensor_create(INGOT_STRING, NULL, 0, &two, 1, result),
      ingot_tensor_wrap(INGOT_BOOL, NULL, 0, &two, 1, "cpu", never_called, NULL, result),
      ingot_options_set(options, "threads", "many"),
      ingot_options_set(options, "colour", "red"),
      ingot_list_item(list, layers, result),
      ingot_list_find(list, "absent", result),
      ingot_list_create(NULL, &list, 1, result),
      ingot_build_bytes("not a model", 11, options, result),
      ingot_load("no such file", options, result),
      ingot_dimension_combine("power", 0, 0, result),
      ingot_output_desc_from_json("[", result),
      ingot_gate_evaluate("if_conditional", 0, NAMES("guess"), 1, result),
  };
  for (size_t i = 0; i < sizeof statuses / sizeof statuses[0]; ++i) {
    CHECK(statuses[i] != INGOT_OK && statuses[i] != INGOT_INTERNAL_ERROR);
  }
  CHECK(size_of_list(GET(ingot_network_layers, network)) == layers);
  CHECK(ingot_network_add_layer(network, "Unheard", &x, 1, 0, 0, result) == INGOT_UNSUPPORTED_NODE);
  const ingot_handle engine = GET(ingot_build_network, network, options);
  CHECK(ingot_run(engine, NULL, NULL, 0, result) == INGOT_INVALID_VALUE && last_error_has("'x'"));
}

void test_misuse(void) {
  handles_are_checked();
  buffers_are_checked();
  arguments_are_checked();
  release_kept();
}
