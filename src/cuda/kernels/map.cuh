// A scalar program at every position: each thread takes kWidth neighbouring elements.

extern "C" __global__ void __launch_bounds__(kThreads) map(const __grid_constant__ Args a) {
  release_next_kernel();
  const u32 index = blockIdx.x * kThreads + threadIdx.x;
  const u32 per_row = a.columns / kWidth;
  const int row = index / per_row, column = index % per_row * kWidth;
  Operands operands;
  if (row < a.rows) a.fetch_weights(operands, row, column);
  await_previous_kernel();
  if (row >= a.rows) return;
  a.fetch_values(operands, row, column);
  const float no_result[kWidth] = {};
  a.finish(operands, row, column, no_result);
}
