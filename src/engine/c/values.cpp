// Handles of any kind, lists, tensors and snapshots.
#include <algorithm>

#include "base/checked.h"
#include "base/elements.h"
#include "engine/c/calls.h"
#include "engine/engine_file.h"
#include "ingot/gates.h"
#include "ingot/network.h"
#include "ingot/outputs.h"

using namespace ingot;
using namespace ingot::c;

namespace {

std::vector<std::int64_t> shape_at(const std::int64_t* shape, std::size_t rank) {
  if (rank > onnx::kMaxRank) {
    fail(ErrorCode::kInvalidValue, "the rank is {}, and the limit is {}", rank, onnx::kMaxRank);
  }
  const auto sizes = array(shape, rank);
  return {sizes.begin(), sizes.end()};
}

DType numeric_type(std::int32_t number) {
  const DType dtype = to_dtype(number);
  if (dtype == DType::kString) fail(ErrorCode::kInvalidValue, "a tensor of strings has no bytes");
  return dtype;
}

/// Before anything is allocated or read.
void check_amount(const std::vector<std::int64_t>& shape, std::size_t each, std::size_t given,
                  const char* unit) {
  const std::size_t needed = checked_mul(checked_count(shape), static_cast<std::int64_t>(each));
  if (needed == given) return;
  fail(ErrorCode::kInvalidValue, "the shape {} needs {} {}, but {} are given", to_text(shape),
       needed, unit, given);
}

Tensor with_valid_elements(Tensor tensor) {
  if (tensor.device().kind == Device::Kind::kCpu && !engine::has_valid_elements(tensor)) {
    fail(ErrorCode::kInvalidValue, "the tensor has values outside {}", name_of(tensor.dtype()));
  }
  return tensor;
}

/// Calls `work` on a network tensor, a layer, a conditional or a loop.
template <class Work>
auto on_named(ingot_handle handle, Work work) {
  const ObjectPtr object = find_object(handle);
  if (const auto* tensor = as<NetworkTensor>(object)) return work(*tensor);
  if (const auto* layer = as<Layer>(object)) return work(*layer);
  if (const auto* flow = as<ControlFlow>(object)) return work(*flow);
  refuse_kind(object, "network tensor, layer, conditional or loop");
}

std::pair<std::string, ObjectPtr> entry_at(ingot_handle list, std::size_t index) {
  const auto held = get<List>(list);
  check_index(index, held->entries.size());
  return held->entries[index];
}

Diagnostic diagnostic_at(ingot_handle snapshot, std::size_t index) {
  const auto held = get<DiagnosticSnapshot>(snapshot);
  check_index(index, held->diagnostics.size());
  return held->diagnostics[index];
}

constexpr const char* kTensorKinds = "tensor, spec or network tensor";

}  // namespace

ingot_status ingot_version(char* buffer, size_t capacity, size_t* count) {
  return give_text(buffer, capacity, count, version);
}

ingot_status ingot_dtype_parse(const char* name, int32_t* dtype) {
  return give_value(dtype, [&] { return static_cast<int>(parse_dtype(text(name))); });
}

ingot_status ingot_dtype_name(int32_t dtype, char* buffer, size_t capacity, size_t* count) {
  return give_text(buffer, capacity, count, [&] { return name_of(to_dtype(dtype)); });
}

ingot_status ingot_last_error(ingot_handle* snapshot) { return give_handle(snapshot, last_error); }

ingot_status ingot_release(ingot_handle handle) {
  return handle ? call([&] { release_handle(handle); }) : INGOT_OK;
}

ingot_status ingot_duplicate(ingot_handle handle, ingot_handle* duplicate) {
  return give_handle(duplicate, [&] { return find_object(handle); });
}

ingot_status ingot_kind(ingot_handle handle, char* buffer, size_t capacity, size_t* count) {
  return give_text(buffer, capacity, count, [&] { return find_object(handle)->object_kind(); });
}

ingot_status ingot_live_handles(size_t* count) { return give_value(count, live_handles); }

ingot_status ingot_line(ingot_handle handle, int32_t* line) {
  const auto held_line = [&] {
    const ObjectPtr object = find_object(handle);
    if (const auto* part = as<NetworkHandle>(object)) return part->line();
    if (const auto* dimension = as<Dimension>(object)) return dimension->line();
    if (const auto* engine = as<Engine>(object)) return engine->build_options().line;
    if (const auto* snapshot = as<DiagnosticSnapshot>(object)) return snapshot->line;
    if (const auto* report = as<gates::Report>(object)) return report->line;
    refuse_kind(object, "one that has a line");
  };
  return give_value(line, [&] { return held_line().value_or(0); });
}

