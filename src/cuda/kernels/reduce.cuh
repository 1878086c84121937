// A team of kTeam threads per output. kAlongRows says whether neighbouring threads are teammates,
// which they are when the reduced elements are neighbours in memory.

enum { kSum, kMean, kProduct, kMin, kMax, kArgMin, kArgMax };

struct Partial {
  Sum value;
  /// Negative until an element has been seen.
  int position;
};

INLINE Partial combine(Partial x, Partial y) {
  if (y.position < 0) return x;
  if (x.position < 0) return y;
  if constexpr (kKind == kSum || kKind == kMean) return {op::add(x.value, y.value), 0};
  if constexpr (kKind == kProduct) return {op::mul(x.value, y.value), 0};
  if constexpr (kKind == kMin) return {op::min(x.value, y.value), 0};
  if constexpr (kKind == kMax) return {op::max(x.value, y.value), 0};
  const bool x_nan = op::is_nan(x.value), y_nan = op::is_nan(y.value);
  if (x.value == y.value || (x_nan && y_nan)) {
    return (x.position > y.position) == kPreferLast ? x : y;
  }
  return x_nan || (!y_nan && (x.value > y.value) == (kKind == kArgMax)) ? x : y;
}

template <class T>
INLINE T result_of_nothing() {
  if constexpr (kKind != kMin && kKind != kMax) {
    return T(kKind == kProduct);
  } else if constexpr (kReal<T>) {
    return kKind == kMin ? infinity() : -infinity();
  } else if constexpr (kSame<T, bool>) {
    return kKind == kMin;
  } else {
    return kKind == kMin ? kHighest<T> : kLowest<T>;
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) reduce(const __grid_constant__ Args a) {
  constexpr int kTeams = kThreads / kTeam, kSpacing = kAlongRows ? 1 : kTeams;
  __shared__ Partial partials[kThreads];
  release_next_kernel();
  const int member = kAlongRows ? threadIdx.x % kTeam : threadIdx.x / kTeams;
  const int output =
      blockIdx.x * kTeams + (kAlongRows ? threadIdx.x / kTeam : threadIdx.x % kTeams);
  await_previous_kernel();

  Partial partial = {result_of_nothing<Sum>(), -1};
  if (output < a.outputs) {
    const auto* x = a.x + a.kept_offset(output);
#pragma unroll 8
    for (int i = member; i < a.length; i += kTeam) {
      partial = combine(partial, {to<Sum>(x[a.reduced_offset(i)]), i});
    }
  }
#pragma unroll
  for (int half = kTeam / 2; half > 0; half /= 2) {
    if (member >= half && member < 2 * half) partials[threadIdx.x] = partial;
    __syncthreads();
    if (member < half) partial = combine(partial, partials[threadIdx.x + half * kSpacing]);
  }
  if (member != 0 || output >= a.outputs) return;
  if constexpr (kKind == kArgMin || kKind == kArgMax) {
    a.y[output] = to<Y>(partial.position);
  } else {
    a.y[output] = to<Y>(kKind == kMean ? op::div(partial.value, Sum(a.length)) : partial.value);
  }
}
