#include "engine/c/calls.h"

#include <algorithm>
#include <cstring>

#include "engine/guarded.h"
#include "onnx/raw_data.h"

namespace ingot::c {
namespace {

thread_local std::optional<Error> latest_failure;

}  // namespace

ingot_status record_failure() noexcept {
  latest_failure.reset();
  try {
    try {
      engine::guarded([] { throw; });
    } catch (const Misuse& misuse) {
      latest_failure = misuse;
      return misuse.status;
    } catch (const Error& error) {
      latest_failure = error;
      return static_cast<ingot_status>(error.snapshot().diagnostics.at(0).code);
    }
  } catch (const std::bad_alloc&) {
    return INGOT_MEM_ALLOC_FAILED;
  } catch (...) {
    // Nothing can be said of it.
  }
  return INGOT_INTERNAL_ERROR;
}

DiagnosticSnapshot last_error() {
  return latest_failure ? latest_failure->snapshot() : DiagnosticSnapshot();
}

void check_pointer(const void* pointer) {
  if (!pointer) fail(ErrorCode::kInvalidValue, "a pointer that is required is null");
}

std::string text(const char* pointer) {
  check_pointer(pointer);
  return pointer;
}

DType to_dtype(std::int32_t number) { return onnx::dtype_of(number); }

void check_index(std::size_t index, std::size_t size) {
  if (index >= size) fail(ErrorCode::kInvalidValue, "there is no entry {} of {}", index, size);
}

NamedTensors named_tensors(const char* const* names, const ingot_handle* tensors,
                           std::size_t count) {
  NamedTensors all;
  for (std::size_t i = 0; i < count; ++i) {
    all.push_back({text(array(names, count)[i]), *get<Tensor>(array(tensors, count)[i])});
  }
  return all;
}

NamedTensors named_tensors(ingot_handle list) {
  NamedTensors all;
  if (!list) return all;
  const auto held = get<List>(list);
  for (const auto& [name, item] : held->entries) all.push_back({name, *get<Tensor>(item)});
  return all;
}

std::size_t choose(const char* name, std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find(choices, text(name));
  if (found != choices.end()) return found - choices.begin();
  std::string expected;
  for (const std::string_view choice : choices) {
    expected += fmt::format("{}{}", expected.empty() ? "" : ", ", choice);
  }
  fail(ErrorCode::kInvalidValue, "got '{}'; expected one of {}", name, expected);
}

void copy_out(const void* source, std::size_t size, std::size_t element_bytes, void* buffer,
              std::size_t capacity, std::size_t* count) {
  if (capacity > 0) check_pointer(buffer);
  if (count) *count = size;
  if (!buffer || size == 0) return;
  if (capacity < size) {
    throw Misuse(INGOT_BUFFER_TOO_SMALL,
                 make_diagnostic(
                     ErrorCode::kInvalidValue,
                     fmt::format("the buffer holds {} elements; {} are needed", capacity, size)));
  }
  std::memcpy(buffer, source, size * element_bytes);
}

List list_of(const NamedTensors& tensors) {
  List list;
  for (const NamedTensor& named : tensors) list.entries.emplace_back(named.name, box(named.tensor));
  return list;
}

List list_of(const std::vector<std::string>& names) {
  List list;
  for (const std::string& name : names) list.entries.emplace_back(name, nullptr);
  return list;
}

}  // namespace ingot::c
