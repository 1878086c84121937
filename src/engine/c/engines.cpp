// Options, engines, contexts, refit, output descriptors and gates.
#include "base/elements.h"
#include "engine/c/calls.h"
#include "engine/text.h"
#include "ingot/gates.h"
#include "ingot/outputs.h"
#include "ingot/samples.h"

namespace ingot::c {
template <>
inline constexpr const char* kKind<Context> = "context";
template <>
inline constexpr const char* kKind<LogicalOutputDesc> = "output descriptor";
template <>
inline constexpr const char* kKind<gates::Report> = "gate report";
}  // namespace ingot::c

using namespace ingot;
using namespace ingot::c;

namespace {

int to_number(const std::string& value) {
  const std::optional<std::int64_t> number = engine::parse_size(value);
  if (!number || !std::in_range<int>(*number)) {
    fail(ErrorCode::kInvalidValue, "got '{}'; expected a number", value);
  }
  return static_cast<int>(*number);
}

bool to_truth(const std::string& value) { return choose(value.c_str(), {"0", "1"}) == 1; }

void set_option(Options& options, const std::string& name, const std::string& value) {
  auto& [build, runtime] = options;
  if (name == "device") {
    parse_device(value);
    runtime.device = value;
  } else if (name == "threads") {
    runtime.threads = to_number(value);
  } else if (name == "concurrent_runs") {
    runtime.concurrent_runs = to_number(value);
  } else if (name == "timing_cache") {
    runtime.timing_cache = value;
  } else if (name == "line") {
    build.line = line_of(to_number(value));
  } else if (name == "precision") {
    build.precision = parse_precision(value);
  } else if (name == "refittable") {
    build.refittable = to_truth(value);
  } else if (name == "quantized_outputs") {
    build.quantized_outputs = to_truth(value);
  } else if (name == "shape") {
    const auto [input, hint] = parse_shape_hint(value);
    build.shapes[input] = hint;
  } else if (name == "keep_fp32") {
    build.keep_fp32.push_back(value);
  } else if (name == "samples") {
    build.samples = std::make_shared<const Samples>(read_samples(value));
  } else if (name == "state") {
    const std::vector<std::string_view> pair = engine::split(value, '=');
    if (pair.size() != 2) fail(ErrorCode::kInvalidValue, "got '{}'; expected INPUT=OUTPUT", value);
    build.state[std::string(pair[0])] = pair[1];
  } else {
    fail(ErrorCode::kInvalidValue, "unknown option '{}'", name);
  }
}

template <class Open>
ingot_status open_engine(ingot_handle options, ingot_handle* engine, Open open) {
  return give_handle(engine, [&] { return open(options_of(options)); });
}

ingot_status give_specs(ingot_handle engine, ingot_handle* list,
                        std::vector<TensorSpec> (Engine::*specs)() const) {
  return give_handle(
      list, [&] { return list_of(std::invoke(specs, *get<Engine>(engine)), &TensorSpec::name); });
}

template <class Refit>
ingot_status refit_with(ingot_handle engine, ingot_handle* snapshot, Refit refit) {
  return call([&] {
    DiagnosticSnapshot result = refit(*get<Engine>(engine));
    if (snapshot) *snapshot = add_handle(box(std::move(result)));
  });
}

List desc_list(const std::vector<LogicalOutputDesc>& descs) {
  return list_of(descs, &LogicalOutputDesc::logical_name);
}

}  // namespace

ingot_status ingot_options_create(ingot_handle* options) {
  return give_handle(options, [] { return Options(); });
}

ingot_status ingot_options_set(ingot_handle options, const char* name, const char* value) {
  return call([&] {
    change_object(options, [&](const ObjectPtr& object) {
      Options changed = *get<Options>(object);
      set_option(changed, text(name), text(value));
      return box(std::move(changed));
    });
  });
}

ingot_status ingot_build_file(const char* path, ingot_handle options, ingot_handle* engine) {
  return open_engine(options, engine, [&](const Options& chosen) {
    return build(text(path), chosen.build, chosen.runtime);
  });
}

ingot_status ingot_build_bytes(const void* model, size_t bytes, ingot_handle options,
                               ingot_handle* engine) {
  return open_engine(options, engine, [&](const Options& chosen) {
    return build(bytes_at(model, bytes), chosen.build, chosen.runtime);
  });
}

ingot_status ingot_load(const char* path, ingot_handle options, ingot_handle* engine) {
  return open_engine(options, engine,
                     [&](const Options& chosen) { return load(text(path), chosen.runtime); });
}

ingot_status ingot_engine_save(ingot_handle engine, const char* path, int32_t strip_weights) {
  return call([&] { get<Engine>(engine)->save(text(path), {strip_weights != 0}); });
}

