// Primitives that combine or order the elements of each row.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <type_traits>

#include "base/fail.h"
#include "eval/kernels.h"

namespace ingot::eval {
namespace {

using std::int64_t;
using Kind = ir::Reduce::Kind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Integers add and multiply unsigned, so that they wrap.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;

/// Calls `function` with the elements of a tensor of a wide type.
template <class Function>
void with_elements(const Tensor& wide, Function function) {
  if (wide.dtype() == DType::kFloat64) return function(elements<double>(wide));
  if (wide.dtype() == DType::kInt64) return function(elements<int64_t>(wide));
  function(elements<std::uint64_t>(wide));
}

template <class T, class Function>
void for_each_row(std::span<T> values, std::size_t length, Function function) {
  for (std::size_t start = 0; start < values.size(); start += length) {
    function(values.subspan(start, length));
  }
}

int64_t row_length(const Tensor& x) { return x.rank() == 0 ? 1 : x.dim(x.rank() - 1); }

template <class T>
bool is_nan(T x) {
  return std::is_floating_point_v<T> && std::isnan(static_cast<double>(x));
}

/// NaN is both the least and the greatest, as in NumPy.
template <class T>
int64_t position_of_best(std::span<T> row, bool largest, bool prefer_last) {
  const auto beats = [largest](T a, T b) {
    return !is_nan(b) && (is_nan(a) || (largest ? a > b : a < b));
  };
  std::size_t best = 0;
  for (std::size_t i = 1; i < row.size(); ++i) {
    if (prefer_last ? !beats(row[best], row[i]) : beats(row[i], row[best])) best = i;
  }
  return static_cast<int64_t>(best);
}

template <class T>
T reduce_row(std::span<T> row, Kind kind) {
  if (kind == Kind::kMin || kind == Kind::kMax) {
    return row[position_of_best(row, kind == Kind::kMax, false)];
  }
  Wrapping<T> total = kind == Kind::kProduct ? 1 : 0;
  for (const Wrapping<T> x : row) total = kind == Kind::kProduct ? total * x : total + x;
  return static_cast<T>(total) / static_cast<T>(kind == Kind::kMean ? row.size() : 1);
}

/// Infinities saturate to an integer type's limits.
Tensor reduction_of_nothing(Kind kind, DType dtype, const Extents& shape) {
  if (kind == Kind::kArgMin || kind == Kind::kArgMax) {
    fail(ErrorCode::kInvalidValue, "an empty axis has no least or greatest element");
  }
  double identity = 0;
  if (kind == Kind::kProduct) identity = 1;
  if (kind == Kind::kMean && is_float(dtype)) identity = std::nan("");
  if (kind == Kind::kMin) identity = kInfinity;
  if (kind == Kind::kMax && dtype != DType::kBool) identity = -kInfinity;
  return broadcast(tensor_of_doubles(dtype, Extents(shape.size(), 1), {&identity, 1}), shape);
}

Tensor with_axes_last(const Tensor& x, const std::vector<int>& axes) {
  std::vector<int> order;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!std::ranges::binary_search(axes, axis)) order.push_back(axis);
  }
  order.insert(order.end(), axes.begin(), axes.end());
  return transposed(x, order);
}

}  // namespace

Tensor reduce(const Tensor& x, const ir::Reduce& reduce, const Extents& shape) {
  const bool gives_position = reduce.kind == Kind::kArgMin || reduce.kind == Kind::kArgMax;
  Tensor result = uninitialized(gives_position ? DType::kInt64 : wide_type(x.dtype()), shape);
  if (result.element_count() == 0) return result;
  if (x.element_count() == 0) return reduction_of_nothing(reduce.kind, x.dtype(), shape);
  const Tensor rows = convert(with_axes_last(x, reduce.axes), wide_type(x.dtype()));
  with_elements(rows, [&]<class T>(std::span<T> values) {
    std::size_t next = 0;
    for_each_row(values, x.element_count() / result.element_count(), [&](std::span<T> row) {
      if (gives_position) {
        elements<int64_t>(result)[next++] =
            position_of_best(row, reduce.kind == Kind::kArgMax, reduce.prefer_last);
      } else {
        elements<T>(result)[next++] = reduce_row(row, reduce.kind);
      }
    });
  });
  return result;
}

Tensor cumsum(const Tensor& x) {
  Tensor result = copy_as(x, wide_type(x.dtype()));
  with_elements(result, [&]<class T>(std::span<T> values) {
    for_each_row(values, row_length(x), [](std::span<T> row) {
      Wrapping<T> total = 0;
      for (T& value : row) value = static_cast<T>(total += value);
    });
  });
  return result;
}

std::vector<Tensor> top_k(const Tensor& x, bool largest, const Extents& shape) {
  const int64_t k = shape.back();
  if (k > row_length(x)) {
    fail(ErrorCode::kInvalidValue, "asked for the best {} of {} elements", k, row_length(x));
  }
  const Tensor best = uninitialized(wide_type(x.dtype()), shape);
  const Tensor positions = uninitialized(DType::kInt64, shape);
  with_elements(convert(x, best.dtype()), [&]<class T>(std::span<T> values) {
    // NaN sorts above every number.
    const auto below = [](T a, T b) { return !is_nan(a) && (is_nan(b) || a < b); };
    T* next_value = elements<T>(best).data();
    int64_t* next_position = elements<int64_t>(positions).data();
    for_each_row(values, row_length(x), [&](std::span<T> row) {
      Extents order(row.size());
      std::iota(order.begin(), order.end(), 0);
      std::partial_sort(order.begin(), order.begin() + k, order.end(), [&](int64_t a, int64_t b) {
        if (below(row[a], row[b])) return !largest;
        return below(row[b], row[a]) ? largest : a < b;
      });
      for (int64_t i = 0; i < k; ++i) {
        *next_value++ = row[order[i]];
        *next_position++ = order[i];
      }
    });
  });
  return {best, positions};
}

void softmax_row(std::span<double> row, bool log) {
  if (row.empty()) return;
  const double greatest = reduce_row(row, Kind::kMax);
  double total = 0;
  for (const double x : row) total += std::exp(x - greatest);
  for (double& x : row) x = log ? x - greatest - std::log(total) : std::exp(x - greatest) / total;
}

Tensor softmax(const Tensor& x, bool log) {
  Tensor result = copy_as(x, DType::kFloat64);
  for_each_row(elements<double>(result), row_length(x),
               [log](std::span<double> row) { softmax_row(row, log); });
  return result;
}

Tensor normalize(const Tensor& x, const ir::Normalize& normalize) {
  Tensor result = copy_as(x, DType::kFloat64);
  for_each_row(elements<double>(result), row_length(x), [&](std::span<double> row) {
    const double mean = normalize.center ? reduce_row(row, Kind::kMean) : 0;
    double squares = 0;
    for (const double value : row) squares += (value - mean) * (value - mean);
    const double deviation =
        std::sqrt(squares / static_cast<double>(row.size()) + normalize.epsilon);
    for (double& value : row) value = (value - mean) / deviation;
  });
  return result;
}

}  // namespace ingot::eval
