// What the functions of the C interface share: statuses, arguments and results.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/fail.h"
#include "engine/c/handles.h"
#include "ingot/engine.h"

namespace ingot::c {

template <>
inline constexpr const char* kKind<Tensor> = "tensor";
template <>
inline constexpr const char* kKind<TensorSpec> = "spec";
template <>
inline constexpr const char* kKind<Engine> = "engine";
template <>
inline constexpr const char* kKind<DiagnosticSnapshot> = "snapshot";

/// Keeps the exception being handled as this thread's last error, and returns its status.
ingot_status record_failure() noexcept;
DiagnosticSnapshot last_error();

template <class Work>
ingot_status call(Work work) noexcept {
  try {
    work();
    return INGOT_OK;
  } catch (...) {
    return record_failure();
  }
}

// Arguments.

void check_pointer(const void* pointer);
/// Not null.
std::string text(const char* pointer);
inline std::optional<int> line_of(int line) { return line ? std::optional(line) : std::nullopt; }
DType to_dtype(std::int32_t number);
void check_index(std::size_t index, std::size_t size);

/// Null only if it is empty.
template <class T>
std::span<const T> array(const T* first, std::size_t count) {
  if (count > 0) check_pointer(first);
  return {first, count};
}

inline std::span<const std::byte> bytes_at(const void* first, std::size_t count) {
  return array(static_cast<const std::byte*>(first), count);
}

NamedTensors named_tensors(const char* const* names, const ingot_handle* tensors,
                           std::size_t count);
/// From a list, or from zero.
NamedTensors named_tensors(ingot_handle list);

/// The position of `name` among `choices`.
std::size_t choose(const char* name, std::initializer_list<std::string_view> choices);

struct Options {
  BuildOptions build;
  RuntimeOptions runtime;
};
template <>
inline constexpr const char* kKind<Options> = "options";
inline Options options_of(ingot_handle handle) {
  return handle ? *get<Options>(handle) : Options();
}

// Results. Each checks its pointer before any work, so that a refused call changes nothing.

template <class T, class Work>
ingot_status give_value(T* result, Work work) noexcept {
  return call([&] {
    check_pointer(result);
    *result = work();
  });
}

inline ObjectPtr box(ObjectPtr object) { return object; }
template <class T>
ObjectPtr box(std::optional<T> value) {
  return value ? box(std::move(*value)) : nullptr;
}

template <class Work>
ingot_status give_handle(ingot_handle* result, Work work) noexcept {
  return give_value(result, [&] { return add_handle(box(work())); });
}

void copy_out(const void* source, std::size_t size, std::size_t element_bytes, void* buffer,
              std::size_t capacity, std::size_t* count);

template <class Work>
ingot_status give_text(char* buffer, std::size_t capacity, std::size_t* count, Work work) noexcept {
  return call([&] {
    const std::string result = work();
    copy_out(result.c_str(), result.size() + 1, 1, buffer, capacity, count);
  });
}

template <class T, class Work>
ingot_status give_array(T* buffer, std::size_t capacity, std::size_t* count, Work work) noexcept {
  return call([&] {
    const std::vector<T> result = work();
    copy_out(result.data(), result.size(), sizeof(T), buffer, capacity, count);
  });
}

/// `name` gives each item's.
template <class Items, class Name>
List list_of(const Items& items, Name name) {
  List list;
  for (const auto& item : items) list.entries.emplace_back(std::invoke(name, item), box(item));
  return list;
}
List list_of(const NamedTensors& tensors);
List list_of(const std::vector<std::string>& names);
inline constexpr auto kUnnamed = [](const auto&) { return std::string(); };

}  // namespace ingot::c
