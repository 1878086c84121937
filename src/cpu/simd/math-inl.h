// Transcendental functions on vectors, within about 1e-6. The polynomials are minimax fits on the
// ranges given. Included once for each target.
#if defined(INGOT_CPU_SIMD_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_CPU_SIMD_MATH_INL_H_
#undef INGOT_CPU_SIMD_MATH_INL_H_
#else
#define INGOT_CPU_SIMD_MATH_INL_H_
#endif

#include <cmath>

#include "cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

/// The highest power comes first.
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float highest, Rest... rest) {
  Vector sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

/// Adding this rounds a small number to an integer n, and leaves n + 127 in the lowest bits.
inline constexpr float kRounder = 12582912.0F + 127;

/// 2 to the n, from n + kRounder, for n from -126 to 127.
HWY_INLINE Vector power_of_two(Vector rounded) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kIntegers, rounded)));
}

inline constexpr float kLog2E = 1.44269504F;

/// For x from -127, which gives zero, to 128, which gives infinity.
HWY_INLINE Vector exp2(Vector x) {
  const Vector rounded = x + splat(kRounder);
  const Vector fraction = x - (rounded - splat(kRounder));
  return power_of_two(rounded) * polynomial(fraction, 0.00132642533F, 0.00967152152F, 0.0555073494F,
                                            0.240222419F, 0.693146977F, 1.0F);
}

/// e to the (x - n ln 2), where n is the integer nearest to x / ln 2.
HWY_INLINE Vector exp_of_remainder(Vector x, Vector n) {
  const Vector r = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
  return polynomial(r, 0.00831216155F, 0.0418901797F, 0.166671179F, 0.499992314F, 1.0F, 1.0F);
}

/// For x up to 0. Gives zero in place of subnormal results, which are slow to compute with.
HWY_INLINE Vector exp_of_negative(Vector x) {
  const Vector rounded = hn::MulAdd(x, splat(kLog2E), splat(kRounder));
  const Vector scale = hn::IfThenZeroElse(x < splat(-87.0F), power_of_two(rounded));
  const Vector mantissa = exp_of_remainder(x, rounded - splat(kRounder));
  return hn::IfThenZeroElse(x < splat(-87.0F), mantissa) * scale;
}

HWY_INLINE Vector exp(Vector x) {
  x = at_most(at_least(x, splat(-105.0F)), splat(89.0F));
  const Vector rounder = splat(kRounder);
  const Vector n = hn::MulAdd(x, splat(kLog2E), rounder) - rounder;
  // Scaling in two halves reaches both infinity and the subnormal numbers.
  const Vector half = hn::MulAdd(n, splat(0.5F), rounder);
  const Vector rest = n - (half - rounder) + rounder;
  return exp_of_remainder(x, n) * power_of_two(half) * power_of_two(rest);
}

HWY_INLINE Vector log(Vector x) {
  const auto subnormal = x < splat(0x1p-126F);
  const auto bits = hn::BitCast(kIntegers, hn::IfThenElse(subnormal, x * splat(0x1p23F), x));
  // x = m * 2^n, with m from sqrt(1/2) to sqrt(2).
  const auto exponent = hn::ShiftRight<23>(bits - hn::Set(kIntegers, 0x3f3504f3));
  const Vector m = hn::BitCast(kFloats, bits - hn::ShiftLeft<23>(exponent));
  const Vector n = hn::ConvertTo(kFloats, exponent) - hn::IfThenElseZero(subnormal, splat(23.0F));
  const Vector s = (m - splat(1.0F)) / (m + splat(1.0F));
  const Vector log_m = s * polynomial(s * s, 0.298746088F, 0.39977443F, 0.666667771F, 2.0F);
  const Vector finite = hn::MulAdd(n, splat(0.693147181F), log_m);
  const Vector not_positive = hn::IfThenElse(x == zeros(), splat(-kInfinity), hn::NaN(kFloats));
  return hn::IfThenElse(x > zeros(), hn::IfThenElse(x == splat(kInfinity), x, finite),
                        not_positive);
}

