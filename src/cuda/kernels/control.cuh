// A boundary of a branch or a loop: copies the values that cross it, and decides where to go.

extern "C" __device__ void cudaGraphSetConditional(u64 handle, u32 value);

/// In the order of `plan::Control`.
enum { kNone, kIf, kElse, kEndIf, kLoop, kNextTrip, kRefusal };

struct State {
  i64 trip;
  int decision;
  /// How many blocks are done with `trip`.
  u32 finished;
};

/// Reading the host's memory is slow, so a loop looks for a fault or a cancel only this often.
constexpr int kTripsBetweenChecks = 1024;

extern "C" __global__ void __launch_bounds__(kThreads) control(const __grid_constant__ Args a) {
  State& state = *reinterpret_cast<State*>(a.state);
  if constexpr (kControl == kRefusal) {
    if (threadIdx.x != 0) return;
    // Later steps may fault on what this region never wrote, so the cause has a word of its own.
    a.fault[0] = a.fault[1] = a.fault_code;
    state.decision = 0;
    if (kIsLoop && a.condition != nullptr) cudaGraphSetConditional(u64(a.condition), 0);
    return;
  }
  const i64 trip = kControl == kNextTrip ? state.trip : -1;
  a.copy_values(blockIdx.x * kThreads + threadIdx.x, gridDim.x * kThreads, trip);
  if constexpr (kControl == kElse || kControl == kEndIf) return;
  __syncthreads();
  const auto is_last = [&] {
    return gridDim.x == 1 || atomicAdd(&state.finished, 1) == gridDim.x - 1;
  };
  if (threadIdx.x != 0 || !(kControl == kNextTrip ? is_last() : blockIdx.x == 0)) return;

  bool go = *a.go;
  if constexpr (kControl != kIf) go = go && trip + 1 < *a.limit;
  if (trip % kTripsBetweenChecks == kTripsBetweenChecks - 1) {
    go = go && *static_cast<volatile int*>(a.fault) == 0;
  }
  state = {trip + 1, go, 0};
  if (a.condition != nullptr) cudaGraphSetConditional(u64(a.condition), go);
}
