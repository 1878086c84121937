#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace ingot {

/// Element types, numbered as in ONNX. A type narrower than a byte takes a whole byte in a tensor.
enum class DType : std::uint8_t {
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
  kFloat8E4m3fn = 17,
  kFloat8E4m3fnuz = 18,
  kFloat8E5m2 = 19,
  kFloat8E5m2fnuz = 20,
  kUint4 = 21,
  kInt4 = 22,
  kFloat4E2m1fn = 23,
  kFloat8E8m0fnu = 24,
  kUint2 = 25,
  kInt2 = 26,
};

std::size_t size_of(DType type);
/// NumPy's name (ml_dtypes' for the types that NumPy lacks): "float32", "bfloat16".
std::string name_of(DType type);
DType parse_dtype(std::string_view name);

bool is_float(DType type);
/// Bool is not an integer.
bool is_integer(DType type);
bool is_signed(DType type);

}  // namespace ingot
