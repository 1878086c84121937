// Running sums: a warp per row, 32 elements at a time.

extern "C" __global__ void __launch_bounds__(kThreads) cumsum(const __grid_constant__ Args a) {
  release_next_kernel();
  await_previous_kernel();
  const int row = blockIdx.x * (kThreads / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
  if (row >= a.rows) return;
  Sum before = 0;
  for (int first = 0; first < a.columns; first += 32) {
    const bool inside = first + lane < a.columns;
    const int index = row * a.columns + first + lane;
    Sum sum = inside ? to<Sum>(a.x[index]) : Sum(0);
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
      const Sum earlier = __shfl_up_sync(kWholeWarp, sum, distance);
      if (lane >= distance) sum = op::add(earlier, sum);
    }
    sum = op::add(before, sum);
    if (inside) a.y[index] = to<Y>(sum);
    before = __shfl_sync(kWholeWarp, sum, 31);
  }
}
