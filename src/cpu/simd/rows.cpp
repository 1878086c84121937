#include "cpu/simd/rows.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/rows.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

/// Long sums are made of runs of this many terms, which keeps their rounding error small.
constexpr std::int64_t kRun = 128;

template <Fold kFold>
constexpr float kIdentity = kFold == Fold::kSum       ? 0.0F
                            : kFold == Fold::kProduct ? 1.0F
                            : kFold == Fold::kMin     ? kInfinity
                                                      : -kInfinity;

template <Fold kFold>
HWY_INLINE Vector combine(Vector a, Vector b) {
  if constexpr (kFold == Fold::kSum) return a + b;
  if constexpr (kFold == Fold::kProduct) return a * b;
  if constexpr (kFold == Fold::kMin) return minimum(a, b);
  if constexpr (kFold == Fold::kMax) return maximum(a, b);
}

template <Fold kFold>
HWY_INLINE float combine_lanes(Vector v) {
  if constexpr (kFold == Fold::kSum) return sum_of(v);
  float lanes[kLanes];
  Whole().store(v, lanes);
  for (int lane = 1; lane < kLanes; ++lane) v = combine<kFold>(v, splat(lanes[lane]));
  return hn::GetLane(v);
}

/// Folds `term(position, lanes)` over `count` floats.
template <Fold kFold, class Term>
HWY_INLINE float fold_terms(std::int64_t count, const Term& term) {
  const Vector identity = splat(kIdentity<kFold>);
  Vector total = identity;
  std::int64_t i = 0;
  while (i + 2 * kLanes <= count) {
    Vector even = identity;
    Vector odd = identity;
    const std::int64_t end = HWY_MIN(count, i + 2 * kLanes * kRun);
    for (; i + 2 * kLanes <= end; i += 2 * kLanes) {
      even = combine<kFold>(even, term(i, Whole()));
      odd = combine<kFold>(odd, term(i + kLanes, Whole()));
    }
    total = combine<kFold>(total, combine<kFold>(even, odd));
  }
  for (; i < count; i += kLanes) {
    const Part lanes(count - i);
    total = combine<kFold>(total, lanes.or_else(term(i, lanes), identity));
  }
  return combine_lanes<kFold>(total);
}

/// Writes the scaled and biased scores, and returns the largest.
HWY_INLINE float write_scores(const float* in, const float* bias, float scale, std::int64_t count,
                              float* out) {
  const Vector lowest = splat(-kInfinity);
  Vector largest = lowest;
  for_vectors(count, [&](std::int64_t i, auto lanes) INGOT_LAMBDA {
    Vector score = lanes.load(in + i) * splat(scale);
    if (bias != nullptr) score += lanes.load(bias + i);
    lanes.store(score, out + i);
    largest = at_least(largest, lanes.or_else(score, lowest));
  });
  return hn::GetLane(hn::MaxOfLanes(kFloats, largest));
}

/// Each pass covers a few rows, so that one row's reduction overlaps the next row's work.
void softmax(const RowBlock& block, const SoftmaxOptions& options) {
  constexpr std::int64_t kMostRows = 8;
  const std::int64_t count = block.columns;
  const std::int64_t group = count <= 1024 ? kMostRows : 1;
  const bool is_log = options.log;
  for (std::int64_t first = 0; first < block.rows; first += group) {
    const std::int64_t rows = HWY_MIN(group, block.rows - first);
    float largest[kMostRows];
    float sums[kMostRows];
    for (std::int64_t r = 0; r < rows; ++r) {
      const std::int64_t row = first + r;
      const float* bias = options.bias ? options.bias + row * options.bias_stride : nullptr;
      largest[r] = write_scores(block.in + row * block.in_stride, bias, options.scale, count,
                                block.out + row * block.out_stride);
      if (options.zero_masked_rows && largest[r] == -kInfinity) largest[r] = 0;
    }
    for (std::int64_t r = 0; r < rows; ++r) {
      float* out = block.out + (first + r) * block.out_stride;
      const Vector shift = splat(largest[r]);
      sums[r] = fold_terms<Fold::kSum>(count, [&](std::int64_t i, auto lanes) INGOT_LAMBDA {
        const Vector shifted = lanes.load(out + i) - shift;
        const Vector weight = exp2(at_least(shifted * splat(kLog2E), splat(-127.0F)));
        lanes.store(is_log ? shifted : weight, out + i);
        return weight;
      });
    }
    for (std::int64_t r = 0; r < rows; ++r) {
      float* out = block.out + (first + r) * block.out_stride;
      const Vector factor = splat(is_log || sums[r] == 0 ? 1.0F : 1.0F / sums[r]);
      if (options.factors != nullptr) {
        options.factors[first + r] = hn::GetLane(factor);
        continue;
      }
      const Vector shift = is_log ? log(splat(sums[r])) : zeros();
      for_vectors(count, [&](std::int64_t i, auto lanes) INGOT_LAMBDA {
        lanes.store(hn::MulSub(lanes.load(out + i), factor, shift), out + i);
      });
    }
  }
}

