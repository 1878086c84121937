#include <stdio.h>

#include "checks.h"

static const char kModel[] = "c_test.onnx";
static const char kEngine[] = "c_test.ingot";

static ingot_handle one_row(void) { return floats(SIZES(1, 2), 2, FLOATS(1, 2), 2); }

static ingot_handle affine_engine(void) {
  const ingot_handle options = cpu_options();
  OK(ingot_options_set(options, "refittable", "1"));
  OK(ingot_options_set(options, "shape", "x=4x2"));
  return GET(ingot_build_network, affine_network(FLOATS(2, 3), FLOATS(1, 1)), options);
}

static void describes_itself(void) {
  const ingot_handle engine = affine_engine();
  const ingot_handle inputs = GET(ingot_engine_inputs, engine);
  const ingot_handle x = GET(ingot_list_item, inputs, 0);
  int64_t shape[2];
  int32_t dtype = 0;
  CHECK(equals(TEXT(ingot_list_name, inputs, 0), "x"));
  OK(ingot_tensor_shape(x, shape, 2, NULL));
  CHECK(shape[0] == -1 && shape[1] == 2 && equals(TEXT(ingot_spec_axis, x, 0), "n"));
  OK(ingot_tensor_dtype(x, &dtype));
  CHECK(equals(TEXT(ingot_dtype_name, dtype), "float32"));
  OK(ingot_dtype_parse("bfloat16", &dtype));
  CHECK(dtype == INGOT_BFLOAT16);
  CHECK(size_of_list(GET(ingot_engine_outputs, engine)) == 1);
  CHECK(size_of_list(GET(ingot_engine_optional_inputs, engine)) == 0);
  CHECK(size_of_list(GET(ingot_engine_metadata, engine)) == 0);
  CHECK(equals(TEXT(ingot_engine_device, engine), "cpu"));
  CHECK(equals(TEXT(ingot_kind, GET(ingot_duplicate, engine)), "engine"));
}

static void count_release(void* owner) { ++*(int*)owner; }

static void writes_to_the_callers_memory(void) {
  const ingot_handle context = GET(ingot_context_create, affine_engine());
  float y[2] = {0, 0};
  int releases = 0;
  const ingot_handle mine = GET(ingot_tensor_wrap, INGOT_FLOAT32, SIZES(1, 2), 2, y, sizeof y,
                                "cpu", count_release, &releases);
  const ingot_handle destinations = GET(ingot_list_create, NAMES("y"), &mine, 1);
  GET(ingot_context_enqueue, context, NAMES("x"), HANDLES(one_row()), 1, 0, destinations);
  OK(ingot_context_synchronize(context));
  CHECK(y[0] == 3 && y[1] == 7 && releases == 0);
  release_kept();
  CHECK(releases == 1);
}

static void carries_state(void) {
  const ingot_handle network = GET(ingot_network_create, 0);
  const ingot_handle x =
      GET(ingot_network_add_input, network, "x", INGOT_FLOAT32, SIZES(1, 2), NULL, 2);
  const ingot_handle h =
      GET(ingot_network_add_input, network, "h", INGOT_FLOAT32, SIZES(1, 2), NULL, 2);
  const ingot_handle sum = op(network, "Add", HANDLES(x, h), 2);
  const ingot_handle options = cpu_options();
  OK(ingot_network_mark_output(network, "next", sum));
  OK(ingot_network_mark_output(network, "y", op(network, "Relu", &sum, 1)));
  OK(ingot_options_set(options, "state", "h=next"));

  const ingot_handle context =
      GET(ingot_context_create, GET(ingot_build_network, network, options));
  run_on(context, one_row());
  const ingot_handle state = GET(ingot_context_state, context);
  OK(ingot_context_reset(context, NULL, 0));
  CHECK(holds_floats(run_on(context, one_row()), FLOATS(1, 2), 2));
  run_on(context, one_row());
  OK(ingot_context_set_state(context, state));
  CHECK(holds_floats(run_on(context, one_row()), FLOATS(2, 4), 2));
}

static void refits(void) {
  const ingot_handle engine = affine_engine();
  const ingot_handle zeros = floats(SIZES(2), 1, FLOATS(0, 0), 2);
  ingot_snapshot_info info;
  CHECK(size_of_list(GET(ingot_engine_refittable_weights, engine)) == 2);
  OK(ingot_snapshot_read(GET(ingot_refit, engine, NAMES("bias"), &zeros, 1), &info));
  CHECK(info.error_count == 0 && holds_floats(run_on(engine, one_row()), FLOATS(2, 6), 2));
  CHECK(holds_floats(GET(ingot_engine_weight, engine, "gain"), FLOATS(2, 3), 2));

  OK(ingot_network_save_onnx(affine_network(FLOATS(1, -1), FLOATS(4, 4)), kModel));
  OK(ingot_engine_save(engine, kEngine, 1));
  const ingot_handle bare = GET(ingot_load, kEngine, cpu_options());
  CHECK(size_of_list(GET(ingot_engine_missing_weights, bare)) == 2);
  CHECK(ingot_run(bare, NAMES("x"), HANDLES(one_row()), 1, next_handle()) == INGOT_REFIT_FAILED);
  OK(ingot_refit_file(bare, kModel, 0, NULL));
  CHECK(holds_floats(run_on(bare, one_row()), FLOATS(5, 2), 2));

  char bytes[1024];
  FILE* file = fopen(kModel, "rb");
  const size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  OK(ingot_refit_bytes(engine, bytes, size, 0, NULL));
  const ingot_handle same[] = {
      engine, GET(ingot_build_bytes, bytes, size, cpu_options()),
      GET(ingot_build_file, kModel, cpu_options()),
      GET(ingot_build_network, GET(ingot_network_from_onnx, kModel, 0), cpu_options())};
  for (int i = 0; i < 4; ++i) CHECK(holds_floats(run_on(same[i], one_row()), FLOATS(5, 2), 2));
  CHECK(remove(kModel) == 0 && remove(kEngine) == 0);
}

