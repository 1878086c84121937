/* Ingot's C interface, for bindings in other languages. docs/c.md has an example.
 *
 * - Every function returns a status, is safe from any thread, and writes its results only when it
 *   succeeds. After a failure, `ingot_last_error` describes it.
 * - Objects are known by handles: integers that are checked on every call and never reused. Each
 *   handle that a function gives is the caller's to release, in any order. Zero is no handle.
 * - Text is UTF-8 and ends with a zero. Nothing that the caller passes is kept, except by
 *   `ingot_tensor_wrap`.
 * - Text and arrays come back through (buffer, capacity, count), in elements. `*count` gets the
 *   number needed, which for text includes the zero, even if the buffer is too small. A null buffer
 *   of capacity 0 asks only for that number. `count` may be null.
 * - A `line` is 8, 10 or 11, or 0 for none. Truth values are 0 and 1.
 */
#ifndef INGOT_INGOT_H
#define INGOT_INGOT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef uint64_t ingot_handle;
typedef int32_t ingot_status;

/* Statuses. Those from 1 to 14 are also the codes of diagnostics. */
enum {
  INGOT_OK = 0,
  INGOT_INTERNAL_ERROR = 1,
  INGOT_MEM_ALLOC_FAILED = 2,
  INGOT_MODEL_DESERIALIZE_FAILED = 3,
  INGOT_INVALID_VALUE = 4,
  INGOT_INVALID_GRAPH = 5,
  INGOT_INVALID_NODE = 6,
  INGOT_UNSUPPORTED_GRAPH = 7,
  INGOT_UNSUPPORTED_NODE = 8,
  INGOT_UNSUPPORTED_NODE_ATTR = 9,
  INGOT_UNSUPPORTED_NODE_INPUT = 10,
  INGOT_UNSUPPORTED_NODE_DATATYPE = 11,
  INGOT_UNSUPPORTED_NODE_DYNAMIC = 12,
  INGOT_UNSUPPORTED_NODE_SHAPE = 13,
  INGOT_REFIT_FAILED = 14,
  /* It was released, or never given. */
  INGOT_INVALID_HANDLE = 100,
  INGOT_WRONG_HANDLE_KIND = 101,
  INGOT_BUFFER_TOO_SMALL = 102
};

/* Element types are numbered as in ONNX. `ingot_dtype_parse` gives the others. */
enum {
  INGOT_FLOAT32 = 1,
  INGOT_UINT8 = 2,
  INGOT_INT8 = 3,
  INGOT_UINT16 = 4,
  INGOT_INT16 = 5,
  INGOT_INT32 = 6,
  INGOT_INT64 = 7,
  INGOT_STRING = 8,
  INGOT_BOOL = 9,
  INGOT_FLOAT16 = 10,
  INGOT_FLOAT64 = 11,
  INGOT_UINT32 = 12,
  INGOT_UINT64 = 13,
  INGOT_BFLOAT16 = 16
};

ingot_status ingot_version(char* buffer, size_t capacity, size_t* count);
ingot_status ingot_dtype_parse(const char* name, int32_t* dtype);
ingot_status ingot_dtype_name(int32_t dtype, char* buffer, size_t capacity, size_t* count);
/* A snapshot of this thread's latest failure. It has no errors if there has been none. */
ingot_status ingot_last_error(ingot_handle* snapshot);

/* ---- Any handle ---- */

/* Releasing zero does nothing. */
ingot_status ingot_release(ingot_handle handle);
/* Another handle to the same object. */
ingot_status ingot_duplicate(ingot_handle handle, ingot_handle* duplicate);
/* "engine", "network tensor". */
ingot_status ingot_kind(ingot_handle handle, char* buffer, size_t capacity, size_t* count);
/* How many handles have not been released, in the whole process. */
ingot_status ingot_live_handles(size_t* count);
/* Of a network or any part of one, a dimension, an engine, a snapshot or a gate report. */
ingot_status ingot_line(ingot_handle handle, int32_t* line);
/* Of a network tensor, a layer, a conditional or a loop. */
ingot_status ingot_name(ingot_handle handle, char* buffer, size_t capacity, size_t* count);
ingot_status ingot_set_name(ingot_handle handle, const char* name);
/* Of a snapshot, an output descriptor or a gate report. */
ingot_status ingot_to_json(ingot_handle handle, char* buffer, size_t capacity, size_t* count);

