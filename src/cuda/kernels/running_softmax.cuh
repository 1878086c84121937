// The softmax of a warp's 16 queries, over kKeys keys at a time, in the layout of the tensor cores'
// results: each thread has two rows, 8 apart, and two of every 8 columns.
#pragma once

#include "attention_common.cuh"

// A bias can be near the lowest float, so it must not be multiplied before the shift.
constexpr bool kScaleFirst = kHasBias || !kScaleIsPositive;

INLINE float exponent_factor() { return kScaleFirst ? kLog2E : kLog2E * scale(); }

INLINE float weight_of(float score, float shift) {
  return fast_exp2(kScaleFirst ? (score - shift) * exponent_factor()
                               : fmaf(score, exponent_factor(), -shift * exponent_factor()));
}

using Scores = float[kKeys / 8][4];

/// Where a warp's scores lie.
struct Patch {
  int first_query, first_key;

  INLINE int query(int i) const { return first_query + threadIdx.x % 32 / 4 + i % 4 / 2 * 8; }
  INLINE int key(int i) const { return first_key + threadIdx.x % 4 * 2 + i / 4 * 8 + i % 2; }

  INLINE void load_bias(const Args& a, const Head& head, Scores& bias) const {
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) bias[i / 4][i % 4] = head.bias_at(a, query(i), key(i));
  }

  INLINE void bias_and_mask(const Args& a, const Scores& bias, Scores& scores) const {
#pragma unroll
    for (int i = 0; kScaleFirst && i < kKeys / 2; ++i) {
      scores[i / 4][i % 4] = fmaf(scores[i / 4][i % 4], scale(), bias[i / 4][i % 4]);
    }
    if (is_visible(a, first_query, first_key + kKeys - 1)) return;
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) {
      if (!is_visible(a, query(i), key(i))) scores[i / 4][i % 4] = -infinity();
    }
  }
};

/// 16 keys' weights, as the left operand of a product.
INLINE void pack_weights(const Scores& weights, int step, u32 (&left)[4]) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float* pair = weights[2 * step + i / 2] + i % 2 * 2;
    left[i] = pack_pair<X>(pair[0], pair[1]);
  }
}

template <int kColumns>
struct Running {
  float top[2] = {-infinity(), -infinity()}, total[2] = {}, sums[kColumns / 8][4] = {};

  /// Turns scores into weights, rescaling what came before.
  INLINE void absorb(Scores& scores) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      float best = top[r];
#pragma unroll
      for (auto& s : scores) best = fmaxf(best, fmaxf(s[2 * r], s[2 * r + 1]));
      best = fmaxf(best, __shfl_xor_sync(kWholeWarp, best, 1));
      best = fmaxf(best, __shfl_xor_sync(kWholeWarp, best, 2));
      const float shift = shift_for(best), decay = weight_of(top[r], shift);
      top[r] = best;
      total[r] *= decay;
#pragma unroll
      for (auto& s : sums) s[2 * r] *= decay, s[2 * r + 1] *= decay;
#pragma unroll
      for (auto& s : scores) {
        s[2 * r] = weight_of(s[2 * r], shift), s[2 * r + 1] = weight_of(s[2 * r + 1], shift);
        total[r] += s[2 * r] + s[2 * r + 1];
      }
    }
  }

  INLINE float row_total(int r) const {
    const float half = total[r] + __shfl_xor_sync(kWholeWarp, total[r], 1);
    return half + __shfl_xor_sync(kWholeWarp, half, 2);
  }
};
