#include "base/narrow_float.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/fail.h"

namespace ingot {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr int kNone = -1;

/// Bit patterns are of the magnitude, except that a NaN equal to the sign bit replaces minus zero.
struct Format {
  int sign_bit;
  int mantissa_bits;
  int bias;
  int largest;
  int infinity;
  int nan;
};

Format format_of(DType type) {
  switch (type) {
    case DType::kFloat16:
      return {0x8000, 10, 15, 0x7BFF, 0x7C00, 0x7E00};
    case DType::kBfloat16:
      return {0x8000, 7, 127, 0x7F7F, 0x7F80, 0x7FC0};
    case DType::kFloat8E4m3fn:
      return {0x80, 3, 7, 0x7E, kNone, 0x7F};
    case DType::kFloat8E4m3fnuz:
      return {0x80, 3, 8, 0x7F, kNone, 0x80};
    case DType::kFloat8E5m2:
      return {0x80, 2, 15, 0x7B, 0x7C, 0x7E};
    case DType::kFloat8E5m2fnuz:
      return {0x80, 2, 16, 0x7F, kNone, 0x80};
    case DType::kFloat4E2m1fn:
      return {0x8, 1, 1, 0x7, kNone, kNone};
    default:
      fail(ErrorCode::kInternalError, "{} is not a narrow float", name_of(type));
  }
}

// float8_e8m0fnu is a bare exponent: no sign, no zero and no mantissa.
constexpr int kExponentNan = 0xFF;

std::uint16_t encode_exponent(float value) {
  if (!(value > 0)) return kExponentNan;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  // Pattern 0 is 2^-127, a subnormal float32, so the first midpoint lies elsewhere.
  if (bits < 0x600000) return 0;
  return std::min<std::uint32_t>((bits + 0x400000) >> 23, kExponentNan);
}

/// The nearest pattern of a finite magnitude, were the exponent unbounded.
int round_magnitude(const Format& format, float magnitude) {
  if (magnitude == 0) return 0;
  const int least_exponent = 1 - format.bias;
  const int exponent = std::max(std::ilogb(magnitude), least_exponent);
  const double steps =
      std::nearbyint(std::ldexp(double{magnitude}, format.mantissa_bits - exponent));
  return ((exponent - least_exponent) << format.mantissa_bits) + static_cast<int>(steps);
}

}  // namespace

bool is_narrow_float(DType type) { return is_float(type) && size_of(type) < 4; }

float decode_float(DType type, std::uint16_t bits) {
  if (type == DType::kFloat8E8m0fnu) {
    return bits == kExponentNan ? kNan : std::ldexp(1.0F, bits - 127);
  }
  const Format format = format_of(type);
  const int magnitude = bits & (format.sign_bit - 1);
  const float sign = (bits & format.sign_bit) != 0 ? -1 : 1;
  if (magnitude == format.infinity) return sign * std::numeric_limits<float>::infinity();
  if (bits == format.nan || magnitude > format.largest) return std::copysign(kNan, sign);
  const int exponent = std::max(magnitude >> format.mantissa_bits, 1);
  const int steps = magnitude - ((exponent - 1) << format.mantissa_bits);
  return sign *
         std::ldexp(static_cast<float>(steps), exponent - format.bias - format.mantissa_bits);
}

std::uint16_t encode_float(DType type, float value) {
  if (type == DType::kFloat8E8m0fnu) return encode_exponent(value);
  const Format format = format_of(type);
  const int sign = std::signbit(value) ? format.sign_bit : 0;
  // A type without NaN writes minus zero for it, as ml_dtypes does.
  if (std::isnan(value)) return format.nan != kNone ? sign | format.nan : format.sign_bit;
  const int magnitude =
      std::isinf(value) ? format.largest + 1 : round_magnitude(format, std::fabs(value));
  if (magnitude > format.largest) {
    if (format.infinity != kNone) return sign | format.infinity;
    return sign | (format.nan != kNone ? format.nan : format.largest);
  }
  if (magnitude == 0 && format.nan == format.sign_bit) return 0;
  return sign | magnitude;
}

double largest_finite(DType type) {
  if (type == DType::kFloat64) return std::numeric_limits<double>::max();
  if (type == DType::kFloat32) return std::numeric_limits<float>::max();
  if (type == DType::kFloat8E8m0fnu) return decode_float(type, kExponentNan - 1);
  return decode_float(type, format_of(type).largest);
}

}  // namespace ingot
