// ONNX's layout of tensor elements as bytes, in which types narrower than a byte are packed.
#pragma once

#include <cstdint>
#include <string>

#include "base/file.h"
#include "base/lazy_tensor.h"

namespace ingot::onnx {

/// The element type that ONNX gives this number. Throws for one that Ingot lacks.
DType dtype_of(std::int64_t number);
int elements_per_byte(DType dtype);
std::uint64_t raw_size(const LazyTensor& header);

/// Finishes a tensor whose first `raw_size` bytes have been filled with raw data.
void unpack_in_place(const Tensor& tensor);
std::string to_raw_data(const Tensor& tensor);

/// The `load` of a tensor whose raw data is in a file. Unless `lazily`, it is read now.
std::function<Tensor()> raw_data_loader(const LazyTensor& header,
                                        const std::shared_ptr<const InputFile>& file,
                                        std::uint64_t offset, bool lazily);

}  // namespace ingot::onnx
