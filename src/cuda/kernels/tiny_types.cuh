// The element types of a byte or less that C++ lacks. Each takes a whole byte.
#pragma once

/// Patterns are of the magnitude, and -1 where the type has none. A NaN that equals the sign bit
/// takes the place of minus zero.
template <int kSignBit, int kMantissa, int kBias, int kLargest, int kInfinity, int kNan>
struct TinyFloat {
  u8 bits;

  static constexpr int kShift = 23 - kMantissa;
  INLINE static float power_of_two(int exponent) { return __int_as_float((exponent + 127) << 23); }

  INLINE float wide() const {
    const int magnitude = bits & (kSignBit - 1);
    float size = __int_as_float(magnitude << kShift) * power_of_two(127 - kBias);
    if (bits == kNan || magnitude > kLargest) size = not_a_number();
    if (magnitude == kInfinity) size = infinity();
    return bits & kSignBit ? -size : size;
  }

  INLINE static TinyFloat from(float x) {
    const int sign = __float_as_int(x) < 0 ? kSignBit : 0;
    if (x != x) return {u8(kNan >= 0 ? sign | kNan : kSignBit)};
    const u32 wide = __float_as_uint(fabsf(x));
    int magnitude = ((wide + (1 << (kShift - 1)) - 1 + (wide >> kShift & 1)) >> kShift) -
                    ((127 - kBias) << kMantissa);
    if (fabsf(x) < power_of_two(1 - kBias)) {
      magnitude = __float2int_rn(fabsf(x) * power_of_two(kBias - 1 + kMantissa));
    }
    if (magnitude > kLargest) magnitude = kInfinity >= 0 ? kInfinity : kNan >= 0 ? kNan : kLargest;
    return {u8(magnitude == 0 && kNan == kSignBit ? 0 : sign | magnitude)};
  }
};

using e4m3fn = TinyFloat<0x80, 3, 7, 0x7e, -1, 0x7f>;
using e4m3fnuz = TinyFloat<0x80, 3, 8, 0x7f, -1, 0x80>;
using e5m2 = TinyFloat<0x80, 2, 15, 0x7b, 0x7c, 0x7e>;
using e5m2fnuz = TinyFloat<0x80, 2, 16, 0x7f, -1, 0x80>;
using e2m1fn = TinyFloat<0x8, 1, 1, 0x7, -1, -1>;

#if __CUDA_ARCH__ >= 890
template <>
INLINE e4m3fn e4m3fn::from(float x) {
  u16 pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
  return {u8(fabsf(x) > 464.0f ? pair | 0x7f : pair)};
}
#endif

/// A bare exponent: no sign, no zero and no mantissa.
struct e8m0fnu {
  u8 bits;

  INLINE float wide() const {
    return bits == 0xff ? not_a_number() : __int_as_float(bits == 0 ? 0x400000 : bits << 23);
  }
  INLINE static e8m0fnu from(float x) {
    const u32 wide = __float_as_uint(x);
    return {u8(!(x > 0) ? 0xff : wide < 0x600000 ? 0 : min((wide + 0x400000) >> 23, 0xffU))};
  }
};

template <class T>
concept IsTinyFloat = requires(T x) { x.wide(); };

/// `Byte` gives the sign. Making one wraps.
template <class Byte, int kBits>
struct TinyInteger {
  Byte value;

  TinyInteger() = default;
  INLINE constexpr explicit TinyInteger(i64 x)
      : value(Byte(u64(x) << (8 - kBits)) >> (8 - kBits)) {}
  INLINE constexpr operator int() const { return value; }
};

using i4 = TinyInteger<i8, 4>;
using u4 = TinyInteger<u8, 4>;
using i2 = TinyInteger<i8, 2>;
using u2 = TinyInteger<u8, 2>;

template <class T>
constexpr int kBitsOf = 8 * sizeof(T);
template <class Byte, int kBits>
constexpr int kBitsOf<TinyInteger<Byte, kBits>> = kBits;