/* ---- Lists: immutable. Each entry has a name, which may be empty, and an item, or zero. ---- */

/* `names` may be null. */
ingot_status ingot_list_create(const char* const* names, const ingot_handle* items, size_t count,
                               ingot_handle* list);
ingot_status ingot_list_size(ingot_handle list, size_t* size);
ingot_status ingot_list_name(ingot_handle list, size_t index, char* buffer, size_t capacity,
                             size_t* count);
ingot_status ingot_list_item(ingot_handle list, size_t index, ingot_handle* item);
ingot_status ingot_list_find(ingot_handle list, const char* name, ingot_handle* item);

/* ---- Tensors: dense and row-major ---- */

/* Copies the bytes, whose number must match. A type narrower than a byte takes a whole byte. */
ingot_status ingot_tensor_create(int32_t dtype, const int64_t* shape, size_t rank, const void* data,
                                 size_t bytes, ingot_handle* tensor);
ingot_status ingot_tensor_create_strings(const int64_t* shape, size_t rank,
                                         const char* const* strings, size_t count,
                                         ingot_handle* tensor);
/* Shares the caller's memory, on "cpu" or "cuda:N". If this succeeds, `release(owner)` is called
 * once, from any thread, when Ingot has finished with it. `release` may be null. */
ingot_status ingot_tensor_wrap(int32_t dtype, const int64_t* shape, size_t rank, void* data,
                               size_t bytes, const char* device, void (*release)(void* owner),
                               void* owner, ingot_handle* tensor);
/* These two also take a spec or a network tensor. A size that varies is -1. */
ingot_status ingot_tensor_dtype(ingot_handle tensor, int32_t* dtype);
ingot_status ingot_tensor_shape(ingot_handle tensor, int64_t* buffer, size_t capacity,
                                size_t* count);
/* Waits for the tensor, on whichever device, and copies its bytes. */
ingot_status ingot_tensor_read(ingot_handle tensor, void* buffer, size_t capacity, size_t* count);
ingot_status ingot_tensor_string(ingot_handle tensor, size_t index, char* buffer, size_t capacity,
                                 size_t* count);
/* A spec describes an input, an output or a weight. Its axes read "768" or "2*length". */
ingot_status ingot_spec_axis(ingot_handle spec, size_t axis, char* buffer, size_t capacity,
                             size_t* count);

/* ---- Snapshots ---- */

typedef struct {
  int32_t line;
  /* The true total, even where the list is capped. */
  int32_t error_count;
  int32_t copied_count;
  int32_t summary_length;
} ingot_snapshot_info;

typedef struct {
  int32_t index;
  int32_t code;
  /* -1 where no node is at fault. */
  int32_t node;
  int32_t source_line;
} ingot_diagnostic_info;

ingot_status ingot_snapshot_read(ingot_handle snapshot, ingot_snapshot_info* info);
ingot_status ingot_snapshot_summary(ingot_handle snapshot, char* buffer, size_t capacity,
                                    size_t* count);
ingot_status ingot_snapshot_log_line(ingot_handle snapshot, char* buffer, size_t capacity,
                                     size_t* count);
ingot_status ingot_diagnostic_read(ingot_handle snapshot, size_t index,
                                   ingot_diagnostic_info* info);
/* `field` is "code", "description", "node_name", "node_operator", "file" or "function". */
ingot_status ingot_diagnostic_text(ingot_handle snapshot, size_t index, const char* field,
                                   char* buffer, size_t capacity, size_t* count);
/* A list of names. */
ingot_status ingot_diagnostic_function_stack(ingot_handle snapshot, size_t index,
                                             ingot_handle* list);

/* ---- Options, for building and loading. Zero stands for the defaults. ---- */

ingot_status ingot_options_create(ingot_handle* options);
/* "device": "cuda:0".  "threads", "concurrent_runs", "line": a number.  "precision": "fp16".
 * "refittable", "quantized_outputs": "0" or "1".  "samples": a folder.  "timing_cache": a file.
 * These add one entry each time:
 * "shape": "ids=1x1:8x128:64x512".  "keep_fp32": a pattern.  "state": "h_in=h_out". */
ingot_status ingot_options_set(ingot_handle options, const char* name, const char* value);

/* ---- Engines ---- */

ingot_status ingot_build_file(const char* path, ingot_handle options, ingot_handle* engine);
ingot_status ingot_build_bytes(const void* model, size_t bytes, ingot_handle options,
                               ingot_handle* engine);