void normalize(const RowBlock& block, float epsilon, bool center, const Finish& start) {
  const Finish finish = start;
  const std::int64_t count = block.columns;
  const auto length = static_cast<float>(count);
  for (std::int64_t r = 0; r < block.rows; ++r) {
    const float* in = block.in + r * block.in_stride;
    float* out = block.out + r * block.out_stride;
    const auto element = [&](std::int64_t i, auto lanes)
                             INGOT_LAMBDA { return lanes.load(in + i); };
    const Vector mean = splat(center ? fold_terms<Fold::kSum>(count, element) / length : 0.0F);
    const float squares =
        fold_terms<Fold::kSum>(count, [&](std::int64_t i, auto lanes) INGOT_LAMBDA {
          const Vector deviation = lanes.load(in + i) - mean;
          return deviation * deviation;
        });
    const Vector factor = splat(1.0F / __builtin_sqrtf(squares / length + epsilon));
    for_vectors(count, [&](std::int64_t i, auto lanes) INGOT_LAMBDA {
      Vector y = (lanes.load(in + i) - mean) * factor;
      if (finish.gain != nullptr) y *= lanes.load(finish.gain + i);
      if (finish.bias != nullptr) y += lanes.load(finish.bias + i);
      if (finish.residual != nullptr)
        y += lanes.load(finish.residual + r * finish.residual_stride + i);
      lanes.store(at_most(at_least(y, splat(finish.least)), splat(finish.most)), out + i);
    });
  }
}

template <Fold kFold>
void fold_each_row(const RowBlock& block, float divisor) {
  for (std::int64_t r = 0; r < block.rows; ++r) {
    const float* in = block.in + r * block.in_stride;
    const auto element = [&](std::int64_t i, auto lanes)
                             INGOT_LAMBDA { return lanes.load(in + i); };
    block.out[r * block.out_stride] = fold_terms<kFold>(block.columns, element) / divisor;
  }
}

template <Fold kFold>
void fold_each_column(const RowBlock& block, float divisor) {
  const Vector identity = splat(kIdentity<kFold>);
  std::int64_t first = 0;
  do {
    const std::int64_t end = HWY_MIN(first + kRun, block.rows);
    for (std::int64_t c = 0; c < block.columns; c += kLanes) {
      const Part lanes(block.columns - c);
      Vector run = identity;
      for (std::int64_t r = first; r < end; ++r) {
        run = combine<kFold>(run, lanes.load(block.in + r * block.in_stride + c));
      }
      if (first > 0) run = combine<kFold>(lanes.load(block.out + c), run);
      lanes.store(end == block.rows ? run / splat(divisor) : run, block.out + c);
    }
    first = end;
  } while (first < block.rows);
}

void fold_rows(const RowBlock& block, Fold fold, float divisor) {
  if (fold == Fold::kSum) fold_each_row<Fold::kSum>(block, divisor);
  if (fold == Fold::kProduct) fold_each_row<Fold::kProduct>(block, divisor);
  if (fold == Fold::kMin) fold_each_row<Fold::kMin>(block, divisor);
  if (fold == Fold::kMax) fold_each_row<Fold::kMax>(block, divisor);
}

void fold_columns(const RowBlock& block, Fold fold, float divisor) {
  if (fold == Fold::kSum) fold_each_column<Fold::kSum>(block, divisor);
  if (fold == Fold::kProduct) fold_each_column<Fold::kProduct>(block, divisor);
  if (fold == Fold::kMin) fold_each_column<Fold::kMin>(block, divisor);
  if (fold == Fold::kMax) fold_each_column<Fold::kMax>(block, divisor);
}

void dot_rows(const RowBlock& block, const float* vector) {
  for (std::int64_t r = 0; r < block.rows; ++r) {
    const float* in = block.in + r * block.in_stride;
    block.out[r * block.out_stride] =
        fold_terms<Fold::kSum>(block.columns, [&](std::int64_t i, auto lanes) INGOT_LAMBDA {
          return lanes.load(in + i) * lanes.load(vector + i);
        });
  }
}

template <int kVectors, class Lanes>
HWY_INLINE void mix_columns(const RowBlock& block, const float* weights, std::int64_t c,
                            Lanes lanes) {
  Vector sums[kVectors];
  INGOT_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = zeros();
  for (std::int64_t r = 0; r < block.rows; ++r) {
    const float* in = block.in + r * block.in_stride + c;
    INGOT_UNROLL for (int v = 0; v < kVectors; ++v) {
      sums[v] = hn::MulAdd(splat(weights[r]), lanes.load(in + v * kLanes), sums[v]);
    }
  }
  INGOT_UNROLL for (int v = 0; v < kVectors; ++v) lanes.store(sums[v], block.out + c + v * kLanes);
}

void mix_rows(const RowBlock& block, const float* weights) {
  std::int64_t c = 0;
  for (; c + 4 * kLanes <= block.columns; c += 4 * kLanes)
    mix_columns<4>(block, weights, c, Whole());
  for (; c < block.columns; c += kLanes) mix_columns<1>(block, weights, c, Part(block.columns - c));
}

void scale_rows(const RowBlock& block, const float* factors) {
  for (std::int64_t r = 0; r < block.rows; ++r) {
    const float* in = block.in + r * block.in_stride;
    float* out = block.out + r * block.out_stride;
    const Vector factor = splat(factors[r]);
    for_vectors(block.columns, [&](std::int64_t c, auto lanes) INGOT_LAMBDA {
      lanes.store(lanes.load(in + c) * factor, out + c);
    });
  }
}

constexpr RowKernels kKernels{softmax,      scale_rows, normalize, fold_rows,
                              fold_columns, dot_rows,   mix_rows};

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

const RowKernels& row_kernels(Target target) { return INGOT_KERNELS_FOR(target, kKernels); }

}  // namespace ingot::cpu
#endif
