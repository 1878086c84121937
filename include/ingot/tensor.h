#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "ingot/device.h"
#include "ingot/dtype.h"

namespace ingot {

/// A dense row-major array. Copies share the elements, which live as long as any of them does.
class Tensor {
 public:
  /// No tensor: `defined()` is false.
  Tensor() = default;
  /// Zeros, on the host.
  Tensor(DType dtype, std::vector<std::int64_t> shape);
  /// A host copy of `bytes`, whose size must match.
  Tensor(DType dtype, std::vector<std::int64_t> shape, std::span<const std::byte> bytes);
  /// Shares `memory`, which must hold the whole array.
  Tensor(DType dtype, std::vector<std::int64_t> shape, std::shared_ptr<void> memory, Device device);

  bool defined() const { return defined_; }
  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  std::vector<std::int64_t> shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  std::int64_t dim(int axis) const { return shape_.at(axis); }
  std::int64_t element_count() const { return element_count_; }
  std::size_t byte_size() const;

  /// An owning pointer to the first element. A string tensor holds `std::string` objects.
  std::shared_ptr<void> memory() const { return memory_; }
  /// The same elements under another shape of equal count.
  Tensor reshaped(std::vector<std::int64_t> shape) const;

 private:
  std::shared_ptr<void> memory_;
  std::vector<std::int64_t> shape_;
  std::int64_t element_count_ = 0;
  Device device_;
  DType dtype_ = DType::kFloat32;
  bool defined_ = false;
};

}  // namespace ingot
