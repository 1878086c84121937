#include "cpu/simd/two_rows.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/two_rows.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kFloatsAhead = 384;

struct Reals : WholeWords {
  static HWY_INLINE Vector add_product(Vector sum, Vector a, Vector b) {
    return hn::MulAdd(a, b, sum);
  }
};

/// Even and odd terms have sums of their own.
template <int kVectors = WholeWords::kWidestPanel>
void multiply_two_rows(const TwoRowProduct& product) {
  constexpr int kColumns = kVectors * kLanes;
  if constexpr (kVectors > 1) {
    if (product.columns < kColumns) return multiply_two_rows<kVectors - 1>(product);
  }
  const TwoRowProduct p = product;
  const float* const rows[2] = {p.a, p.a + p.a_stride};
  Sums<2, kVectors> even(kColumns);
  Sums<2, kVectors> odd(kColumns);
  even.load(p.c, p.c_stride);
  odd.clear();
  const auto row_of_b = [&](std::int64_t k) INGOT_LAMBDA {
    return reinterpret_cast<const std::int8_t*>(p.b + k * kColumns);
  };
  std::int64_t k = 0;
  const auto add_until = [&](std::int64_t end, const float* ahead) INGOT_LAMBDA {
    for (; k + 2 <= end; k += 2, ahead += 2 * kColumns) {
      INGOT_UNROLL for (int i = 0; i < 2 * kColumns; i += kLineFloats)
          __builtin_prefetch(ahead + i);
      even.template add_products<Reals>(rows, k, row_of_b(k));
      odd.template add_products<Reals>(rows, k + 1, row_of_b(k + 1));
    }
  };
  add_until(p.depth - kFloatsAhead / kColumns, p.b + HWY_MIN(kFloatsAhead, p.depth * kColumns));
  add_until(p.depth, p.next_b);
  if (k < p.depth) even.template add_products<Reals>(rows, k, row_of_b(k));
  even.each([&](Vector& sum, int r, int v) INGOT_LAMBDA { sum += odd.at(r, v); });
  even.store(p.c, p.c_stride);
}

constexpr TwoRowKernel kKernel = multiply_two_rows<>;

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

TwoRowKernel two_row_kernel(Target target) { return INGOT_KERNELS_FOR(target, kKernel); }

}  // namespace ingot::cpu
#endif
