// A reduction takes one pass for each run of neighbouring axes, from the last run to the first.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/fail.h"
#include "cpu/simd/rows.h"
#include "cpu/steps/steps.h"

namespace ingot::cpu {
namespace {

using Kind = ir::Reduce::Kind;

/// Dense [outer, length, inner] to [outer, inner].
struct Pass {
  View in;
  View out;
  std::int64_t outer = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;
  std::int64_t divisor = 1;
};

Fold fold_of(Kind kind) {
  if (kind == Kind::kProduct) return Fold::kProduct;
  if (kind == Kind::kMin) return Fold::kMin;
  return kind == Kind::kMax ? Fold::kMax : Fold::kSum;
}

void fold_floats(const Frame& frame, const RowKernels& kernels, const Pass& pass, Fold fold) {
  constexpr std::int64_t kStrip = 128;
  const float* in = frame.data(pass.in);
  float* out = frame.data(pass.out);
  const auto divisor = static_cast<float>(pass.divisor);
  if (pass.inner == 1) {
    frame.pool.run_ranges(pass.outer, 20 + pass.length / 4, [&](auto begin, auto end, int) {
      kernels.fold_rows(
          {in + begin * pass.length, pass.length, out + begin, 1, end - begin, pass.length}, fold,
          divisor);
    });
    return;
  }
  const std::int64_t strips = divide_up(pass.inner, kStrip);
  const std::int64_t cycles = 20 + pass.length * (4 + std::min(kStrip, pass.inner) / 4);
  frame.pool.run_ranges(pass.outer * strips, cycles, [&](auto begin, auto end, int) {
    for (std::int64_t i = begin; i < end; ++i) {
      const std::int64_t start = i / strips * pass.inner;
      const std::int64_t column = i % strips * kStrip;
      kernels.fold_columns({in + start * pass.length + column, pass.inner, out + start + column, 0,
                            pass.length, std::min(kStrip, pass.inner - column)},
                           fold, divisor);
    }
  });
}

/// Sets each result to `reduce(first element, stride)`.
template <class In, class Out, class Reduce>
void reduce_singly(const Frame& frame, const Pass& pass, const Reduce& reduce) {
  const In* in = frame.data<In>(pass.in);
  Out* out = frame.data<Out>(pass.out);
  frame.pool.run_ranges(pass.outer * pass.inner, 2 * pass.length, [&](auto begin, auto end, int) {
    for (std::int64_t i = begin; i < end; ++i) {
      out[i] = reduce(in + i / pass.inner * pass.length * pass.inner + i % pass.inner, pass.inner);
    }
  });
}

template <class T>
void fold_integers(const Frame& frame, const Pass& pass, Fold fold) {
  using Limits = std::numeric_limits<T>;
  reduce_singly<T, T>(frame, pass, [&](const T* first, std::int64_t stride) {
    T total = fold == Fold::kMin ? Limits::max() : fold == Fold::kMax ? Limits::min() : 0;
    if (fold == Fold::kProduct) total = 1;
    for (std::int64_t i = 0; i < pass.length; ++i) {
      const T x = first[i * stride];
      if (fold == Fold::kSum) __builtin_add_overflow(total, x, &total);
      if (fold == Fold::kProduct) __builtin_mul_overflow(total, x, &total);
      if (fold == Fold::kMin) total = std::min(total, x);
      if (fold == Fold::kMax) total = std::max(total, x);
    }
    return total;
  });
}

/// A NaN beats every number.
template <class T>
void find_extremes(const Frame& frame, const Pass& pass, bool largest, bool prefer_last) {
  reduce_singly<T, std::int64_t>(frame, pass, [&](const T* first, std::int64_t stride) {
    const std::int64_t step = prefer_last ? -1 : 1;
    std::int64_t best = prefer_last ? pass.length - 1 : 0;
    T extreme = first[best * stride];
    for (std::int64_t i = best; i >= 0 && i < pass.length && !std::isnan(extreme); i += step) {
      const T x = first[i * stride];
      if (largest ? x <= extreme : x >= extreme) continue;
      extreme = x;
      best = i;
    }
    return best;
  });
}

Task bind_pass(const Pass& pass, const ir::Reduce& reduce, Target target) {
  const DType type = pass.in.dtype;
  if (reduce.kind == Kind::kArgMin || reduce.kind == Kind::kArgMax) {
    if (pass.length == 0) {
      fail(ErrorCode::kInvalidValue, "cannot find the position of an extreme in an empty axis");
    }
    const auto find = type == DType::kFloat32 ? find_extremes<float>
                      : type == DType::kInt32 ? find_extremes<std::int32_t>
                                              : find_extremes<std::int64_t>;
    return [=](const Frame& frame) {
      find(frame, pass, reduce.kind == Kind::kArgMax, reduce.prefer_last);
    };
  }
  return [=, fold = fold_of(reduce.kind)](const Frame& frame) {
    if (type == DType::kFloat32) fold_floats(frame, row_kernels(target), pass, fold);
    if (type == DType::kInt32) fold_integers<std::int32_t>(frame, pass, fold);
    if (type == DType::kInt64) fold_integers<std::int64_t>(frame, pass, fold);
  };
}

/// Scratch for `count` elements of the type of `like`.
View scratch_like(Binder& binder, View like, std::int64_t count) {
  const std::int64_t floats_each = like.element_bytes / std::int64_t{sizeof(float)};
  like.buffer = View::kShared;
  like.offset = binder.shared({count, floats_each}).offset / floats_each;
  return like;
}

Task bind_reduce(const plan::Step& step, Binder& binder) {
  const auto& reduce = std::get<ir::Reduce>(step.primitive);
  Pass pass{.in = binder.view(step.inputs[0])};
  Extents shape = pass.in.shape;
  std::vector<int> axes = reduce.axes;
  std::int64_t terms = 1;
  std::vector<Task> tasks;
  do {
    const std::size_t end = axes.empty() ? shape.size() : axes.back() + 1;
    std::size_t begin = end;
    for (; !axes.empty() && axes.back() + 1 == begin; axes.pop_back()) --begin;
    pass.outer = count_of(shape, 0, begin);
    pass.length = count_of(shape, begin, end);
    pass.inner = count_of(shape, end);
    std::fill(shape.begin() + begin, shape.begin() + end, 1);
    terms *= pass.length;
    if (axes.empty() && reduce.kind == Kind::kMean) pass.divisor = terms;
    pass.out = axes.empty() ? binder.view(step.outputs[0])
                            : scratch_like(binder, pass.in, count_of(shape));
    tasks.push_back(bind_pass(pass, reduce, binder.target()));
    pass.in = pass.out;
  } while (!axes.empty());
  return in_sequence(std::move(tasks));
}

}  // namespace

Kernel compile_reduce(const plan::Step& step) {
  return {"rows", [&step](Binder& binder) { return bind_reduce(step, binder); }};
}

}  // namespace ingot::cpu
