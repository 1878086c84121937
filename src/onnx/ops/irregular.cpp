// Operators whose work depends on the data too much for primitives. The host computes them.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/elements.h"
#include "onnx/operators.h"

namespace ingot::onnx {
namespace {

using Inputs = std::span<const Tensor>;
using Integers = std::vector<std::int64_t>;

constexpr DType kIndex = DType::kInt64;

Tensor list_of(const Integers& values) {
  return tensor_of_integers(kIndex, {std::ssize(values)}, values);
}

struct Box {
  float area() const { return (bottom - top) * (right - left); }

  float overlap(const Box& other) const {
    const float height = std::min(bottom, other.bottom) - std::max(top, other.top);
    const float width = std::min(right, other.right) - std::max(left, other.left);
    if (height <= 0 || width <= 0) return 0;
    return height * width / (area() + other.area() - height * width);
  }

  float top;
  float left;
  float bottom;
  float right;
};

/// Appends [image, class, box] for each that is kept. `place` holds the first two.
void suppress(std::span<const Box> boxes, std::span<const float> scores, Inputs settings,
              std::pair<std::int64_t, std::int64_t> place, Integers& selected) {
  const std::int64_t most = elements<std::int64_t>(settings[0])[0];
  const float most_overlap = elements<float>(settings[1])[0];
  const float least_score = elements<float>(settings[2])[0];
  std::vector<std::pair<float, std::int64_t>> waiting;
  for (std::int64_t i = 0; i < std::ssize(scores); ++i) {
    if (scores[i] > least_score) waiting.emplace_back(scores[i], -i);
  }
  std::make_heap(waiting.begin(), waiting.end());
  std::vector<Box> kept;
  for (; !waiting.empty() && std::ssize(kept) < most; waiting.pop_back()) {
    std::pop_heap(waiting.begin(), waiting.end());
    const std::int64_t index = -waiting.back().second;
    const auto hides = [&](const Box& box) { return box.overlap(boxes[index]) > most_overlap; };
    if (std::ranges::any_of(kept, hides)) continue;
    kept.push_back(boxes[index]);
    selected.insert(selected.end(), {place.first, place.second, index});
  }
}

std::vector<Tensor> suppress_all(Inputs in, const SymbolValues&) {
  const Tensor& scores = in[1];
  const auto count = static_cast<std::size_t>(scores.dim(2));
  const auto* boxes = reinterpret_cast<const Box*>(bytes_of(in[0]));
  Integers selected;
  for (std::int64_t row = 0; row < scores.dim(0) * scores.dim(1); ++row) {
    const std::int64_t image = row / scores.dim(1);
    suppress({boxes + image * count, count}, elements<float>(scores).subspan(row * count, count),
             in.subspan(2), {image, row % scores.dim(1)}, selected);
  }
  return {list_of(selected).reshaped({std::ssize(selected) / 3, 3})};
}

Outputs non_max_suppression(Call& call) {
  const Expr boxes = cast(call.floats(0, 3), DType::kFloat32);
  const Expr scores = cast(call.floats(1, 3), DType::kFloat32);
  check_length("the shape of the scores", scores.rank(), 3);
  require_shape(boxes, {scores.dim(0), scores.dim(2), 4}, "the boxes");
  const Expr a = slice(boxes, 2, 0, 2);
  const Expr b = slice(boxes, 2, 2, 2);
  const Expr corners = call.flag("center_point_box") ? concat({a - b / 2, a + b / 2}, 2)
                                                     : concat({minimum(a, b), maximum(a, b)}, 2);
  const auto setting = [&](int index, DType dtype, double fallback) {
    const bool is_given = call.has_input(index) && element_count(call.input(index).shape()) != 0;
    return is_given ? cast(as_scalar(call.input(index), "each threshold"), dtype)
                    : call.scalar(dtype, fallback);
  };
  std::vector<Symbol> defines;
  const Dim count = call.new_size(defines, element_count(scores.shape()));
  return call.on_host({"NonMaxSuppression", suppress_all},
                      {corners, scores, setting(2, kIndex, 0), setting(3, DType::kFloat32, 0),
                       setting(4, DType::kFloat32, -std::numeric_limits<double>::infinity())},
                      {{kIndex, {count, 3}}}, defines);
}

/// Whether one row of a matrix sorts before another. NaNs are equal, and come last.
using RowOrder = std::function<bool(std::int64_t, std::int64_t)>;

template <class T>
RowOrder order_of(const Tensor& rows) {
  return [all = elements<T>(rows), width = rows.dim(1)](std::int64_t a, std::int64_t b) {
    const auto is_less = [](const T& x, const T& y) {
      if constexpr (std::is_floating_point_v<T>) {
        if (std::isnan(y)) return !std::isnan(x);
      }
      return x < y;
    };
    const T* first = all.data();
    return std::lexicographical_compare(first + a * width, first + (a + 1) * width,
                                        first + b * width, first + (b + 1) * width, is_less);
  };
}

/// The first place of each distinct row, each row's number among them, and their counts.
std::vector<Tensor> find_distinct(const Tensor& rows, bool sorted) {
  const RowOrder is_before = rows.dtype() == DType::kString   ? order_of<std::string>(rows)
                             : rows.dtype() == DType::kUint64 ? order_of<std::uint64_t>(rows)
                             : rows.dtype() == kIndex         ? order_of<std::int64_t>(rows)
                                                              : order_of<double>(rows);
  Integers order(rows.dim(0));
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), is_before);
  Integers firsts;
  Integers numbers(order.size());
  for (const std::int64_t row : order) {
    if (firsts.empty() || is_before(firsts.back(), row)) firsts.push_back(row);
    numbers[row] = firsts.back();
  }
  if (!sorted) std::sort(firsts.begin(), firsts.end());
  Integers counts(firsts.size());
  for (std::int64_t i = 0; i < std::ssize(firsts); ++i) order[firsts[i]] = i;
  for (std::int64_t& number : numbers) ++counts[number = order[number]];
  return {list_of(firsts), list_of(numbers), list_of(counts)};
}

