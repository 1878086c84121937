// Tensors to and from vectors, NumPy's files and safetensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "ingot/engine.h"

namespace ingot {

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) {
    return DType::kFloat32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::kFloat64;
  } else {
    static_assert(std::is_integral_v<T> && !std::is_same_v<T, bool>, "expected a number type");
    constexpr bool kSigned = std::is_signed_v<T>;
    if (sizeof(T) == 1) return kSigned ? DType::kInt8 : DType::kUint8;
    if (sizeof(T) == 2) return kSigned ? DType::kInt16 : DType::kUint16;
    if (sizeof(T) == 4) return kSigned ? DType::kInt32 : DType::kUint32;
    return kSigned ? DType::kInt64 : DType::kUint64;
  }
}

/// A host copy of `values`, whose count must match the shape.
template <class T>
Tensor make_tensor(std::vector<std::int64_t> shape, const std::vector<T>& values) {
  return Tensor(dtype_of<T>(), std::move(shape), std::as_bytes(std::span(values)));
}

/// The tensor on the host, its elements converted as ONNX's Cast converts them.
Tensor to_host(const Tensor& tensor, DType dtype);

/// A copy of the elements of a tensor of any numeric type, on any device.
template <class T>
std::vector<T> to_vector(const Tensor& tensor) {
  const Tensor host = to_host(tensor, dtype_of<T>());
  const T* first = static_cast<const T*>(host.memory().get());
  return std::vector<T>(first, first + host.element_count());
}

/// Either byte order, and C or Fortran order. Arrays of pickled objects are refused.
Tensor read_npy(const std::string& path);
/// Compressed or not.
NamedTensors read_npz(const std::string& path);
/// In the order of their names.
NamedTensors read_safetensors(const std::string& path);
/// Replaces the file in one step. Types that NumPy lacks are widened to float32, int8 or uint8.
void write_npz(const std::string& path, const NamedTensors& arrays);

}  // namespace ingot
