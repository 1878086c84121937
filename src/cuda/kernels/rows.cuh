// Softmax and normalisation along the last axis, by a team of kTeam threads per row. With kHeld
// vectors a thread, the row is read once into registers; with none, once per pass.

enum { kSoftmax, kLogSoftmax, kCentered, kRootMeanSquare };

/// Every member gets the same result.
template <class Combine>
INLINE Sum across_team(Sum value, Combine combine) {
#pragma unroll
  for (int distance = (kTeam < 32 ? kTeam : 32) / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kWholeWarp, value, distance));
  }
  if constexpr (kTeam > 32) {
    __shared__ Sum of_warp[kThreads / 32];
    __syncthreads();
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    const Sum* team = of_warp + threadIdx.x / kTeam * (kTeam / 32);
    value = team[0];
#pragma unroll
    for (int warp = 1; warp < kTeam / 32; ++warp) value = combine(value, team[warp]);
  }
  return value;
}

class Row {
 public:
  static constexpr int kSlots = kHeld > 0 ? kHeld : 1;

  INLINE Row(const Args& a, int row) : a_(a), x_(a.x + a.row_offset(row)) {}

  /// Calls visit(slot, column) for each of this thread's vectors.
  template <class Visit>
  INLINE void each_column(Visit visit) const {
    const int first = threadIdx.x % kTeam * kWidth;
    if constexpr (kHeld > 0) {
#pragma unroll
      for (int slot = 0; slot < kHeld; ++slot) {
        const int column = first + slot * kTeam * kWidth;
        if (column < a_.columns) visit(slot, column);
      }
    } else {
      for (int column = first; column < a_.columns; column += kTeam * kWidth) visit(0, column);
    }
  }

  INLINE void hold() {
    each_column([&](int slot, int column) { held_[slot] = load<kWidth>(x_ + column); });
  }

  INLINE Vec<X, kWidth> at(int slot, int column) const {
    return kHeld > 0 ? held_[slot] : load<kWidth>(x_ + column);
  }

  template <class Term, class Combine>
  INLINE Sum fold(Sum total, Term term, Combine combine) const {
    each_column([&](int slot, int column) {
      const auto vector = at(slot, column);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) total = combine(total, term(to<Sum>(vector[i])));
    });
    return across_team(total, combine);
  }

 private:
  const Args& a_;
  const X* x_;
  Vec<X, kWidth> held_[kSlots];
};

extern "C" __global__ void __launch_bounds__(kThreads) rows(const __grid_constant__ Args a) {
  release_next_kernel();
  // Teams past the end redo the last row without storing it, so that barriers stay uniform.
  const int wanted = blockIdx.x * (kThreads / kTeam) + threadIdx.x / kTeam;
  const int index = min(wanted, a.rows - 1);
  Row row(a, index);
  Operands operands[Row::kSlots];
  if constexpr (kFetchEarly) {
    row.each_column([&](int slot, int column) { a.fetch_weights(operands[slot], index, column); });
  }
  await_previous_kernel();
  if constexpr (kHeld > 0) row.hold();

  const auto same = [](Sum x) { return x; };
  const auto add = [](Sum x, Sum y) { return x + y; };
  Sum shift = 0, scale = 1;
  if constexpr (kKind == kSoftmax || kKind == kLogSoftmax) {
    shift = row.fold(-infinity(), same, [](Sum x, Sum y) { return op::max(x, y); });
    const Sum total = row.fold(0, [=](Sum x) { return op::exp(x - shift); }, add);
    scale = kKind == kSoftmax ? 1 / total : op::log(total);
  } else {
    if constexpr (kKind == kCentered) shift = row.fold(0, same, add) * (Sum(1) / a.columns);
    const Sum squares = row.fold(0, [=](Sum x) { return (x - shift) * (x - shift); }, add);
    scale = rsqrt(squares * (Sum(1) / a.columns) + Sum(epsilon()));
  }
  if (wanted != index) return;

  row.each_column([&](int slot, int column) {
    if constexpr (!kFetchEarly) a.fetch_weights(operands[slot], index, column);
    a.fetch_values(operands[slot], index, column);
    const auto vector = row.at(slot, column);
    Sum result[kWidth];
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const Sum x = to<Sum>(vector[i]) - shift;
      result[i] = kKind == kSoftmax      ? op::exp(x) * scale
                  : kKind == kLogSoftmax ? x - scale
                                         : x * scale;
    }
    a.finish(operands[slot], index, column, result);
  });
}