ingot_status ingot_engine_inputs(ingot_handle engine, ingot_handle* list) {
  return give_specs(engine, list, &Engine::inputs);
}

ingot_status ingot_engine_optional_inputs(ingot_handle engine, ingot_handle* list) {
  return give_specs(engine, list, &Engine::optional_inputs);
}

ingot_status ingot_engine_outputs(ingot_handle engine, ingot_handle* list) {
  return give_specs(engine, list, &Engine::outputs);
}

ingot_status ingot_engine_metadata(ingot_handle engine, ingot_handle* list) {
  return give_handle(list, [&] {
    NamedTensors entries;
    for (const auto& [key, value] : get<Engine>(engine)->metadata()) {
      entries.push_back({key, Tensor(DType::kString, {})});
      elements<std::string>(entries.back().tensor)[0] = value;
    }
    return list_of(entries);
  });
}

ingot_status ingot_engine_device(ingot_handle engine, char* buffer, size_t capacity,
                                 size_t* count) {
  return give_text(buffer, capacity, count, [&] { return name_of(get<Engine>(engine)->device()); });
}

ingot_status ingot_run(ingot_handle runner, const char* const* names, const ingot_handle* tensors,
                       size_t count, ingot_handle* outputs) {
  return give_handle(outputs, [&] {
    const ObjectPtr object = find_object(runner);
    const NamedTensors inputs = named_tensors(names, tensors, count);
    if (const auto* engine = as<Engine>(object)) return list_of(engine->run(inputs).named());
    if (const auto* context = as<Context>(object)) return list_of(context->run(inputs).named());
    refuse_kind(object, "engine or context");
  });
}

ingot_status ingot_context_create(ingot_handle engine, ingot_handle* context) {
  return give_handle(context, [&] { return get<Engine>(engine)->context(); });
}

ingot_status ingot_context_enqueue(ingot_handle context, const char* const* names,
                                   const ingot_handle* tensors, size_t count, uintptr_t stream,
                                   ingot_handle destinations, ingot_handle* outputs) {
  return give_handle(outputs, [&] {
    const NamedTensors inputs = named_tensors(names, tensors, count);
    return list_of(
        get<Context>(context)->enqueue(inputs, stream, named_tensors(destinations)).named());
  });
}

ingot_status ingot_context_synchronize(ingot_handle context) {
  return call([&] { get<Context>(context)->synchronize(); });
}

ingot_status ingot_context_reset(ingot_handle context, const int64_t* rows, size_t count) {
  return call([&] {
    const auto chosen = array(rows, count);
    if (!rows) return get<Context>(context)->reset();
    get<Context>(context)->reset({chosen.begin(), chosen.end()});
  });
}

ingot_status ingot_context_state(ingot_handle context, ingot_handle* list) {
  return give_handle(list, [&] { return list_of(get<Context>(context)->state()); });
}

ingot_status ingot_context_set_state(ingot_handle context, ingot_handle list) {
  return call([&] { get<Context>(context)->set_state(named_tensors(list)); });
}

ingot_status ingot_engine_refittable_weights(ingot_handle engine, ingot_handle* list) {
  return give_specs(engine, list, &Engine::refittable_weights);
}

ingot_status ingot_engine_missing_weights(ingot_handle engine, ingot_handle* list) {
  return give_handle(list, [&] { return list_of(get<Engine>(engine)->missing_weights()); });
}

ingot_status ingot_engine_weight(ingot_handle engine, const char* name, ingot_handle* tensor) {
  return give_handle(tensor, [&] { return get<Engine>(engine)->weight(text(name)); });
}

ingot_status ingot_refit(ingot_handle engine, const char* const* names, const ingot_handle* tensors,
                         size_t count, ingot_handle* snapshot) {
  return refit_with(engine, snapshot, [&](const Engine& held) {
    return held.refit(named_tensors(names, tensors, count));
  });
}

ingot_status ingot_refit_file(ingot_handle engine, const char* path, int32_t partial,
                              ingot_handle* snapshot) {
  return refit_with(engine, snapshot, [&](const Engine& held) {
    return held.refit(text(path), {.partial = partial != 0});
  });
}

ingot_status ingot_refit_bytes(ingot_handle engine, const void* model, size_t bytes,
                               int32_t partial, ingot_handle* snapshot) {
  return refit_with(engine, snapshot, [&](const Engine& held) {
    return held.refit(bytes_at(model, bytes), {.partial = partial != 0});
  });
}

ingot_status ingot_engine_output_descs(ingot_handle engine, const char* const* shapes, size_t count,
                                       ingot_handle* descs) {
  return give_handle(descs, [&] {
    ShapeHints inputs;
    for (const char* shape : array(shapes, count)) inputs.insert(parse_shape_hint(text(shape)));
    return desc_list(get<Engine>(engine)->output_descs(inputs));
  });
}

