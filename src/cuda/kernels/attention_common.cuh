// What both attention kernels share: which rows a block takes, and the running softmax.
#pragma once

/// kQueries successive queries of one head.
struct Head {
  int batch, head, first_query, key_count;
  const X *q, *k, *v;
  const Bias* bias;

  INLINE explicit Head(const Args& a) {
    const u32 blocks = divide_up(a.queries, kQueries);
    first_query = blockIdx.x % blocks * kQueries;
    head = blockIdx.x / blocks % u32(a.heads);
    batch = blockIdx.x / blocks / u32(a.heads);
    key_count = kCausal ? max(0, min(a.keys, first_query + kQueries + a.causal_offset)) : a.keys;
    const int group = head / a.heads_per_group;
    q = a.q + batch * a.q_batch + head * a.q_head;
    k = a.k + batch * a.k_batch + group * a.k_head;
    v = a.v + batch * a.v_batch + group * a.v_head;
    bias = a.bias + batch * a.bias_batch + head * a.bias_head;
  }

  INLINE float bias_at(const Args& a, int query, int key) const {
    if constexpr (!kHasBias) return 0;
    return to<float>(
        bias[min(query, a.queries - 1) * a.bias_row + min(key, a.keys - 1) * a.bias_column]);
  }

  INLINE Y* output(const Args& a, int query) const {
    return a.y + ((batch * a.queries + query) * a.heads + head) * kValueDepth;
  }
};

INLINE bool is_visible(const Args& a, int query, int key) {
  return key < a.keys && (!kCausal || key <= query + a.causal_offset);
}

/// What to subtract from scores whose largest is `top`, which is minus infinity in a masked row.
INLINE float shift_for(float top) { return top == -infinity() ? 0.0f : top; }

INLINE float normalizer(const Args& a, float total) {
  return (kZeroMaskedRows || a.keys == 0) && total == 0 ? 0.0f : 1.0f / total;
}