HWY_INLINE Vector expm1(Vector x) {
  const Vector near_zero =
      x * polynomial(x, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F);
  return hn::IfThenElse(hn::Abs(x) < splat(0.4F), near_zero, exp(x) - splat(1.0F));
}

/// The quotient makes up for the rounding of 1 + x.
HWY_INLINE Vector log1p(Vector x) {
  const Vector sum = x + splat(1.0F);
  const auto is_itself = hn::Or(sum == splat(1.0F), x == splat(kInfinity));
  return hn::IfThenElse(is_itself, x, log(sum) * (x / (sum - splat(1.0F))));
}

/// The sine, or the cosine. It takes off a multiple of pi in parts so short that each product is
/// exact, which holds up to kLargest.
template <bool kCosine>
HWY_INLINE Vector sine(Vector x) {
  constexpr float kLargest = 20000;
  const Vector half = splat(kCosine ? 0.5F : 0.0F);
  const Vector rounded = hn::MulAdd(x, splat(0.318309886F), half) + splat(kRounder + 1);
  const Vector turns = rounded - splat(kRounder + 1) - half;
  Vector r = x;
  for (const float part : {3.140625F, 0x1.fbp-11F, 0x1.51p-21F, 1.21542013e-10F})
    r = hn::NegMulAdd(turns, splat(part), r);
  const Vector positive = r * polynomial(r * r, -1.0F / 39916800, 1.0F / 362880, -1.0F / 5040,
                                         1.0F / 120, -1.0F / 6, 1.0F);
  const Vector result = hn::Xor(positive, as_floats(hn::ShiftLeft<31>(as_integers(rounded))));
  const auto is_large = hn::Abs(x) > splat(kLargest);
  if (HWY_LIKELY(hn::AllFalse(kFloats, is_large))) return result;
  float lanes[kLanes];
  Whole().store(x, lanes);
  for (float& lane : lanes) lane = kCosine ? std::cos(lane) : std::sin(lane);
  return hn::IfThenElse(is_large, Whole().load(lanes), result);
}

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector small = exp_of_negative(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(x < zeros(), small, splat(1.0F)) / (splat(1.0F) + small);
}

HWY_INLINE Vector tanh(Vector x) {
  const Vector magnitude = hn::Abs(x);
  const Vector near_zero =
      x * polynomial(x * x, 0.0172569579F, -0.0530529357F, 0.133259871F, -0.333331484F, 1.0F);
  const Vector small = exp_of_negative(magnitude * splat(-2.0F));
  const Vector far = hn::CopySignToAbs((splat(1.0F) - small) / (splat(1.0F) + small), x);
  return hn::IfThenElse(magnitude < splat(0.5F), near_zero, far);
}

inline constexpr float kEndOfTail = 6.0F;

/// The chance that a standard normal variable exceeds `a`, which is from 0 to kEndOfTail.
HWY_INLINE Vector normal_tail(Vector a) {
  return exp2(polynomial(a, 3.22572192e-05F, -0.000755244949F, 0.0080098201F, -0.0532599929F,
                         -0.458916397F, -1.15114585F, -0.999999109F));
}

HWY_INLINE Vector erf(Vector x) {
  const Vector magnitude = hn::Abs(x);
  const Vector near_zero = x * polynomial(x * x, 0.00471992797F, -0.0267581559F, 0.112828381F,
                                          -0.376126093F, 1.12837917F);
  const Vector tail = normal_tail(at_most(magnitude * splat(1.41421356F), splat(kEndOfTail)));
  const Vector far = hn::CopySignToAbs(hn::MulAdd(tail, splat(-2.0F), splat(1.0F)), x);
  return hn::IfThenElse(magnitude < splat(0.5F), near_zero, far);
}

HWY_INLINE Vector gelu(Vector x) {
  const auto inside = hn::Abs(x) < splat(kEndOfTail);
  const Vector tail =
      hn::IfThenElseZero(inside, normal_tail(hn::IfThenElseZero(inside, hn::Abs(x))));
  return x * hn::IfThenElse(x < zeros(), tail, splat(1.0F) - tail);
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