ingot_status ingot_engine_names(ingot_handle engine, ingot_handle* list) {
  return give_handle(list, [&] { return list_of(get<Engine>(engine)->names()); });
}

ingot_status ingot_run_packed(ingot_handle engine, const char* const* names,
                              const ingot_handle* tensors, size_t count, ingot_handle* buffers,
                              ingot_handle* descs) {
  return give_handle(descs, [&] {
    check_pointer(buffers);
    const PackedOutputs packed =
        get<Engine>(engine)->run_packed(named_tensors(names, tensors, count));
    List described = desc_list(packed.descs);
    *buffers = add_handle(box(list_of(packed.buffers, kUnnamed)));
    return described;
  });
}

ingot_status ingot_output_desc_from_json(const char* json, ingot_handle* desc) {
  return give_handle(desc, [&] { return output_desc_from_json(text(json)); });
}

ingot_status ingot_output_desc_read(ingot_handle desc, ingot_output_desc_info* info) {
  return give_value(info, [&]() -> ingot_output_desc_info {
    const auto held = get<LogicalOutputDesc>(desc);
    return {.byte_offset = held->byte_offset,
            .size_bytes = held->size_bytes,
            .logical_index = held->logical_index,
            .backend_output_index = held->backend_output_index,
            .physical_index = held->physical_index,
            .memory_index = held->memory_index,
            .route_slot = held->route_slot,
            .logical_name_id = held->logical_name_id,
            .backend_name_id = held->backend_name_id,
            .segment_name_id = held->segment_name_id,
            .has_quant = held->has_quant,
            .quant_granularity = held->quant_granularity,
            .quant_axis = held->quant_axis};
  });
}

ingot_status ingot_output_desc_text(ingot_handle desc, const char* field, char* buffer,
                                    size_t capacity, size_t* count) {
  return give_text(buffer, capacity, count, [&] {
    const auto held = get<LogicalOutputDesc>(desc);
    const std::array texts = {held->logical_name, held->backend_name, held->segment_name,
                              held->dtype, held->layout};
    return texts[choose(field,
                        {"logical_name", "backend_name", "segment_name", "dtype", "layout"})];
  });
}

ingot_status ingot_output_desc_integers(ingot_handle desc, const char* field, int64_t* buffer,
                                        size_t capacity, size_t* count) {
  return give_array(buffer, capacity, count, [&] {
    const auto held = get<LogicalOutputDesc>(desc);
    const std::array lists = {held->shape, held->stride_bytes, held->quant_zero_points};
    return lists[choose(field, {"shape", "stride_bytes", "quant_zero_points"})];
  });
}

ingot_status ingot_output_desc_scales(ingot_handle desc, double* buffer, size_t capacity,
                                      size_t* count) {
  return give_array(buffer, capacity, count,
                    [&] { return get<LogicalOutputDesc>(desc)->quant_scales; });
}

ingot_status ingot_output_desc_dequantize(ingot_handle desc, ingot_handle buffer,
                                          ingot_handle* tensor) {
  return give_handle(
      tensor, [&] { return dequantize(*get<LogicalOutputDesc>(desc), *get<Tensor>(buffer)); });
}

ingot_status ingot_gate_names(ingot_handle* list) {
  return give_handle(list, [] { return list_of(gates::names()); });
}

ingot_status ingot_gate_evaluate(const char* gate, int32_t line, const char* const* true_flags,
                                 size_t count, ingot_handle* report) {
  return give_handle(report, [&] {
    gates::NamedFlags flags;
    for (const char* flag : array(true_flags, count)) flags.emplace_back(text(flag), true);
    return gates::evaluate(text(gate), line_of(line), flags);
  });
}

ingot_status ingot_gate_evaluate_known_surface(const char* gate, int32_t line,
                                               ingot_handle* report) {
  return give_handle(report,
                     [&] { return gates::evaluate_known_surface(text(gate), line_of(line)); });
}

ingot_status ingot_gate_probe(const char* gate, const char* device, int32_t line,
                              ingot_handle* report) {
  return give_handle(report, [&] { return gates::probe(text(gate), text(device), line_of(line)); });
}

ingot_status ingot_gate_report_read(ingot_handle report, ingot_gate_report_info* info) {
  return give_value(info, [&]() -> ingot_gate_report_info {
    const auto held = get<gates::Report>(report);
    return {static_cast<int>(held->status), held->design_gate_ready,
            held->is_runtime_execution_evidence, held->is_runtime_execution_proof,
            held->can_promote_runtime_proof};
  });
}
