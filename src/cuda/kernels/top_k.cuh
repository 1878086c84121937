// The best k of each row, by a block per row. Bisection finds the k-th best; those at least as good
// are collected; and each of them finds its place by counting the better ones.

/// Higher is better. The index breaks ties, so no two are equal.
struct Rank {
  u64 key;
  u32 order;

  INLINE bool operator>=(Rank other) const {
    return key > other.key || (key == other.key && order >= other.order);
  }
};

constexpr int kKeyBits = 8 * sizeof(Sum);
constexpr u64 kTopBit = 1ULL << (kKeyBits - 1), kAllBits = kTopBit | (kTopBit - 1);

/// Ordered as the values are, with NaN highest.
template <class T>
INLINE u64 key_of(T x) {
  if constexpr (kReal<T>) {
    if (x != x) return kAllBits;
    if (x == 0) return kTopBit;
    const u64 bits = kSame<T, float> ? __float_as_uint(x) : __double_as_longlong(x);
    return x < 0 ? ~bits & kAllBits : bits | kTopBit;
  } else {
    return (u64(x) ^ (kSigned<T> ? kTopBit : 0)) & kAllBits;
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) top_k(const __grid_constant__ Args a) {
  __shared__ int count;
  release_next_kernel();
  await_previous_kernel();
  const auto* x = a.x + blockIdx.x * a.columns;
  int* chosen = a.chosen + blockIdx.x * a.k;
  const auto rank_of = [&](int i) {
    return Rank{key_of(to<Sum>(x[i])) ^ (kLargest ? 0 : kAllBits), u32(a.columns - 1 - i)};
  };
  const auto restart_count = [&] {
    __syncthreads();
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
  };

  Rank least = {0, 0};
  int passing = a.columns;
  for (int bit = kKeyBits + 30; bit >= 0 && passing > a.k; --bit) {
    Rank trial = least;
    bit > 30 ? trial.key |= 1ULL << (bit - 31) : trial.order |= 1U << bit;
    if (trial.order >= a.columns) continue;
    restart_count();
    int mine = 0;
    for (int i = threadIdx.x; i < a.columns; i += kThreads) mine += rank_of(i) >= trial;
    atomicAdd(&count, mine);
    __syncthreads();
    if (count >= a.k) least = trial, passing = count;
  }

  restart_count();
  for (int i = threadIdx.x; i < a.columns; i += kThreads) {
    if (rank_of(i) >= least) chosen[atomicAdd(&count, 1)] = i;
  }
  __syncthreads();
  for (int i = threadIdx.x; i < a.k; i += kThreads) {
    const Rank own = rank_of(chosen[i]);
    int place = -1;
    for (int j = 0; j < a.k; ++j) place += rank_of(chosen[j]) >= own;
    a.y[blockIdx.x * a.k + place] = to<Y>(x[chosen[i]]);
    a.indices[blockIdx.x * a.k + place] = chosen[i];
  }
}