Outputs unique(Call& call) {
  const Expr x = call.has("axis") ? call.input(0) : flatten(call.input(0), 0, call.input(0).rank());
  const int axis = to_axis(call.integer("axis", 0), x.rank());
  Expr rows = flatten(move_axis(x, axis, 0), 1, x.rank());
  if (x.dtype() != DType::kString && x.dtype() != DType::kUint64) {
    rows = cast(rows, is_float(x.dtype()) ? DType::kFloat64 : kIndex);
  }
  const auto compute = [sorted = call.flag("sorted", true)](Inputs in, const SymbolValues&) {
    return find_distinct(in[0], sorted);
  };
  std::vector<Symbol> defines;
  const Dim count = call.new_size(defines, x.dim(axis));
  const std::vector<Expr> found =
      call.on_host({"Unique", compute}, {rows},
                   {{kIndex, {count}}, {kIndex, {x.dim(axis)}}, {kIndex, {count}}}, defines);
  return {gather(x, found[0], axis), found[0], found[1], found[2]};
}

/// By elimination with partial pivoting, which overwrites the matrix.
double determinant(double* matrix, std::int64_t size) {
  const auto row = [&](std::int64_t index) { return matrix + index * size; };
  double product = 1;
  for (std::int64_t k = 0; k < size; ++k) {
    std::int64_t pivot = k;
    for (std::int64_t i = k + 1; i < size; ++i) {
      if (std::abs(row(i)[k]) > std::abs(row(pivot)[k])) pivot = i;
    }
    if (pivot != k) std::swap_ranges(row(k), row(k + 1), row(pivot));
    product *= pivot == k ? row(k)[k] : -row(k)[k];
    for (std::int64_t i = k + 1; i < size && row(k)[k] != 0; ++i) {
      const double factor = row(i)[k] / row(k)[k];
      for (std::int64_t j = k; j < size; ++j) row(i)[j] -= factor * row(k)[j];
    }
  }
  return product;
}

Outputs det(Call& call) {
  const Expr x = call.floats(0, 2);
  const int outer = x.rank() - 2;
  call.builder().require_equal(x.dim(outer), x.dim(outer + 1), "the sides of a matrix");
  const auto compute = [](Inputs in, const SymbolValues&) {
    const std::int64_t size = in[0].dim(1);
    std::vector<double> matrices = to_doubles(in[0]);
    std::vector<double> results(in[0].dim(0));
    for (std::int64_t i = 0; i < in[0].dim(0); ++i) {
      results[i] = determinant(matrices.data() + i * size * size, size);
    }
    return std::vector{tensor_of_doubles(in[0].dtype(), {in[0].dim(0)}, results)};
  };
  const Expr stack = flatten(x, 0, outer);
  return reshape(call.on_host({"Det", compute}, {stack}, {{x.dtype(), {stack.dim(0)}}})[0],
                 x.dims(0, outer));
}

constexpr std::string_view kOnHost = "On the host.";

constexpr Operator kOperators[] = {
    {"Det", 11, 1, "", det, kOnHost},
    {"NonMaxSuppression", 10, 5, "center_point_box", non_max_suppression, kOnHost},
    {"Unique", 11, 1, "axis sorted", unique, kOnHost},
};

}  // namespace

Family irregular_operators() { return {"Selection and determinants", kOperators}; }

}  // namespace ingot::onnx
