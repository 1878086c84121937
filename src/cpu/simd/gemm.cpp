#include "cpu/simd/gemm.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/gemm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

struct Reals : WholeWords {
  static HWY_INLINE Vector add(Vector a, Vector b) { return a + b; }
  static HWY_INLINE Vector add_product(Vector sum, Vector a, Vector b) {
    return hn::MulAdd(a, b, sum);
  }

  template <class Tile>
  static HWY_INLINE void begin(Tile& sums, const PanelProduct& p, std::int64_t row) {
    if (p.accumulate) {
      sums.load(p.c + row * p.c_stride, p.c_stride);
    } else if (p.finish.bias != nullptr) {
      sums.load(p.finish.bias, 0);
    } else {
      sums.clear();
    }
  }

  template <class Tile>
  static HWY_INLINE void end(Tile& /*sums*/, const PanelProduct& /*product*/) {}
};

constexpr GemmKernel kKernel = kernel_of<Reals>();

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

const GemmKernel& gemm_kernel(Target target) { return INGOT_KERNELS_FOR(target, kKernel); }

}  // namespace ingot::cpu
#endif
