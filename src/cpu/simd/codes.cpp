#include "cpu/simd/codes.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/codes.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kRunWords = CodeKernels::kRunWords;
constexpr int kPrefetchFloats = 512;

/// Code `i` of each word, times 2 to the power of its place in its half of the word: masking it
/// where it stands saves a shift.
template <int kBits>
HWY_INLINE Vector raised_code(Vector words, int i) {
  const hn::RebindToUnsigned<Floats> plain;
  const auto bits = hn::BitCast(plain, words);
  const auto half = i * kBits < 16 ? bits : hn::ShiftRight<16>(bits);
  const auto mask = hn::Set(plain, ((1U << kBits) - 1) << (i * kBits % 16));
  return hn::ConvertTo(kFloats, hn::BitCast(kIntegers, hn::And(half, mask)));
}

template <int kBits>
constexpr float lowering(int i) {
  return 1.0F / static_cast<float>(1 << (i * kBits % 16));
}

template <int kBits>
void decode(const CodedPanel& coded, float* out) {
  constexpr int kCodes = 32 / kBits;
  const CodedPanel panel = coded;
  const std::int64_t stride = panel.stride;
  for (std::int64_t block = 0; block < panel.blocks; ++block) {
    for (std::int64_t c = 0; c < stride; c += kLanes) {
      const Vector scale = Whole().load(panel.scales + block * stride + c);
      const Vector zero = Whole().load(panel.zeros + block * stride + c) + splat(panel.shift);
      for (auto w = block * panel.block_words; w < (block + 1) * panel.block_words; ++w) {
        __builtin_prefetch(panel.codes + w * stride + c + kPrefetchFloats);
        const Vector words = Whole().load(panel.codes + w * stride + c);
        INGOT_UNROLL for (int i = 0; i < kCodes; ++i) {
          const Vector steps =
              hn::MulSub(raised_code<kBits>(words, i), splat(lowering<kBits>(i)), zero);
          Whole().store(steps * scale, out + (w * kCodes + i) * stride + c);
        }
      }
    }
  }
}

template <int kBits>
void prepare_row(float* row, std::int64_t runs, float* sums) {
  constexpr int kRun = kRunWords * 32 / kBits;
  float factors[kRun];
  for (int i = 0; i < kRun; ++i) factors[i] = lowering<kBits>(i);
  for (std::int64_t run = 0; run < runs; ++run, row += kRun) {
    Vector sum = zeros();
    for (int i = 0; i < kRun; i += kLanes) {
      const Vector x = Whole().load(row + i);
      sum += x;
      Whole().store(x * Whole().load(factors + i), row + i);
    }
    sums[run] = sum_of(sum);
  }
}

/// One vector of columns over one run, before the zero and the scale.
template <int kBits>
HWY_INLINE Vector multiply_run(const float* codes, std::int64_t stride, const float* row) {
  constexpr int kCodes = 32 / kBits;
  Vector sums[kRunWords];
  Vector words[kRunWords];
  INGOT_UNROLL for (int w = 0; w < kRunWords; ++w) words[w] = Whole().load(codes + w * stride);
  INGOT_UNROLL for (int i = 0; i < kCodes; ++i) {
    INGOT_UNROLL for (int w = 0; w < kRunWords; ++w) {
      const Vector code = raised_code<kBits>(words[w], i);
      const Vector a = splat(row[w * kCodes + i]);
      sums[w] = i == 0 ? code * a : hn::MulAdd(code, a, sums[w]);
    }
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

template <int kBits>
void multiply_row(const CodedPanel& coded, const float* row, const float* sums, float* out) {
  const CodedPanel panel = coded;
  const std::int64_t stride = panel.stride;
  const float* codes = panel.codes;
  for (std::int64_t c = 0; c < stride; c += kLanes) Whole().store(zeros(), out + c);
  for (std::int64_t block = 0; block < panel.blocks; ++block) {
    const float* scales = panel.scales + block * stride;
    const float* zeros = panel.zeros + block * stride;
    for (std::int64_t word = 0; word < panel.block_words; word += kRunWords) {
      for (std::int64_t c = 0; c < stride; c += kLanes) {
        for (int line = 0; line < kRunWords * kLanes; line += 16)
          __builtin_prefetch(codes + kRunWords * c + line + kPrefetchFloats);
        __builtin_prefetch(scales + c + kPrefetchFloats / kRunWords);
        __builtin_prefetch(zeros + c + kPrefetchFloats / kRunWords);
        const Vector zero = Whole().load(zeros + c) + splat(panel.shift);
        const Vector steps =
            hn::NegMulAdd(zero, splat(*sums), multiply_run<kBits>(codes + c, stride, row));
        Whole().store(hn::MulAdd(steps, Whole().load(scales + c), Whole().load(out + c)), out + c);
      }
      codes += kRunWords * stride;
      row += kRunWords * 32 / kBits;
      ++sums;
    }
  }
}

constexpr CodeKernels kNibbles{decode<4>, prepare_row<4>, multiply_row<4>};
constexpr CodeKernels kBytes{decode<8>, prepare_row<8>, multiply_row<8>};

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

const CodeKernels& code_kernels(Target target, int bits) {
  return bits == 4 ? INGOT_KERNELS_FOR(target, kNibbles) : INGOT_KERNELS_FOR(target, kBytes);
}

}  // namespace ingot::cpu
#endif
