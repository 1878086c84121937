// Conversions between Python's objects and Ingot's. All of them need the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>
#include <vector>

#include "ingot/engine.h"

namespace ingot::python {

namespace nb = nanobind;

/// An input is only read, and may be a converted copy. An output is written in place.
enum class Role : std::uint8_t { kInput, kOutput };

inline const char* name_of(Role role) { return role == Role::kInput ? "input" : "output"; }
using ingot::name_of;

// numpy.cpp

void import_numpy();
/// Keeps `owner` alive for as long as the pointer is held.
std::shared_ptr<void> share_memory(void* first, nb::object owner);
bool is_numpy(nb::handle object);
/// Takes whatever `numpy.asarray` does, and copies only what it must.
NamedTensor from_numpy(std::string name, nb::handle object, Role role);
/// Shares the elements of a host tensor.
nb::object to_numpy(const Tensor& tensor);

// dlpack.cpp

/// Has the producer make its tensor ready for work on `stream`.
NamedTensor from_dlpack(std::string name, nb::handle object, Role role, Stream stream);
/// The DLPack protocol's two methods.
nb::object to_dlpack(const Tensor& tensor, nb::handle stream, nb::handle max_version,
                     nb::handle dl_device, nb::handle copy);
nb::tuple dlpack_device(const Tensor& tensor);

// values.cpp

/// Bytes that are not UTF-8, which a model's names may hold, are replaced.
nb::str to_str(std::string_view text);
std::string to_path(nb::handle path);
/// From a mapping of names to arrays.
NamedTensors to_tensors(nb::handle mapping, Role role, Stream stream);
ShapeHints to_hints(nb::handle mapping);
/// From the keywords of `ingot.build` or `ingot.load`.
BuildOptions to_build_options(const nb::dict& keywords);
RuntimeOptions to_runtime_options(const nb::dict& keywords);

nb::tuple to_python(const std::vector<TensorSpec>& specs);
nb::tuple to_python(const std::vector<Step>& steps);
nb::tuple to_python(const std::vector<SupportedOperator>& operators);
nb::object to_python(const DiagnosticSnapshot& snapshot);
void raise_in_python(const Error& error);

template <class Items, class Convert>
nb::tuple tuple_of(const Items& items, Convert convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return nb::tuple(list);
}

}  // namespace ingot::python
