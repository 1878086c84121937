// Typed access to host tensors, for code inside the library.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ingot/tensor.h"

namespace ingot {

template <class T>
std::span<T> elements(const Tensor& tensor) {
  return {static_cast<T*>(tensor.memory().get()), static_cast<std::size_t>(tensor.element_count())};
}

inline std::byte* bytes_of(const Tensor& tensor) {
  return static_cast<std::byte*>(tensor.memory().get());
}

/// The bits that carry a value: 4 for int4, which a tensor holds sign-extended in a byte.
int bit_width(DType type);

/// Host memory, aligned to 64 bytes and not cleared.
Tensor uninitialized(DType dtype, std::vector<std::int64_t> shape);

/// Values converted as ONNX's Cast converts them.
Tensor tensor_of_doubles(DType dtype, std::vector<std::int64_t> shape,
                         std::span<const double> values);
Tensor tensor_of_integers(DType dtype, std::vector<std::int64_t> shape,
                          std::span<const std::int64_t> values);
std::vector<double> to_doubles(const Tensor& tensor);
std::vector<std::int64_t> to_integers(const Tensor& tensor);

/// The tensor itself if it has that type. Floats round to nearest, ties to even.
Tensor convert(const Tensor& tensor, DType dtype);

/// Converts `count` elements as `convert` does. Floats truncate to integers and saturate, NaN
/// giving zero; integers wrap. A string converts only to a string.
void convert_elements(DType from, const void* source, DType to, void* destination,
                      std::int64_t count);

/// An array with any strides, counted in elements. `memory` points at element [0, ..., 0].
struct StridedTensor {
  DType dtype = DType::kFloat32;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  std::shared_ptr<void> memory;
  Device device;
};

std::vector<std::int64_t> dense_strides(std::span<const std::int64_t> shape);
/// A dense copy of a host array; blocked, so that transposing a large weight is quick.
Tensor densify(const StridedTensor& source);
/// Copies between host arrays of one type and shape that do not overlap.
void copy_elements(const StridedTensor& source, const StridedTensor& destination);
StridedTensor strided(const Tensor& tensor);
Tensor transposed(const Tensor& tensor, std::span<const int> permutation);

}  // namespace ingot