ingot_status ingot_build_network(ingot_handle network, ingot_handle options, ingot_handle* engine);
ingot_status ingot_load(const char* path, ingot_handle options, ingot_handle* engine);
ingot_status ingot_engine_save(ingot_handle engine, const char* path, int32_t strip_weights);

/* Lists of specs, by name. */
ingot_status ingot_engine_inputs(ingot_handle engine, ingot_handle* list);
ingot_status ingot_engine_optional_inputs(ingot_handle engine, ingot_handle* list);
ingot_status ingot_engine_outputs(ingot_handle engine, ingot_handle* list);
/* A list of string tensors of rank 0, by key. */
ingot_status ingot_engine_metadata(ingot_handle engine, ingot_handle* list);
ingot_status ingot_engine_device(ingot_handle engine, char* buffer, size_t capacity, size_t* count);

/* Takes an engine or a context. Gives a list of host tensors, by name, in the model's order. */
ingot_status ingot_run(ingot_handle runner, const char* const* names, const ingot_handle* tensors,
                       size_t count, ingot_handle* outputs);
/* A context serves one thread at a time. */
ingot_status ingot_context_create(ingot_handle engine, ingot_handle* context);
/* Starts a run on a CUDA stream. `destinations` is zero, or a list of tensors that the outputs of
 * those names are written to. */
ingot_status ingot_context_enqueue(ingot_handle context, const char* const* names,
                                   const ingot_handle* tensors, size_t count, uintptr_t stream,
                                   ingot_handle destinations, ingot_handle* outputs);
ingot_status ingot_context_synchronize(ingot_handle context);
/* For an engine with state: lists of tensors by input name. Null `rows` resets them all. */
ingot_status ingot_context_reset(ingot_handle context, const int64_t* rows, size_t count);
ingot_status ingot_context_state(ingot_handle context, ingot_handle* list);
ingot_status ingot_context_set_state(ingot_handle context, ingot_handle list);

/* ---- Refit. `snapshot` may be null. A failure's snapshot comes from `ingot_last_error`. ---- */

/* A list of specs, and a list of names. */
ingot_status ingot_engine_refittable_weights(ingot_handle engine, ingot_handle* list);
ingot_status ingot_engine_missing_weights(ingot_handle engine, ingot_handle* list);
ingot_status ingot_engine_weight(ingot_handle engine, const char* name, ingot_handle* tensor);
ingot_status ingot_refit(ingot_handle engine, const char* const* names, const ingot_handle* tensors,
                         size_t count, ingot_handle* snapshot);
/* ONNX, npz or safetensors. */
ingot_status ingot_refit_file(ingot_handle engine, const char* path, int32_t partial,
                              ingot_handle* snapshot);
ingot_status ingot_refit_bytes(ingot_handle engine, const void* model, size_t bytes,
                               int32_t partial, ingot_handle* snapshot);

/* ---- Output descriptors ---- */

/* The numbers of a LogicalOutputDesc. */
typedef struct {
  int64_t byte_offset;
  int64_t size_bytes;
  int32_t logical_index;
  int32_t backend_output_index;
  int32_t physical_index;
  int32_t memory_index;
  int32_t route_slot;
  int32_t logical_name_id;
  int32_t backend_name_id;
  int32_t segment_name_id;
  int32_t has_quant;
  int32_t quant_granularity;
  int32_t quant_axis;
} ingot_output_desc_info;

/* Each shape reads "x=3x4". Gives a list of descriptors. */
ingot_status ingot_engine_output_descs(ingot_handle engine, const char* const* shapes, size_t count,
                                       ingot_handle* descs);
/* The list of names that descriptors' ids index. */
ingot_status ingot_engine_names(ingot_handle engine, ingot_handle* list);
/* Gives a list of byte tensors, by `physical_index`, and a list of descriptors. */
ingot_status ingot_run_packed(ingot_handle engine, const char* const* names,
                              const ingot_handle* tensors, size_t count, ingot_handle* buffers,
                              ingot_handle* descs);
ingot_status ingot_output_desc_from_json(const char* json, ingot_handle* desc);
ingot_status ingot_output_desc_read(ingot_handle desc, ingot_output_desc_info* info);
/* `field` is "logical_name", "backend_name", "segment_name", "dtype" or "layout". */
ingot_status ingot_output_desc_text(ingot_handle desc, const char* field, char* buffer,
                                    size_t capacity, size_t* count);
