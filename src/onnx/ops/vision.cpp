// The operators of detectors and spatial transformers.
#include <limits>

#include "onnx/operators.h"
#include "onnx/ops/windows.h"
#include "onnx/regions.h"

namespace ingot::onnx {
namespace {

using Kind = ir::Reduce::Kind;
using Inner = std::function<Expr(Expr)>;

constexpr DType kIndex = DType::kInt64;
constexpr double kLowest = -std::numeric_limits<double>::infinity();

Shape sizes_from(const Call& call, int index) {
  Shape sizes = call.sizes(index);
  for (Dim& size : sizes) size = call.not_negative(size, "a size");
  return sizes;
}

Outputs affine_grid(Call& call) {
  const Expr theta = widened(call.floats(0));
  const Shape size = sizes_from(call, 1);
  const int count = static_cast<int>(size.size()) - 2;
  require_shape(theta, {size.empty() ? 0 : size[0], count, count + 1}, "theta");
  const auto column = [&](int index) {
    return reshape(pick(theta, 2, index), join({{theta.dim(0)}, Shape(count, 1), {count}}));
  };
  Expr grid = column(count);
  for (const int axis : axis_range(0, count)) {
    const Dim& length = size[axis + 2];
    const Expr centered =
        cast(call.iota(length, axis + 1, count + 2) * 2 + (1 - length), theta.dtype());
    // The grid lists the last axis first.
    grid = grid + column(count - 1 - axis) *
                      (centered / (call.flag("align_corners") ? max(length - 1, 1) : length));
  }
  return cast(grid, call.input(0).dtype());
}

/// Each pixel sums over the blocks that cover it, which lie along new axes.
Outputs col2im(Call& call) {
  const Expr columns = call.input(0, 3);
  const Shape image = sizes_from(call, 1);
  const Shape block = sizes_from(call, 2);
  const int count = static_cast<int>(image.size());
  check_length("block_shape", block.size(), count);
  const Call::Integers strides = per_axis(call, "strides", count, 1);
  const Call::Integers dilations = per_axis(call, "dilations", count, 1);
  const Call::Integers pads = per_axis(call, "pads", 2 * image.size(), 0);
  const int rank = 2 + 2 * count;
  Shape blocks;
  Exprs taps;
  Exprs starts;
  for (const int axis : axis_range(0, count)) {
    const Dim stride = strides[axis];
    const Dim dilation = dilations[axis];
    const Dim extent = max(block[axis] - 1, 0) * dilation + 1;
    blocks.push_back(
        max(floor_div(image[axis] + pads[axis] + pads[count + axis] - extent, stride) + 1, 0));
    const Expr pixel = call.iota(image[axis], 2 + axis, rank) + Dim(pads[axis]);
    starts.push_back(pixel / stride - call.iota(ceil_div(extent, stride), 2 + count + axis, rank));
    const Expr offset = pixel - starts.back() * stride;
    taps.push_back(where(equals(offset % dilation, 0), offset / dilation, -1));
  }
  const Dim channels = floor_div(columns.dim(1), max(element_count(block), 1));
  require_shape(columns, {columns.dim(0), channels * element_count(block), element_count(blocks)},
                "the input");
  Exprs at = {call.iota(columns.dim(0), 0, rank), call.iota(channels, 1, rank)};
  at.insert(at.end(), taps.begin(), taps.end());
  at.insert(at.end(), starts.begin(), starts.end());
  const Expr split = reshape(columns, join({{columns.dim(0), channels}, block, blocks}));
  const std::vector<int> covering = axis_range(2 + count, rank);
  return squeeze(reduce(fetch(split, at, Op::kFetchOrZero), Kind::kSum, covering), covering);
}

Outputs max_unpool(Call& call) {
  const Expr x = call.input(0, 3);
  require_shape(call.indices(1), x.shape(), "the indices");
  const ir::Window window = stated_window(call, call.integers("kernel_shape"));
  Shape shape = x.dims(0, 2);
  for (const int axis : axis_range(0, x.rank() - 2)) {
    shape.push_back(max((x.dim(axis + 2) - 1) * window.strides[axis] + window.size[axis] -
                            window.pad_before[axis] - window.pad_after[axis],
                        0));
  }
  if (call.has_input(2)) shape = sizes_from(call, 2);
  check_length("output_shape", shape.size(), x.rank());
  return reshape(scatter(call.zeros(x.dtype(), {element_count(shape)}), x, {call.indices(1)}),
                 shape);
}

/// A pixel's number, and its share of a sample.
struct Corner {
  Expr pixel;
  Expr weight;
};

/// Splits each corner in two along one more axis. Pixels outside count as zero.
std::vector<Corner> between_pixels(const std::vector<Corner>& corners, Expr at, const Dim& size) {
  const Expr below = apply(Op::kFloor, at);
  std::vector<Corner> split;
  for (const Corner& corner : corners) {
    for (const int side : {0, 1}) {
      const Expr place = cast(below + side, kIndex);
      const Expr share = side == 0 ? 1 - (at - below) : at - below;
      split.push_back({corner.pixel * size + clamp(place, 0, size - 1),
                       corner.weight * where((place >= 0) & (place < size), share, 0)});
    }
  }
  return split;
}

/// `pixels` has a row of channels for each pixel, and the result has one for each sample.
Expr blend(Expr pixels, const std::vector<Corner>& corners, Op combine = Op::kAdd) {
  std::optional<Expr> total;
  for (const Corner& corner : corners) {
    const Expr term =
        gather(pixels, corner.pixel, 0) * unsqueeze(corner.weight, corner.weight.rank());
    total = total ? apply(combine, *total, term) : term;
  }
  return *total;
}

/// Samples the input as [batch, outputs, taps, channels], and multiplies that by the weights.
Outputs deform_conv(Call& call) {
  const Expr x = widened(call.floats(0, 3));
  const Expr weights = widened(call.floats(1, 3));
  const ir::Window window = stated_window(call, kernel_shape(call, weights));
  const int count = x.rank() - 2;
  const Dim groups = std::max<std::int64_t>(call.integer("group", 1), 1);
  const Dim fields = std::max<std::int64_t>(call.integer("offset_group", 1), 1);
  const Shape kernel = to_shape(window.size);
  const Dim taps = element_count(kernel);
  Shape spatial;
  for (const int axis : axis_range(0, count)) {
    const Dim padded = x.dim(axis + 2) + window.pad_before[axis] + window.pad_after[axis];
    spatial.push_back(max(floor_div(padded - extent(window, axis), window.strides[axis]) + 1, 0));
  }
  const Dim outputs = element_count(spatial);
  const Dim& batch = x.dim(0);
  const auto per_sample = [&](int index, const Dim& parts, const char* what) {
    require_shape(call.floats(index), join({{batch, fields * taps * parts}, spatial}), what);
    return transpose(reshape(widened(call.floats(index)), {batch, fields, taps, parts, outputs}),
                     {3, 0, 4, 2, 1});
  };
  const Expr offsets = per_sample(2, count, "the offset");
  std::vector<Corner> corners = {
      {call.iota(batch, 0, 4) * fields + call.iota(fields, 3, 4),
       call.has_input(4) ? pick(per_sample(4, 1, "the mask"), 0, 0) : call.scalar(x.dtype(), 1)}};
  for (const int axis : axis_range(0, count)) {
    const Expr output = call.iota(outputs, 1, 4) / dense_strides(spatial)[axis] % spatial[axis];
    const Expr tap = call.iota(taps, 2, 4) / dense_strides(kernel)[axis] % kernel[axis];
    const Expr start = output * Dim(window.strides[axis]) + tap * Dim(window.dilations[axis]) -
                       window.pad_before[axis];
    corners =
        between_pixels(corners, cast(start, x.dtype()) + pick(offsets, 0, axis), x.dim(axis + 2));
  }
  const Expr planes =
      reshape(x, {batch * fields, floor_div(x.dim(1), fields), element_count(x.dims(2, x.rank()))});
  const Expr samples = reshape(blend(flatten(channels_last(planes), 0, 2), corners),
                               {batch * outputs, taps, groups, weights.dim(1)});
  const Expr filters =
      reshape(weights, {groups, floor_div(weights.dim(0), groups), weights.dim(1), taps});
  Expr y = matmul(flatten(move_axis(samples, 2, 0), 2, 4),
                  flatten(transpose(filters, {0, 3, 2, 1}), 1, 3));
  y = reshape(move_axis(y, 0, 1), join({{batch}, spatial, {weights.dim(0)}}));
  if (call.has_input(3)) y = y + fitting(widened(call.floats(3)), y);
  return cast(channels_first(y), call.input(0).dtype());
}

/// Takes the total so far, and a sample's row and column in its bin.
using AddSample = std::function<Expr(Expr total, Expr row, Expr column, const Inner&)>;

/// Goes over the samples of the largest bin. `counts` holds each bin's rows, then its columns.
Expr over_samples(const Call& call, Expr first, const Exprs& counts, const AddSample& add) {
  constexpr std::int64_t kMostUnrolled = 4;
  constexpr std::int64_t kMostPerAxis = 4096;
  Shape most;
  for (const Expr& count : counts) {
    const Expr largest = reduce(count, Kind::kMax, axis_range(0, count.rank()));
    most.push_back(call.size(maximum(cast(largest, kIndex), 1), "a count"));
    call.builder().require(less(most.back(), kMostPerAxis + 1),
                           "a bin is {} samples across, and the limit is {}",
                           {most.back(), kMostPerAxis});
  }
  const auto step = [&](Expr trip, const Exprs& carried, const Inner& inner) -> Exprs {
    return {add(carried[0], cast(trip / most[1], first.dtype()),
                cast(trip % most[1], first.dtype()), inner)};
  };
  const Dim trips = element_count(most);
  if (!is_at_most(trips, kMostUnrolled) || !trips.is_constant()) {
    return repeat(call.scope(), trips, {first}, step)[0];
  }
  Expr total = first;
  for (std::int64_t trip = 0; trip < trips.value(); ++trip) {
    total = step(call.size_scalar(trip), {total}, [](Expr x) { return x; })[0];
  }
  return total;
}

/// The bins of each region along one axis. All are [regions, rows or 1, columns or 1].
struct Bins {
  Expr start;
  Expr length;
  Expr samples;
};

Bins aligned_bins(const Call& call, Expr regions, int axis, const Dim& count) {
  const bool is_shifted = call.has("coordinate_transformation_mode")
                              ? call.choice("coordinate_transformation_mode",
                                            {"half_pixel", "output_half_pixel"}) == "half_pixel"
                              : call.opset() >= 16;
  const auto edge = [&](int index) {
    return along_axis(pick(regions, 1, index), 0, 3) * call.real("spatial_scale", 1);
  };
  const Expr span = edge(3 - axis) - edge(1 - axis);
  const Expr length = (is_shifted ? span : maximum(span, 1)) / count;
  const Expr start = edge(1 - axis) - (is_shifted ? 0.5 : 0) +
                     cast(call.iota(count, axis + 1, 3), length.dtype()) * length;
  const std::int64_t ratio = call.integer("sampling_ratio", 0);
  return {start, length, ratio > 0 ? as_expr(Dim(ratio), length) : apply(Op::kCeil, length)};
}

Outputs roi_align(Call& call) {
  const Expr x = widened(call.floats(0));
  const Expr regions = cast(call.floats(1, 2), x.dtype());
  check_length("the input's shape", x.rank(), 4);
  require_shape(regions, {regions.dim(0), 4}, "rois");
  require_shape(call.indices(2), {regions.dim(0)}, "batch_indices");
  const Shape size = {call.not_negative(call.integer("output_height", 1), "output_height"),
                      call.not_negative(call.integer("output_width", 1), "output_width")};
  const std::vector<Bins> bins = {aligned_bins(call, regions, 0, size[0]),
                                  aligned_bins(call, regions, 1, size[1])};
  const bool is_max = call.choice("mode", {"avg", "max"}) == "max";
  const Expr pixels = flatten(channels_last(x), 0, 3);
  const Expr images = along_axis(call.indices(2), 0, 3);
  const auto add = [&](Expr total, Expr row, Expr column, const Inner& inner) {
    std::vector<Corner> corners = {{inner(images), as_expr(1, row)}};
    for (const int axis : {0, 1}) {
      const Bins& along = bins[axis];
      const Dim& extent = x.dim(axis + 2);
      const Expr at = inner(along.start) + ((axis == 0 ? row : column) + 0.5) *
                                               inner(along.length) /
                                               maximum(inner(along.samples), 1);
      corners = between_pixels(
          corners, where((at < -1) | (at > extent), -2, clamp(at, 0, extent - 1)), extent);
    }
    const Op combine = is_max ? Op::kMax : Op::kAdd;
    const Expr counts = (row < inner(bins[0].samples)) & (column < inner(bins[1].samples));
    return where(unsqueeze(counts, counts.rank()),
                 apply(combine, total, blend(inner(pixels), corners, combine)), total);
  };
  const Expr first = broadcast(call.scalar(x.dtype(), is_max ? kLowest : 0),
                               join({{regions.dim(0)}, size, {x.dim(1)}}));
  const Expr total = over_samples(call, first, {bins[0].samples, bins[1].samples}, add);
  const Expr count = maximum(bins[0].samples * bins[1].samples, 1);
  const Expr y =
      is_max ? where(equals(total, kLowest), 0, total) : total / unsqueeze(count, count.rank());
  return cast(channels_first(y), call.input(0).dtype());
}

Bins rounded_bins(const Call& call, Expr regions, int axis, const Dim& count) {
  const auto edge = [&](int index) {
    const Expr at = along_axis(pick(regions, 1, index), 0, 3) * call.real("spatial_scale", 1);
    return apply(Op::kSign, at) * apply(Op::kFloor, apply(Op::kAbs, at) + 0.5);
  };
  const Expr length = maximum(edge(4 - axis) - edge(2 - axis) + 1, 1) / count;
  const Expr index = cast(call.iota(count, axis + 1, 3), length.dtype());
  const auto inside = [&](Expr at) {
    return clamp(at + edge(2 - axis), 0, call.input(0).dim(axis + 2));
  };
  const Expr start = inside(apply(Op::kFloor, index * length));
  return {start, length, inside(apply(Op::kCeil, (index + 1) * length)) - start};
}

Outputs max_roi_pool(Call& call) {
  const Expr x = widened(call.floats(0));
  const Expr regions = cast(call.floats(1, 2), x.dtype());
  check_length("the input's shape", x.rank(), 4);
  require_shape(regions, {regions.dim(0), 5}, "rois");
  const Shape size = to_shape(per_axis(call, "pooled_shape", 2, 1));
  const Bins rows = rounded_bins(call, regions, 0, size[0]);
  const Bins columns = rounded_bins(call, regions, 1, size[1]);
  const Expr pixels = flatten(channels_last(x), 0, 3);
  const Expr images = along_axis(cast(pick(regions, 1, 0), kIndex), 0, 3);
  const auto add = [&](Expr total, Expr row, Expr column, const Inner& inner) {
    const auto place = [&](const Bins& bins, Expr offset, const Dim& extent) {
      return minimum(cast(inner(bins.start) + offset, kIndex), extent - 1);
    };
    const Expr pixel = (inner(images) * x.dim(2) + place(rows, row, x.dim(2))) * x.dim(3) +
                       place(columns, column, x.dim(3));
    const Expr counts = (row < inner(rows.samples)) & (column < inner(columns.samples));
    return where(unsqueeze(counts, 3), maximum(total, gather(inner(pixels), pixel, 0)), total);
  };
  const Expr first =
      broadcast(call.scalar(x.dtype(), kLowest), join({{regions.dim(0)}, size, {x.dim(1)}}));
  const Expr total = over_samples(call, first, {rows.samples, columns.samples}, add);
  return cast(channels_first(where(equals(total, kLowest), 0, total)), call.input(0).dtype());
}

constexpr Operator kOperators[] = {
    {"AffineGrid", 20, 2, "align_corners", affine_grid},
    {"Col2Im", 18, 3, "dilations pads strides", col2im},
    {"DeformConv", 19, 5, "dilations group kernel_shape offset_group pads strides", deform_conv},
    {"MaxRoiPool", 1, 2, "pooled_shape spatial_scale", max_roi_pool},
    {"MaxUnpool", 9, 3, "kernel_shape pads strides", max_unpool},
    {"RoiAlign", 10, 3,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
     roi_align},
};

}  // namespace

Family vision_operators() { return {"Regions and grids", kOperators}; }

}  // namespace ingot::onnx
