// Matrix products, sliding windows and attention.
#include <algorithm>
#include <cmath>
#include <limits>

#include "base/checked.h"
#include "base/odometer.h"
#include "eval/kernels.h"

namespace ingot::eval {
namespace {

using std::int64_t;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// sums[n] += x[k] * matrix[k, n], over the rows k of a matrix.
template <class T>
void add_product(const T* x, const T* matrix, int64_t rows, int64_t columns, T* sums) {
  for (int64_t k = 0; k < rows; ++k) {
    const T factor = x[k];
    for (int64_t n = 0; n < columns; ++n) sums[n] += factor * matrix[k * columns + n];
  }
}

/// Calls `multiply(a, b, sums)` on the elements: as float64, or as uint64, which wraps.
template <class Multiply>
Tensor sum_of_products(const Tensor& a, const Tensor& b, const Extents& shape, Multiply multiply) {
  const DType type = is_float(a.dtype()) ? DType::kFloat64 : DType::kUint64;
  const Tensor sums(type, shape);
  if (sums.element_count() > 0 && a.element_count() > 0 && b.element_count() > 0) {
    const auto run = [&]<class T>(T* first) {
      multiply(elements<T>(convert(a, type)).data(), elements<T>(convert(b, type)).data(), first);
    };
    type == DType::kFloat64 ? run(elements<double>(sums).data())
                            : run(elements<std::uint64_t>(sums).data());
  }
  return convert(sums, wide_type(a.dtype()));
}

Extents spatial_axes(const Extents& shape) { return {shape.begin() + 1, shape.end() - 1}; }

struct Tap {
  /// Row-major numbers: of the window's place and of the pixel under it, the batch included, and of
  /// the tap within the window. The pixel is -1 in the padding.
  int64_t place = 0;
  int64_t pixel = 0;
  int64_t tap = 0;
};

/// Visits each tap of each place of a window over an image, up to the end of the padding.
template <class Visit>
void for_each_tap(const ir::Window& window, const SymbolValues& symbols,
                  const Extents& places_shape, const Extents& image_shape, Visit visit) {
  const Extents places = spatial_axes(places_shape);
  const Extents image = spatial_axes(image_shape);
  const Extents before = evaluate(window.pad_before, symbols);
  Extents after = evaluate(window.pad_after, symbols);
  after.resize(image.size());
  Extents place(places.size());
  Extents tap(places.size());
  const int64_t place_count = checked_count(places);
  const int64_t tap_count = checked_count(window.size);
  for (int64_t p = 0; p < places_shape[0] * place_count; ++p, next_position(place, places)) {
    for (int64_t t = 0; t < tap_count; ++t, next_position(tap, window.size)) {
      int64_t pixel = p / place_count;
      bool inside = true;
      bool past_padding = false;
      for (std::size_t i = 0; i < image.size(); ++i) {
        const int64_t at = place[i] * window.strides[i] + tap[i] * window.dilations[i] - before[i];
        inside = inside && at >= 0 && at < image[i];
        past_padding = past_padding || at >= image[i] + std::max<int64_t>(after[i], 0);
        pixel = inside ? pixel * image[i] + at : -1;
      }
      if (!past_padding) visit(Tap{p, pixel, t});
    }
  }
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, const Extents& shape) {
  const int64_t depth = a.dim(a.rank() - 1);
  const int64_t columns = shape.back();
  const Extents rows_shape(shape.begin(), shape.end() - 1);
  const Extents a_strides = repeating_strides(a.shape());
  Extents b_strides = repeating_strides(b.shape());
  // Of b's axes only the leading ones follow the output's row.
  b_strides.resize(b.rank() - 2);
  b_strides.resize(rows_shape.size());
  return sum_of_products(a, b, shape, [&](const auto* left, const auto* right, auto* sums) {
    Extents row(rows_shape.size());
    do {
      add_product(left + offset_of(row, a_strides), right + offset_of(row, b_strides), depth,
                  columns, sums);
      sums += columns;
    } while (next_position(row, rows_shape));
  });
}

Tensor quantized_matmul(Inputs in, int64_t block_size, const Extents& shape) {
  const int64_t columns = in[1].dim(0);
  const int64_t depth = in[1].dim(1);
  const std::vector<double> stored = to_doubles(in[1]);
  const auto scales = elements<float>(in[2]);
  const auto zeros = elements<float>(in[3]);
  const Tensor weights = uninitialized(DType::kFloat32, {depth, columns});
  const auto real = elements<float>(weights);
  for (int64_t n = 0; n < columns; ++n) {
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t block = n * in[2].dim(1) + k / block_size;
      const auto level = static_cast<float>(stored[n * depth + k]);
      real[k * columns + n] = (level - zeros[block]) * scales[block];
    }
  }
  return matmul(in[0], weights, shape);
}

Tensor conv(Inputs inputs, const ir::Window& window, int64_t groups, bool transpose,
            const SymbolValues& symbols, const Extents& shape) {
  const Extents x_shape = inputs[0].shape();
  const int64_t depth = x_shape.back() / groups;
  const int64_t width = shape.back() / groups;
  // [groups, width, taps, depth] becomes a [depth, width] matrix per tap and group.
  const Tensor matrices = transposed(
      inputs[1].reshaped({groups, width, checked_count(window.size), depth}), {{2, 0, 3, 1}});
  return sum_of_products(inputs[0], matrices, shape, [&](const auto* x, const auto* w, auto* sums) {
    const auto add = [&](const Tap& at) {
      if (at.pixel < 0) return;
      const int64_t from = transpose ? at.place : at.pixel;
      const int64_t to = transpose ? at.pixel : at.place;
      for (int64_t g = 0; g < groups; ++g) {
        add_product(x + (from * groups + g) * depth, w + (at.tap * groups + g) * depth * width,
                    depth, width, sums + (to * groups + g) * width);
      }
    };
    for_each_tap(window, symbols, transpose ? x_shape : shape, transpose ? shape : x_shape, add);
  });
}

Tensor pool(const Tensor& x, const ir::Pool& pool, const SymbolValues& symbols,
            const Extents& shape) {
  Tensor result(DType::kFloat64, shape);
  if (result.element_count() == 0) return result;
  const std::vector<double> pixels = to_doubles(x);
  const std::span<double> totals = elements<double>(result);
  const int64_t channels = shape.back();
  const bool is_max = pool.kind == ir::Pool::Kind::kMax;
  if (is_max) std::ranges::fill(totals, -kInfinity);
  std::vector<double> counts(totals.size() / channels);
  for_each_tap(pool.window, symbols, shape, x.shape(), [&](const Tap& at) {
    if (at.pixel >= 0 || pool.kind == ir::Pool::Kind::kMeanWithPadding) ++counts[at.place];
    for (int64_t c = 0; c < channels && at.pixel >= 0; ++c) {
      const double value = pixels[at.pixel * channels + c];
      double& total = totals[at.place * channels + c];
      if (!is_max) total += value;
      if (is_max && (value > total || std::isnan(value))) total = value;
    }
  });
  for (std::size_t i = 0; i < totals.size() && !is_max; ++i) totals[i] /= counts[i / channels];
  return result;
}

Tensor attention(Inputs inputs, const ir::Attention& attention, const SymbolValues& symbols,
                 const Extents& shape) {
  if (checked_count(shape) == 0) return {DType::kFloat64, shape};
  const Extents queries{shape[0], shape[2], shape[1]};
  const Tensor result(DType::kFloat64, {queries[0], queries[1], queries[2], shape[3]});
  const std::vector<double> q = to_doubles(inputs[0]);
  const std::vector<double> k = to_doubles(transposed(inputs[1], {{0, 1, 3, 2}}));
  const std::vector<double> v = to_doubles(inputs[2]);
  const Tensor bias_tensor = inputs.size() > 3 ? inputs[3] : Tensor(DType::kFloat64, {1, 1, 1, 1});
  const std::vector<double> bias = to_doubles(bias_tensor);
  const Extents bias_strides = repeating_strides(bias_tensor.shape());
  const int64_t groups = inputs[1].dim(1);
  const int64_t keys = inputs[1].dim(2);
  const int64_t depth = inputs[1].dim(3);
  const int64_t width = shape[3];
  const int64_t causal_offset = attention.causal_offset.evaluate(symbols);

  Extents at(3);
  for (int64_t query = 0; query * width < result.element_count();
       ++query, next_position(at, queries)) {
    const int64_t first_key = (at[0] * groups + at[1] / (queries[1] / groups)) * keys;
    std::vector<double> scores(keys);
    add_product(q.data() + query * depth, k.data() + first_key * depth, depth, keys, scores.data());
    for (int64_t t = 0; t < keys; ++t) {
      scores[t] =
          attention.scale * scores[t] + bias[offset_of(at, bias_strides) + t * bias_strides[3]];
      if (attention.causal && t > at[2] + causal_offset) scores[t] = -kInfinity;
    }
    if (attention.zero_masked_rows && std::ranges::count(scores, -kInfinity) == keys) continue;
    softmax_row(scores, false);
    add_product(scores.data(), v.data() + first_key * width, keys, width,
                &elements<double>(result)[query * width]);
  }
  return transposed(result, {{0, 2, 1, 3}});
}

}  // namespace ingot::eval