ingot_status ingot_name(ingot_handle handle, char* buffer, size_t capacity, size_t* count) {
  return give_text(buffer, capacity, count, [&] {
    return on_named(handle, [](const auto& named) { return named.name(); });
  });
}

ingot_status ingot_set_name(ingot_handle handle, const char* name) {
  return call([&] { on_named(handle, [&](const auto& named) { named.set_name(text(name)); }); });
}

ingot_status ingot_to_json(ingot_handle handle, char* buffer, size_t capacity, size_t* count) {
  return give_text(buffer, capacity, count, [&] {
    const ObjectPtr object = find_object(handle);
    if (const auto* snapshot = as<DiagnosticSnapshot>(object)) return to_json(*snapshot);
    if (const auto* desc = as<LogicalOutputDesc>(object)) return to_json(*desc);
    if (const auto* report = as<gates::Report>(object)) return to_json(*report);
    refuse_kind(object, "snapshot, output descriptor or gate report");
  });
}

ingot_status ingot_list_create(const char* const* names, const ingot_handle* items, size_t count,
                               ingot_handle* list) {
  return give_handle(list, [&] {
    List made;
    for (const ingot_handle item : array(items, count)) {
      ObjectPtr object = item ? find_object(item) : nullptr;
      // Destroying a long chain of them would overflow the stack.
      if (as<List>(object)) refuse_kind(object, "anything but a list");
      made.entries.emplace_back(names ? text(*names++) : "", std::move(object));
    }
    return made;
  });
}

ingot_status ingot_list_size(ingot_handle list, size_t* size) {
  return give_value(size, [&] { return get<List>(list)->entries.size(); });
}

ingot_status ingot_list_name(ingot_handle list, size_t index, char* buffer, size_t capacity,
                             size_t* count) {
  return give_text(buffer, capacity, count, [&] { return entry_at(list, index).first; });
}

ingot_status ingot_list_item(ingot_handle list, size_t index, ingot_handle* item) {
  return give_handle(item, [&] { return entry_at(list, index).second; });
}

ingot_status ingot_list_find(ingot_handle list, const char* name, ingot_handle* item) {
  return give_handle(item, [&] {
    const auto held = get<List>(list);
    const std::string wanted = text(name);
    for (const auto& [key, object] : held->entries) {
      if (key == wanted) return object;
    }
    fail(ErrorCode::kInvalidValue, "the list has no entry '{}'", wanted);
  });
}

ingot_status ingot_tensor_create(int32_t dtype, const int64_t* shape, size_t rank, const void* data,
                                 size_t bytes, ingot_handle* tensor) {
  return give_handle(tensor, [&] {
    const std::vector<std::int64_t> sizes = shape_at(shape, rank);
    check_amount(sizes, size_of(numeric_type(dtype)), bytes, "bytes");
    return with_valid_elements({to_dtype(dtype), sizes, bytes_at(data, bytes)});
  });
}

ingot_status ingot_tensor_create_strings(const int64_t* shape, size_t rank,
                                         const char* const* strings, size_t count,
                                         ingot_handle* tensor) {
  return give_handle(tensor, [&] {
    const std::vector<std::int64_t> sizes = shape_at(shape, rank);
    check_amount(sizes, 1, count, "strings");
    Tensor made(DType::kString, sizes);
    std::ranges::transform(array(strings, count), elements<std::string>(made).begin(), text);
    return made;
  });
}

ingot_status ingot_tensor_wrap(int32_t dtype, const int64_t* shape, size_t rank, void* data,
                               size_t bytes, const char* device, void (*release)(void* owner),
                               void* owner, ingot_handle* tensor) {
  return give_value(tensor, [&] {
    const std::vector<std::int64_t> sizes = shape_at(shape, rank);
    check_amount(sizes, size_of(numeric_type(dtype)), bytes, "bytes");
    if (bytes > 0) check_pointer(data);
    const std::optional<Device> place = parse_device(text(device));
    if (!place) fail(ErrorCode::kInvalidValue, "the memory's device must be cpu or cuda:N");
    // The caller keeps its memory unless this succeeds.
    const auto is_taken = std::make_shared<bool>(false);
    const std::shared_ptr<void> memory(data, [=](void*) {
      if (*is_taken && release) release(owner);
    });
    const ingot_handle handle =
        add_handle(box(with_valid_elements({to_dtype(dtype), sizes, memory, *place})));
    *is_taken = true;
    return handle;
  });
}

