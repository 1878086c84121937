// Float vectors, whole and partial. Included once for each target.
#if defined(INGOT_CPU_SIMD_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_CPU_SIMD_VECTORS_INL_H_
#undef INGOT_CPU_SIMD_VECTORS_INL_H_
#else
#define INGOT_CPU_SIMD_VECTORS_INL_H_
#endif

#include <hwy/highway.h>

#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Integers = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;

inline constexpr Floats kFloats;
inline constexpr Integers kIntegers;
inline constexpr int kLanes = hn::MaxLanes(kFloats);
inline constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 32 : 16;
inline constexpr float kInfinity = __builtin_inff();

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vector zeros() { return hn::Zero(kFloats); }
HWY_INLINE hn::Vec<Integers> as_integers(Vector v) { return hn::BitCast(kIntegers, v); }
HWY_INLINE Vector as_floats(hn::Vec<Integers> v) { return hn::BitCast(kFloats, v); }
HWY_INLINE float sum_of(Vector v) { return hn::GetLane(hn::SumOfLanes(kFloats, v)); }

// Both keep a NaN in x, as x86's instructions do for their second operand.
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
HWY_INLINE Vector at_least(Vector x, Vector bound) { return hn::Max(bound, x); }
HWY_INLINE Vector at_most(Vector x, Vector bound) { return hn::Min(bound, x); }
#else
HWY_INLINE Vector at_least(Vector x, Vector bound) { return hn::IfThenElse(x < bound, bound, x); }
HWY_INLINE Vector at_most(Vector x, Vector bound) { return hn::IfThenElse(x > bound, bound, x); }
#endif

/// NaN if either is.
HWY_INLINE Vector maximum(Vector a, Vector b) { return hn::IfThenElse(b == b, at_least(a, b), b); }
HWY_INLINE Vector minimum(Vector a, Vector b) { return hn::IfThenElse(b == b, at_most(a, b), b); }

/// Adding it rounds a number below 2^22, and leaves that in the lowest bits.
inline constexpr float kWhole = 0x1.8p23F;
HWY_INLINE Vector round_small(Vector x) { return x + splat(kWhole) - splat(kWhole); }

/// Negates the integers if asked.
HWY_INLINE hn::Vec<Integers> signed_by(bool negates, Vector v) {
  const auto sign = hn::Set(kIntegers, negates ? -1 : 0);
  return hn::Xor(as_integers(v), sign) - sign;
}

/// Every lane.
struct Whole {
  HWY_INLINE Vector load(const float* from) const { return hn::LoadU(kFloats, from); }
  HWY_INLINE void store(Vector v, float* to) const { hn::StoreU(v, kFloats, to); }
  HWY_INLINE Vector or_else(Vector v, Vector /*others*/) const { return v; }
};

/// The first lanes, or all. The others load as zero, and their memory is never touched.
class Part {
 public:
  HWY_INLINE explicit Part(std::int64_t count)
      : mask_(hn::FirstN(kFloats, HWY_MIN(count, kLanes))), count_(count) {}

  HWY_INLINE Vector load(const float* from) const {
    if (kFreeMasks) return hn::MaskedLoad(mask_, kFloats, from);
    if (HWY_LIKELY(kLanes == 1 || count_ >= kLanes)) return hn::LoadU(kFloats, from);
    if (kHasMasks) return hn::MaskedLoad(mask_, kFloats, from);
    float lanes[kLanes] = {};
    INGOT_UNROLL for (int lane = 0; lane < kLanes - 1; ++lane) {
      if (lane < count_) lanes[lane] = from[lane];
    }
    return hn::LoadU(kFloats, lanes);
  }

  HWY_INLINE void store(Vector v, float* to) const {
    if (kFreeMasks) return hn::BlendedStore(v, mask_, kFloats, to);
    if (HWY_LIKELY(kLanes == 1 || count_ >= kLanes)) return hn::StoreU(v, kFloats, to);
    if (kHasMasks) return hn::BlendedStore(v, mask_, kFloats, to);
    float lanes[kLanes];
    hn::StoreU(v, kFloats, lanes);
    INGOT_UNROLL for (int lane = 0; lane < kLanes - 1; ++lane) {
      if (lane < count_) to[lane] = lanes[lane];
    }
  }

  HWY_INLINE Vector or_else(Vector v, Vector others) const {
    return hn::IfThenElse(mask_, v, others);
  }

 private:
  static constexpr bool kFreeMasks = HWY_TARGET == HWY_AVX3;
  static constexpr bool kHasMasks = HWY_TARGET == HWY_AVX2;
  hn::Mask<Floats> mask_;
  std::int64_t count_;
};

/// Calls `visit(position, lanes)` for each vector of `count` floats; `lanes` is Whole or Part.
template <class Visit>
HWY_INLINE void for_vectors(std::int64_t count, const Visit& visit) {
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) visit(i, Whole());
  if (kLanes > 1 && i < count) visit(i, Part(count - i));
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