static void snapshots_outlive_the_engine(void) {
  const ingot_handle integers = GET(ingot_tensor_create, INGOT_INT64, SIZES(2), 1, SIZES(1, 2), 16);
  const ingot_handle row = one_row();
  ingot_handle snapshot = 0;
  CHECK(ingot_refit(affine_engine(), NAMES("other", "gain", "bias"), HANDLES(row, row, integers), 3,
                    NULL) == INGOT_REFIT_FAILED);
  release_kept();

  ingot_snapshot_info info;
  ingot_diagnostic_info fault;
  OK(ingot_last_error(&snapshot));
  OK(ingot_snapshot_read(snapshot, &info));
  CHECK(info.line == 0 && info.error_count == 3 && info.copied_count == 3);
  OK(ingot_diagnostic_read(snapshot, 2, &fault));
  CHECK(fault.index == 2 && fault.code == INGOT_REFIT_FAILED && fault.node == -1);
  CHECK(contains(TEXT(ingot_diagnostic_text, snapshot, 2, "description"), "'bias' has type int64"));
  CHECK(size_of_list(GET(ingot_diagnostic_function_stack, snapshot, 2)) == 0);
  CHECK(contains(TEXT(ingot_snapshot_log_line, snapshot), "3 errors, first REFIT_FAILED"));
  CHECK(contains(TEXT(ingot_to_json, snapshot), "\"error_count\": 3"));
  CHECK(ingot_diagnostic_read(snapshot, 3, &fault) == INGOT_INVALID_VALUE);
  OK(ingot_release(snapshot));
}

static void describes_outputs(void) {
  const ingot_handle engine = affine_engine();
  const ingot_handle planned = GET(ingot_engine_output_descs, engine, NAMES("x=3x2"), 1);
  const ingot_handle y = GET(ingot_list_find, planned, "y");
  ingot_output_desc_info info;
  int64_t strides[2];
  size_t scales = 1;
  OK(ingot_output_desc_read(y, &info));
  OK(ingot_output_desc_integers(y, "stride_bytes", strides, 2, NULL));
  OK(ingot_output_desc_scales(y, NULL, 0, &scales));
  CHECK(info.size_bytes == 24 && !info.has_quant && scales == 0 && strides[0] == 8);
  CHECK(equals(TEXT(ingot_output_desc_text, y, "dtype"), "float32"));
  CHECK(equals(TEXT(ingot_list_name, GET(ingot_engine_names, engine), info.logical_name_id), "y"));

  ingot_handle buffers = 0;
  const ingot_handle descs =
      GET(ingot_run_packed, engine, NAMES("x"), HANDLES(one_row()), 1, &buffers);
  const ingot_handle desc = GET(ingot_list_item, descs, 0);
  const ingot_handle copy = GET(ingot_output_desc_from_json, TEXT(ingot_to_json, desc));
  const ingot_handle buffer = GET(ingot_list_item, buffers, info.physical_index);
  OK(ingot_release(buffers));
  CHECK(holds_floats(GET(ingot_output_desc_dequantize, copy, buffer), FLOATS(3, 7), 2));
}

static void answers_gates(void) {
  const ingot_handle names = CREATE(ingot_gate_names);
  ingot_gate_report_info info;
  int32_t line = 0;
  CHECK(size_of_list(names) == 4);
  for (size_t i = 0; i < 4; ++i) {
    OK(ingot_gate_report_read(GET(ingot_gate_probe, TEXT(ingot_list_name, names, i), "cpu", 0),
                              &info));
    CHECK(info.status == INGOT_GATE_PROVED && info.can_promote_runtime_proof);
  }
  const ingot_handle blocked =
      GET(ingot_gate_evaluate, "if_conditional", 10, NAMES("owner_lifetime_known"), 1);
  OK(ingot_line(blocked, &line));
  CHECK(line == 10 &&
        contains(TEXT(ingot_to_json, blocked), "needs boundary_layers_network_owned"));
  OK(ingot_gate_report_read(GET(ingot_gate_evaluate_known_surface, "parser_refitter", 8), &info));
  CHECK(info.status == INGOT_GATE_UNSUPPORTED && !info.design_gate_ready);
}

void test_engines(void) {
  describes_itself();
  writes_to_the_callers_memory();
  carries_state();
  refits();
  snapshots_outlive_the_engine();
  describes_outputs();
  answers_gates();
  release_kept();
}