/* `field` is "shape", "stride_bytes" or "quant_zero_points". */
ingot_status ingot_output_desc_integers(ingot_handle desc, const char* field, int64_t* buffer,
                                        size_t capacity, size_t* count);
ingot_status ingot_output_desc_scales(ingot_handle desc, double* buffer, size_t capacity,
                                      size_t* count);
/* Checks the view, and copies it to a dense tensor: float32 if quantised, else as stored. */
ingot_status ingot_output_desc_dequantize(ingot_handle desc, ingot_handle buffer,
                                          ingot_handle* tensor);

/* ---- Networks ---- */

ingot_status ingot_network_create(int32_t line, ingot_handle* network);
ingot_status ingot_network_from_onnx(const char* path, int32_t line, ingot_handle* network);
ingot_status ingot_network_save_onnx(ingot_handle network, const char* path);
/* A size of -1 varies. Such axes share their size if they have the same entry in `axis_names`,
 * which may be null or hold nulls. */
ingot_status ingot_network_add_input(ingot_handle network, const char* name, int32_t dtype,
                                     const int64_t* shape, const char* const* axis_names,
                                     size_t rank, ingot_handle* network_tensor);
ingot_status ingot_network_add_constant(ingot_handle network, const char* name, ingot_handle tensor,
                                        ingot_handle* network_tensor);
/* Any ONNX operator. An operand is a network tensor, a tensor, a dimension, a list of dimensions,
 * or zero to leave it out. `attributes` may be zero. An `output_count` of 0 is the usual one. */
ingot_status ingot_network_add_layer(ingot_handle network, const char* type,
                                     const ingot_handle* operands, size_t count,
                                     ingot_handle attributes, int32_t output_count,
                                     ingot_handle* layer);
ingot_status ingot_network_mark_output(ingot_handle network, const char* name,
                                       ingot_handle network_tensor);
ingot_status ingot_network_unmark_output(ingot_handle network, const char* name);
ingot_status ingot_network_find_tensor(ingot_handle network, const char* name,
                                       ingot_handle* network_tensor);
ingot_status ingot_network_layers(ingot_handle network, ingot_handle* list);
/* Of a network or a layer: lists of network tensors. */
ingot_status ingot_inputs(ingot_handle owner, ingot_handle* list);
ingot_status ingot_outputs(ingot_handle owner, ingot_handle* list);

ingot_status ingot_layer_kind(ingot_handle layer, char* buffer, size_t capacity, size_t* count);
/* The first. */
ingot_status ingot_layer_output(ingot_handle layer, ingot_handle* network_tensor);
ingot_status ingot_layer_set_input(ingot_handle layer, int32_t index, ingot_handle network_tensor);

ingot_status ingot_attributes_create(ingot_handle* attributes);
/* A tensor of rank 0 gives an integer, a float or a string, and one of rank 1 a list of them. */
ingot_status ingot_attributes_set(ingot_handle attributes, const char* name, ingot_handle tensor);
ingot_status ingot_attributes_set_int(ingot_handle attributes, const char* name, int64_t value);
ingot_status ingot_attributes_set_float(ingot_handle attributes, const char* name, double value);
ingot_status ingot_attributes_set_string(ingot_handle attributes, const char* name,
                                         const char* value);
/* For an attribute whose type is a tensor. */
ingot_status ingot_attributes_set_tensor(ingot_handle attributes, const char* name,
                                         ingot_handle tensor);

/* Conditionals. `name` may be null. The last three give layers. */
ingot_status ingot_network_add_conditional(ingot_handle network, const char* name,
                                           ingot_handle* conditional);
ingot_status ingot_conditional_set_condition(ingot_handle conditional, ingot_handle condition,
                                             ingot_handle* layer);
ingot_status ingot_conditional_add_input(ingot_handle conditional, ingot_handle network_tensor,
                                         ingot_handle* layer);
ingot_status ingot_conditional_add_output(ingot_handle conditional, ingot_handle if_true,
                                          ingot_handle if_false, ingot_handle* layer);

/* Loops. `count` and `initial` are operands. */
ingot_status ingot_network_add_loop(ingot_handle network, const char* name, ingot_handle* loop);
ingot_status ingot_loop_set_count(ingot_handle loop, ingot_handle count, ingot_handle* layer);
ingot_status ingot_loop_set_while(ingot_handle loop, ingot_handle condition, ingot_handle* layer);
ingot_status ingot_loop_add_iterator(ingot_handle loop, ingot_handle network_tensor, int32_t axis,
                                     int32_t reverse, ingot_handle* layer);
