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

template <int kColumns>
struct Narrow : Reals {
  static constexpr int kWidestPanel = 1;
  static constexpr int kWordsPerAdvance = kLanes;
  static constexpr bool kTransposesB = true;
  static constexpr int most_rows(int /*vectors*/) { return kColumns == 4 ? 3 : 4; }

  template <int kRows>
  static HWY_INLINE void add_run(Sums<kRows, 1>& sums, const PanelProduct& p,
                                 const float* const (&rows)[kRows], std::int64_t k,
                                 const std::int8_t*& b, Lookahead& ahead) {
    Sums<kRows, kColumns> parts(kColumns * kLanes);
    parts.clear();
    for (const std::int64_t end = k + p.depth; k < end; k += kLanes, b += kLanes * sizeof(Vector)) {
      ahead.advance();
      parts.each([&](Vector& part, int r, int c) INGOT_LAMBDA {
        part = add_product(part, Whole().load(rows[r] + k), load_b(b + c * sizeof(Vector)));
      });
    }
    sums.each([&](Vector& sum, int r, int) INGOT_LAMBDA {
      Vector totals = zeros();
      INGOT_UNROLL for (int c = kColumns - 1; c >= 0; --c) {
        totals = Part(c + 1).or_else(hn::SumOfLanes(kFloats, parts.at(r, c)), totals);
      }
      sum += totals;
    });
  }
};

template <int kColumns = HWY_MIN(kMostNarrowColumns, kLanes / 2)>
void multiply_narrow(const PanelProduct& product) {
  if constexpr (kColumns > 0) {
    if (product.columns < kColumns) return multiply_narrow<kColumns - 1>(product);
    multiply<Narrow<kColumns>>(product);
  }
}

constexpr GemmKernel kKernel = kernel_of<Reals>();
constexpr GemmKernel kNarrowKernel{kLanes, 1, multiply_narrow<>};

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

const GemmKernel& gemm_kernel(Target target) { return INGOT_KERNELS_FOR(target, kKernel); }
const GemmKernel& narrow_gemm_kernel(Target target) {
  return INGOT_KERNELS_FOR(target, kNarrowKernel);
}

}  // namespace ingot::cpu
#endif