ingot_status ingot_tensor_dtype(ingot_handle tensor, int32_t* dtype) {
  const auto held_type = [&] {
    const ObjectPtr object = find_object(tensor);
    if (const auto* array = as<Tensor>(object)) return array->dtype();
    if (const auto* spec = as<TensorSpec>(object)) return spec->dtype;
    if (const auto* value = as<NetworkTensor>(object)) return value->dtype();
    refuse_kind(object, kTensorKinds);
  };
  return give_value(dtype, [&] { return static_cast<int>(held_type()); });
}

ingot_status ingot_tensor_shape(ingot_handle tensor, int64_t* buffer, size_t capacity,
                                size_t* count) {
  return give_array(buffer, capacity, count, [&] {
    const ObjectPtr object = find_object(tensor);
    if (const auto* array = as<Tensor>(object)) return array->shape();
    std::vector<std::int64_t> sizes;
    if (const auto* spec = as<TensorSpec>(object)) {
      for (const Axis& axis : spec->shape) sizes.push_back(axis.size.value_or(-1));
      return sizes;
    }
    const auto* value = as<NetworkTensor>(object);
    if (!value) refuse_kind(object, kTensorKinds);
    for (const Dimension& size : value->shape()) {
      sizes.push_back(size.is_constant() ? size.value() : -1);
    }
    return sizes;
  });
}

ingot_status ingot_tensor_read(ingot_handle tensor, void* buffer, size_t capacity, size_t* count) {
  return call([&] {
    const Tensor held = *get<Tensor>(tensor);
    numeric_type(static_cast<int>(held.dtype()));
    const Tensor source = buffer ? to_host(held) : held;
    copy_out(bytes_of(source), source.byte_size(), 1, buffer, capacity, count);
  });
}

ingot_status ingot_tensor_string(ingot_handle tensor, size_t index, char* buffer, size_t capacity,
                                 size_t* count) {
  return give_text(buffer, capacity, count, [&] {
    const Tensor held = *get<Tensor>(tensor);
    if (held.dtype() != DType::kString) {
      fail(ErrorCode::kInvalidValue, "the tensor is {}; expected strings", name_of(held.dtype()));
    }
    check_index(index, held.element_count());
    return elements<std::string>(held)[index];
  });
}

ingot_status ingot_spec_axis(ingot_handle spec, size_t axis, char* buffer, size_t capacity,
                             size_t* count) {
  return give_text(buffer, capacity, count, [&] {
    const auto held = get<TensorSpec>(spec);
    check_index(axis, held->shape.size());
    return held->shape[axis].text;
  });
}

ingot_status ingot_snapshot_read(ingot_handle snapshot, ingot_snapshot_info* info) {
  return give_value(info, [&]() -> ingot_snapshot_info {
    const DiagnosticSummary sizes = to_summary(*get<DiagnosticSnapshot>(snapshot));
    return {sizes.line.value_or(0), sizes.error_count, sizes.copied_count, sizes.summary_length};
  });
}

ingot_status ingot_snapshot_summary(ingot_handle snapshot, char* buffer, size_t capacity,
                                    size_t* count) {
  return give_text(buffer, capacity, count,
                   [&] { return get<DiagnosticSnapshot>(snapshot)->summary; });
}

ingot_status ingot_snapshot_log_line(ingot_handle snapshot, char* buffer, size_t capacity,
                                     size_t* count) {
  return give_text(buffer, capacity, count,
                   [&] { return to_log_line(*get<DiagnosticSnapshot>(snapshot)); });
}

ingot_status ingot_diagnostic_read(ingot_handle snapshot, size_t index,
                                   ingot_diagnostic_info* info) {
  return give_value(info, [&]() -> ingot_diagnostic_info {
    const Diagnostic fault = diagnostic_at(snapshot, index);
    return {fault.index, static_cast<int>(fault.code), fault.node, fault.source_line};
  });
}

ingot_status ingot_diagnostic_text(ingot_handle snapshot, size_t index, const char* field,
                                   char* buffer, size_t capacity, size_t* count) {
  return give_text(buffer, capacity, count, [&] {
    const Diagnostic fault = diagnostic_at(snapshot, index);
    const std::array texts = {name_of(fault.code), fault.description, fault.node_name,
                              fault.node_operator, fault.file,        fault.function};
    return texts[choose(field,
                        {"code", "description", "node_name", "node_operator", "file", "function"})];
  });
}

ingot_status ingot_diagnostic_function_stack(ingot_handle snapshot, size_t index,
                                             ingot_handle* list) {
  return give_handle(list,
                     [&] { return list_of(diagnostic_at(snapshot, index).local_function_stack); });
}
