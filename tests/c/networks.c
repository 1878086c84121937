#include "checks.h"

static ingot_handle input(ingot_handle network, const int64_t* shape, size_t rank) {
  return GET(ingot_network_add_input, network, "x", INGOT_FLOAT32, shape, NULL, rank);
}

static ingot_handle output_of(ingot_handle layer) { return GET(ingot_layer_output, layer); }

static ingot_handle engine_for(ingot_handle network, ingot_handle y) {
  OK(ingot_network_mark_output(network, "y", y));
  return GET(ingot_build_network, network, cpu_options());
}

static void branches(void) {
  const ingot_handle network = GET(ingot_network_create, 10);
  const ingot_handle x = input(network, SIZES(1), 1);
  const ingot_handle positive =
      op(network, "Greater", HANDLES(x, floats(NULL, 0, FLOATS(0), 1)), 2);
  ingot_handle conditional = 0;
  OK(ingot_network_add_conditional(network, NULL, &conditional));
  OK(ingot_set_name(conditional, "choice"));
  CHECK(equals(TEXT(ingot_name, conditional), "choice"));
  GET(ingot_conditional_set_condition, conditional, positive);
  const ingot_handle shared = output_of(GET(ingot_conditional_add_input, conditional, x));
  const ingot_handle square = op(network, "Mul", HANDLES(shared, shared), 2);
  const ingot_handle joined =
      GET(ingot_conditional_add_output, conditional, square, op(network, "Neg", &shared, 1));
  OK(ingot_release(conditional));
  CHECK(equals(TEXT(ingot_layer_kind, joined), "ConditionalOutput"));

  const ingot_handle engine = engine_for(network, output_of(joined));
  CHECK(holds_floats(run_on(engine, floats(SIZES(1), 1, FLOATS(3), 1)), FLOATS(9), 1));
  CHECK(holds_floats(run_on(engine, floats(SIZES(1), 1, FLOATS(-3), 1)), FLOATS(3), 1));
}

static void loops(void) {
  const ingot_handle network = GET(ingot_network_create, 0);
  const ingot_handle loop = GET(ingot_network_add_loop, network, "sums");
  const ingot_handle x = input(network, SIZES(4), 1);
  const ingot_handle item = output_of(GET(ingot_loop_add_iterator, loop, x, 0, 1));
  const ingot_handle carried =
      GET(ingot_loop_add_recurrence, loop, floats(NULL, 0, FLOATS(0), 1), NULL, 0);
  const ingot_handle sum = output_of(carried);
  const ingot_handle next = op(network, "Add", HANDLES(sum, item), 2);
  const ingot_handle limit = floats(NULL, 0, FLOATS(6), 1);
  const ingot_handle three = GET(ingot_dimension_constant, 3);
  OK(ingot_recurrence_set_next(carried, next));
  GET(ingot_loop_set_count, loop, three);
  GET(ingot_loop_set_while, loop, op(network, "Less", HANDLES(sum, limit), 2));
  const ingot_handle sums = GET(ingot_loop_add_output, loop, next, "concatenate", 0, three);
  const ingot_handle engine = engine_for(network, output_of(sums));
  CHECK(
      holds_floats(run_on(engine, floats(SIZES(4), 1, FLOATS(1, 2, 3, 4), 4)), FLOATS(4, 7, 0), 3));
}

static void recurs(void) {
  const ingot_handle network = GET(ingot_network_create, 8);
  const ingot_handle rnn = GET(ingot_network_add_rnn, network, input(network, SIZES(1, 2, 1), 3),
                               "relu", 1, 1, 0, "linear");
  const ingot_handle two = floats(SIZES(1, 1), 2, FLOATS(2), 1);
  const ingot_handle zero = floats(SIZES(1), 1, FLOATS(0), 1);
  const ingot_handle first =
      GET(ingot_network_add_constant, network, "first", floats(SIZES(1, 1, 1), 3, FLOATS(1), 1));
  int64_t length = 0;
  OK(ingot_rnn_set_gate_weights(rnn, 0, "input", 0, HANDLES(two, two, zero, zero)));
  OK(ingot_rnn_set_tensor(rnn, "hidden_state", first));
  OK(ingot_rnn_data_length(rnn, &length));
  CHECK(length == 1 && GET(ingot_rnn_tensor, rnn, "final_cell") == 0);
  CHECK(equals(TEXT(ingot_name, GET(ingot_rnn_tensor, rnn, "hidden_state")), "first"));
  const ingot_handle weights = GET(ingot_rnn_gate_weights, rnn, 0, "input", 0);
  CHECK(holds_floats(GET(ingot_list_find, weights, "recurrent"), FLOATS(2), 1));
  const ingot_handle engine = engine_for(network, output_of(rnn));
  CHECK(holds_floats(run_on(engine, floats(SIZES(1, 2, 1), 3, FLOATS(1, 3), 2)), FLOATS(4, 14), 2));
}

