#include "cpu/simd/compound.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/compound.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"
#include "cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector scale_and_shift(Vector a, Vector b, Vector c) { return a * b + c; }
HWY_INLINE Vector clamp(Vector a, Vector b, Vector c) { return at_most(at_least(a, b), c); }

HWY_INLINE Vector swish(Vector a, Vector /*b*/, Vector /*c*/) {
  const Vector exponent = clamp(a * splat(-kLog2E), splat(-126.0F), splat(128.0F));
  return a / (exp2(exponent) + splat(1.0F));
}

HWY_INLINE Vector hard_swish(Vector a, Vector b, Vector c) {
  return a * clamp(a * b + c, zeros(), splat(1.0F));
}

HWY_INLINE Vector square(Vector a, Vector /*b*/, Vector /*c*/) { return a * a; }
HWY_INLINE Vector cube(Vector a, Vector /*b*/, Vector /*c*/) { return a * a * a; }

/// To such powers, minus infinity and minus zero count as positive.
HWY_INLINE Vector base_of(Vector a) {
  return hn::IfThenElse(a == splat(-kInfinity), splat(kInfinity), a + zeros());
}
HWY_INLINE Vector root(Vector a, Vector /*b*/, Vector /*c*/) { return hn::Sqrt(base_of(a)); }
HWY_INLINE Vector fractional_power(Vector a, Vector b, Vector /*c*/) {
  return exp(b * log(base_of(a)));
}

constexpr CompoundKernels kKernels{
    over_tile<scale_and_shift>, over_tile<clamp>, over_tile<swish>, over_tile<hard_swish>,
    over_tile<square>,          over_tile<cube>,  over_tile<root>,  over_tile<fractional_power>};

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

const CompoundKernels& compound_kernels(Target target) {
  return INGOT_KERNELS_FOR(target, kKernels);
}

}  // namespace ingot::cpu
#endif