ingot_status ingot_loop_add_recurrence(ingot_handle loop, ingot_handle initial,
                                       const int32_t* varying_axes, size_t count,
                                       ingot_handle* recurrence);
ingot_status ingot_recurrence_set_next(ingot_handle recurrence, ingot_handle next);
/* `kind` is "last", "concatenate" or "reverse". `length` is a dimension, or zero. */
ingot_status ingot_loop_add_output(ingot_handle loop, ingot_handle network_tensor, const char* kind,
                                   int32_t axis, ingot_handle length, ingot_handle* layer);

/* Recurrent layers. `cell` is "relu", "tanh", "lstm" or "gru"; `input_mode` "linear" or "skip". */
ingot_status ingot_network_add_rnn(ingot_handle network, ingot_handle x, const char* cell,
                                   int32_t layers, int64_t hidden_size, int32_t bidirectional,
                                   const char* input_mode, ingot_handle* rnn);
ingot_status ingot_rnn_data_length(ingot_handle rnn, int64_t* length);
/* `role` is "hidden_state", "cell_state" or "sequence_lengths", and for reading also "final_hidden"
 * or "final_cell". Zero stands for none. */
ingot_status ingot_rnn_tensor(ingot_handle rnn, const char* role, ingot_handle* network_tensor);
ingot_status ingot_rnn_set_tensor(ingot_handle rnn, const char* role, ingot_handle network_tensor);
/* Four tensors or zeros: input, recurrent, input_bias and recurrent_bias. Reading gives a list. */
ingot_status ingot_rnn_set_gate_weights(ingot_handle rnn, int32_t layer, const char* gate,
                                        int32_t reverse, const ingot_handle weights[4]);
ingot_status ingot_rnn_gate_weights(ingot_handle rnn, int32_t layer, const char* gate,
                                    int32_t reverse, ingot_handle* list);

/* ---- Dimension expressions ---- */

typedef struct {
  /* Each number is valid only where its flag is set. */
  int64_t value;
  int64_t least;
  int64_t most;
  int32_t is_constant;
  int32_t has_least;
  int32_t has_most;
  int32_t is_size_tensor;
} ingot_dimension_info;

/* A list of dimensions. */
ingot_status ingot_network_tensor_dimensions(ingot_handle network_tensor, ingot_handle* list);
ingot_status ingot_dimension_constant(int64_t value, ingot_handle* dimension);
/* `operation` is "sum", "difference", "product", "min", "max", "floor_div", "ceil_div", "equal" or
 * "less". */
ingot_status ingot_dimension_combine(const char* operation, ingot_handle a, ingot_handle b,
                                     ingot_handle* dimension);
ingot_status ingot_dimension_read(ingot_handle dimension, ingot_dimension_info* info);
ingot_status ingot_dimension_text(ingot_handle dimension, char* buffer, size_t capacity,
                                  size_t* count);

/* ---- Gates. `ingot_to_json` gives every field of a report. ---- */

enum {
  INGOT_GATE_UNSUPPORTED = 0,
  INGOT_GATE_BLOCKED = 1,
  INGOT_GATE_DESIGN_READY = 2,
  INGOT_GATE_PROVED = 3,
  INGOT_GATE_PROBE_FAILED = 4
};

typedef struct {
  int32_t status;
  int32_t design_gate_ready;
  int32_t is_runtime_execution_evidence;
  int32_t is_runtime_execution_proof;
  int32_t can_promote_runtime_proof;
} ingot_gate_report_info;

/* A list of names. */
ingot_status ingot_gate_names(ingot_handle* list);
/* The flags named are true, and all others false. */
ingot_status ingot_gate_evaluate(const char* gate, int32_t line, const char* const* true_flags,
                                 size_t count, ingot_handle* report);
ingot_status ingot_gate_evaluate_known_surface(const char* gate, int32_t line,
                                               ingot_handle* report);
ingot_status ingot_gate_probe(const char* gate, const char* device, int32_t line,
                              ingot_handle* report);
ingot_status ingot_gate_report_read(ingot_handle report, ingot_gate_report_info* info);

#ifdef __cplusplus
}
#endif

#endif
