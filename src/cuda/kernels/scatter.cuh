// Each block owns a stretch of the output. It copies that, and then reads all the updates and
// applies its own, in order, so that repeated positions give the same result every time.

enum { kReplace, kSum, kProduct, kMin, kMax };
constexpr int kClaims = 4096;

INLINE Sum combined(Sum old, Sum update) {
  if constexpr (kCombine == kSum) return op::add(old, update);
  if constexpr (kCombine == kProduct) return op::mul(old, update);
  if constexpr (kCombine == kMin) return op::min(old, update);
  if constexpr (kCombine == kMax) return op::max(old, update);
  return update;
}

extern "C" __global__ void __launch_bounds__(kThreads) scatter(const __grid_constant__ Args a) {
  // By a hash of the position, the earliest thread that wants it.
  __shared__ int claims[kClaims];
  release_next_kernel();
  for (int i = threadIdx.x; i < kClaims; i += kThreads) claims[i] = kThreads;
  const int stretch = divide_up(a.size, gridDim.x);
  const int first = blockIdx.x * stretch, last = min(first + stretch, a.size);
  await_previous_kernel();
  for (int i = first + threadIdx.x; i < last; i += kThreads) a.y[i] = to<Y>(a.x[a.x_offset(i)]);

  for (int base = 0; base < a.update_count; base += kThreads) {
    const int update = base + threadIdx.x;
    const int target = update < a.update_count ? a.target_of(update) : -1;
    bool pending = target >= first && target < last;
    int& claim = claims[u32(target) % kClaims];
    while (__syncthreads_or(pending)) {
      if (pending) atomicMin(&claim, threadIdx.x);
      __syncthreads();
      const bool won = pending && claim == threadIdx.x;
      __syncthreads();
      if (!won) continue;
      const Sum value = to<Sum>(a.updates[a.update_offset(update)]);
      a.y[target] = to<Y>(combined(to<Sum>(a.y[target]), value));
      claim = kThreads;
      pending = false;
    }
  }
}