static void computes_sizes(void) {
  const ingot_handle network = GET(ingot_network_create, 0);
  const ingot_handle x = input(network, SIZES(-1, 2), 2);
  const ingot_handle shape = GET(ingot_network_tensor_dimensions, x);
  const ingot_handle rows = GET(ingot_list_item, shape, 0);
  const ingot_handle columns = GET(ingot_list_item, shape, 1);
  const ingot_handle count = GET(ingot_dimension_combine, "product", rows, columns);
  ingot_dimension_info info;
  OK(ingot_dimension_read(columns, &info));
  CHECK(info.is_constant && info.value == 2);
  OK(ingot_dimension_read(count, &info));
  CHECK(!info.is_constant && !info.is_size_tensor &&
        contains(TEXT(ingot_dimension_text, count), "2*"));

  const ingot_handle flat =
      op(network, "Reshape", HANDLES(x, GET(ingot_list_create, NULL, &count, 1)), 2);
  const ingot_handle y =
      run_on(engine_for(network, flat), floats(SIZES(2, 2), 2, FLOATS(1, 2, 3, 4), 4));
  int64_t size = 0;
  OK(ingot_tensor_shape(y, &size, 1, NULL));
  CHECK(size == 4);
}

static ingot_handle with_attributes(ingot_handle network, const char* type, ingot_handle x,
                                    ingot_handle attributes) {
  return output_of(GET(ingot_network_add_layer, network, type, &x, x != 0, attributes, 0));
}

static void takes_attributes_and_edits(void) {
  const ingot_handle network = GET(ingot_network_create, 0);
  const ingot_handle x = input(network, SIZES(2, 2), 2);
  ingot_handle attributes[5];
  for (int i = 0; i < 5; ++i) attributes[i] = CREATE(ingot_attributes_create);
  OK(ingot_attributes_set(attributes[0], "perm",
                          GET(ingot_tensor_create, INGOT_INT64, SIZES(2), 1, SIZES(1, 0), 16)));
  OK(ingot_attributes_set_float(attributes[1], "alpha", 0.5));
  OK(ingot_attributes_set_int(attributes[2], "axis", 0));
  OK(ingot_attributes_set_tensor(attributes[3], "value", floats(SIZES(1), 1, FLOATS(10), 1)));
  OK(ingot_attributes_set_string(attributes[4], "value_string", "text"));
  const ingot_handle turned = with_attributes(network, "Transpose", x, attributes[0]);
  const ingot_handle bent = with_attributes(network, "LeakyRelu", turned, attributes[1]);
  const ingot_handle flat = with_attributes(network, "Flatten", bent, attributes[2]);
  const ingot_handle sum =
      GET(ingot_network_add_layer, network, "Add", HANDLES(flat, flat), 2, 0, 1);
  OK(ingot_layer_set_input(sum, 1, with_attributes(network, "Constant", 0, attributes[3])));
  OK(ingot_network_mark_output(network, "label",
                               with_attributes(network, "Constant", 0, attributes[4])));
  OK(ingot_network_mark_output(network, "spare", flat));
  OK(ingot_network_unmark_output(network, "spare"));
  CHECK(size_of_list(GET(ingot_network_layers, network)) == 6);
  CHECK(size_of_list(GET(ingot_inputs, sum)) == 2 && size_of_list(GET(ingot_outputs, sum)) == 1);
  CHECK(size_of_list(GET(ingot_inputs, network)) == 1 &&
        size_of_list(GET(ingot_outputs, network)) == 1);
  CHECK(equals(TEXT(ingot_name, GET(ingot_network_find_tensor, network, "x")), "x"));

  const ingot_handle values = floats(SIZES(2, 2), 2, FLOATS(1, -2, 3, 4), 4);
  const ingot_handle engine = engine_for(network, output_of(sum));
  const ingot_handle outputs = GET(ingot_run, engine, NAMES("x"), &values, 1);
  CHECK(holds_floats(GET(ingot_list_find, outputs, "y"), FLOATS(11, 13, 9, 14), 4));
  CHECK(equals(TEXT(ingot_tensor_string, GET(ingot_list_find, outputs, "label"), 0), "text"));
}

void test_networks(void) {
  branches();
  loops();
  recurs();
  computes_sizes();
  takes_attributes_and_edits();
  release_kept();
}
