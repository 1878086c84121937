#include <bit>

#include "cpu/simd/gemm.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/integer_gemm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

/// Nothing here is fused, so that every target rounds alike.
struct Exact : WholeWords {
  static HWY_INLINE Vector add(Vector a, Vector b) {
    return as_floats(as_integers(a) + as_integers(b));
  }

  template <class Tile>
  static HWY_INLINE void begin(Tile& sums, const PanelProduct& p, std::int64_t /*row*/) {
    p.first_sums != nullptr ? sums.load(p.first_sums, 0) : sums.clear();
  }

  template <class Tile>
  static HWY_INLINE void end(Tile& sums, const PanelProduct& p) {
    const Finish& finish = p.finish;
    if (finish.offsets != nullptr) {
      sums.combine(finish.offsets, 0, [&](Vector a, Vector b) INGOT_LAMBDA {
        return as_floats(as_integers(a) + signed_by(finish.subtracts_offsets, b));
      });
    }
    if (!finish.to_float) return;
    sums.each([](Vector& sum, int, int)
                  INGOT_LAMBDA { sum = hn::ConvertTo(kFloats, as_integers(sum)); });
    if (finish.gain != nullptr) {
      sums.combine(finish.gain, 0, [](Vector a, Vector b) INGOT_LAMBDA { return a * b; });
    } else {
      sums.each([&](Vector& sum, int, int) INGOT_LAMBDA { sum *= splat(finish.scale); });
    }
    if (finish.bias != nullptr) sums.add(finish.bias, 0);
  }

  template <class Tile>
  static HWY_INLINE void after_clamp(Tile& sums, float step) {
    if (step == 0) return;
    sums.each([&](Vector& sum, int, int) INGOT_LAMBDA { sum = round_small(sum) * splat(step); });
  }
};

/// Four bytes, one after another: for unsigned B, and for processors with nothing better.
template <bool kSigned>
struct PlainQuads : Exact {
  static constexpr int most_rows(int /*vectors*/) { return 1; }

  template <int kByte, bool kExtendsSign>
  static HWY_INLINE hn::Vec<Integers> byte_of(Vector word) {
    const auto value = hn::ShiftRight<24>(hn::ShiftLeft<24 - 8 * kByte>(as_integers(word)));
    return kExtendsSign ? value : hn::And(value, hn::Set(kIntegers, 0xff));
  }
  template <int kByte = 3>
  static HWY_INLINE Vector add_product(Vector sum, Vector a, Vector b) {
    if constexpr (kByte > 0) sum = add_product<kByte - 1>(sum, a, b);
    return as_floats(as_integers(sum) + byte_of<kByte, false>(a) * byte_of<kByte, kSigned>(b));
  }
};

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_NEON
/// The byte multiply of x86 saturates, so this one widens B as it loads it.
struct Pairs : Exact {
  using Halves = hn::Repartition<std::int16_t, Floats>;
  static constexpr int kWidestPanel = kRegisters == 32 ? 4 : 2;
  static constexpr int kColumnBytes = 2;

  static HWY_INLINE Vector load_b(const std::int8_t* from) {
    const auto bytes = hn::LoadU(hn::Rebind<std::int8_t, Halves>(), from);
    return hn::BitCast(kFloats, hn::PromoteTo(Halves(), bytes));
  }
  static HWY_INLINE Vector add_product(Vector sum, Vector a, Vector b) {
#if HWY_TARGET == HWY_NEON
    // Products of bytes fit in 16 bits.
    const auto products = hn::BitCast(Halves(), a) * hn::BitCast(Halves(), b);
    return as_floats(hn::Vec<Integers>(vpadalq_s16(as_integers(sum).raw, products.raw)));
#else
    // With intrinsics, the compiler moves sums between registers and spills some.
    Vector products;
    asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
        : "v"(a.raw), "v"(b.raw));
    return sum;
#endif
  }
};
#endif

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
struct Quads : Exact {
  /// The intrinsics would each need a whole target of their own.
  static HWY_INLINE Vector add_product(Vector sum, Vector a, Vector b) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#endif
    return sum;
  }
};
#else
using Quads = PlainQuads<true>;
#if HWY_TARGET != HWY_NEON
using Pairs = Quads;
#endif
#endif

#if HWY_TARGET == HWY_AVX2
struct WidePairs : Pairs {
  static constexpr int kColumnBytes = WholeWords::kColumnBytes;
  static HWY_INLINE Vector load_b(const std::int8_t* from) { return WholeWords::load_b(from); }
};

#include "cpu/simd/survey-inl.h"

constexpr SurveyKernels kSurveyKernels{surveyed::mark, surveyed::split};
constexpr IntegerGemmKernels kKernels{
    .surveyed_quads = {kLanes, WidePairs::kWidestPanel, surveyed::multiply},
    .quads = kernel_of<Quads>(),
    .unsigned_quads = kernel_of<PlainQuads<false>>(),
    .wide_pairs = kernel_of<WidePairs>()};
#else
[[maybe_unused]] constexpr SurveyKernels kSurveyKernels{};
constexpr IntegerGemmKernels kKernels{.pairs = kernel_of<Pairs>(),
                                      .quads = kernel_of<Quads>(),
                                      .unsigned_quads = kernel_of<PlainQuads<false>>()};
#endif

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

const IntegerGemmKernels& integer_gemm_kernels(Target target) {
  return INGOT_KERNELS_FOR(target, kKernels);
}

const SurveyKernels& survey_kernels() { return INGOT_AVX2_KERNELS(kSurveyKernels); }

}  // namespace ingot::cpu
#endif
