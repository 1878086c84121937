#include "onnx/raw_data.h"

#include "base/checked.h"
#include "base/elements.h"
#include "base/fail.h"

namespace ingot::onnx {
namespace {

/// Shapes, axes and biases are cheaper to keep than to read again.
constexpr std::uint64_t kLargestKeptBytes = 4096;

std::int64_t packed_size(DType dtype, std::int64_t count) {
  const int per_byte = elements_per_byte(dtype);
  if (per_byte > 1) return round_up(count, per_byte) / per_byte;
  return checked_mul(count, static_cast<std::int64_t>(size_of(dtype)));
}

}  // namespace

DType dtype_of(std::int64_t number) {
  constexpr int kComplex64 = 14;
  constexpr int kComplex128 = 15;
  if (number == kComplex64 || number == kComplex128) {
    fail(ErrorCode::kUnsupportedNodeDatatype, "complex numbers are not supported");
  }
  if (number < 1 || number > static_cast<int>(DType::kInt2)) {
    fail(ErrorCode::kUnsupportedNodeDatatype, "element type {} is not supported", number);
  }
  return static_cast<DType>(number);
}

int elements_per_byte(DType dtype) {
  if (dtype == DType::kInt2 || dtype == DType::kUint2) return 4;
  return dtype == DType::kInt4 || dtype == DType::kUint4 || dtype == DType::kFloat4E2m1fn ? 2 : 1;
}

std::uint64_t raw_size(const LazyTensor& header) {
  return packed_size(header.dtype, checked_count(header.shape));
}

void unpack_in_place(const Tensor& tensor) {
  const auto bytes = elements<std::uint8_t>(tensor);
  if (tensor.dtype() == DType::kBool) {
    for (std::uint8_t& byte : bytes) byte = byte != 0;
  }
  const int per_byte = elements_per_byte(tensor.dtype());
  if (per_byte == 1) return;
  const int bits = 8 / per_byte;
  const int sign = is_integer(tensor.dtype()) && is_signed(tensor.dtype()) ? 1 << (bits - 1) : 0;
  for (std::int64_t i = tensor.element_count() - 1; i >= 0; --i) {
    const int value = (bytes[i / per_byte] >> (i % per_byte * bits)) & ((1 << bits) - 1);
    bytes[i] = static_cast<std::uint8_t>((value ^ sign) - sign);
  }
}

std::string to_raw_data(const Tensor& tensor) {
  const auto* bytes = reinterpret_cast<const char*>(bytes_of(tensor));
  const int per_byte = elements_per_byte(tensor.dtype());
  if (per_byte == 1) return {bytes, bytes + tensor.byte_size()};
  const int bits = 8 / per_byte;
  std::string packed(packed_size(tensor.dtype(), tensor.element_count()), 0);
  for (std::int64_t i = 0; i < tensor.element_count(); ++i) {
    const int value = (bytes[i] & ((1 << bits) - 1)) << (i % per_byte * bits);
    packed[i / per_byte] = static_cast<char>(packed[i / per_byte] | value);
  }
  return packed;
}

std::function<Tensor()> raw_data_loader(const LazyTensor& header,
                                        const std::shared_ptr<const InputFile>& file,
                                        std::uint64_t offset, bool lazily) {
  auto load = [header, file, offset] {
    Tensor tensor = uninitialized(header.dtype, header.shape);
    file->read(offset, {bytes_of(tensor), raw_size(header)});
    unpack_in_place(tensor);
    return tensor;
  };
  if (lazily && raw_size(header) > kLargestKeptBytes) return load;
  return in_memory(load()).load;
}

}  // namespace ingot::onnx
