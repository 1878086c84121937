// NumPy's format for one array.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "ingot/tensor.h"

namespace ingot::engine {

/// Messages call the array `label`.
Tensor decode_npy(std::span<const std::byte> bytes, const std::string& label);
std::string encode_npy(const Tensor& tensor);

}  // namespace ingot::engine
