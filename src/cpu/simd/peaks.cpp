#include "cpu/simd/peaks.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/peaks.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

std::int64_t multiply_add(std::int64_t trips) {
  constexpr int kChains = kRegisters - 4;
  // The compiler may neither know the first values nor drop the last.
  volatile float unknown = 0.5F;
  const Vector half = splat(unknown);
  Vector sums[kChains];
  INGOT_UNROLL for (Vector& sum : sums) sum = splat(unknown);
  for (std::int64_t trip = 0; trip < trips; ++trip) {
    INGOT_UNROLL for (Vector& sum : sums) sum = hn::MulAdd(sum, half, half);
  }
  INGOT_UNROLL for (const Vector& sum : sums) unknown = sum_of(sum);
  return trips * kChains * kLanes * 2;
}

/// The processor's prefetcher keeps more lines on their way for several places than for one.
void read(float* data, std::int64_t count) {
  constexpr int kPlaces = 4;
  const std::int64_t part = count / kPlaces;
  Vector sums[kPlaces];
  INGOT_UNROLL for (Vector& sum : sums) sum = zeros();
  for (std::int64_t i = 0; i < part; i += 16) {
    INGOT_UNROLL for (int place = 0; place < kPlaces; ++place) {
      sums[place] += Whole().load(data + place * part + i);
    }
  }
  Whole().store(sums[0] + sums[1] + sums[2] + sums[3], data);
}

constexpr PeakKernels kKernels{multiply_add, read};

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

const PeakKernels& peak_kernels(Target target) { return INGOT_KERNELS_FOR(target, kKernels); }

}  // namespace ingot::cpu
#endif
