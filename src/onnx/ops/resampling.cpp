// Each output is a weighted sum of its neighbours in the input. Resize takes one axis at a time.
#include <cmath>

#include "onnx/operators.h"

namespace ingot::onnx {
namespace {

constexpr DType kReal = DType::kFloat32;
/// Before opset 11, positions round up when shrinking and down when enlarging.
constexpr const char* kOldRounding = "old";

/// The scale is a fraction, so that a position which should be whole comes out whole.
struct Stretch {
  int axis;
  Dim length;
  Expr numerator;
  Expr denominator;
};

struct Settings {
  std::string mode;
  std::string coordinates;
  std::string rounding;
  /// The starts of the region along each stretched axis, then the ends.
  std::optional<Expr> region;
};

Expr real_size(const Call& call, const Dim& size) { return cast(call.size_scalar(size), kReal); }

Dim whole(const Call& call, Expr x) {
  return call.not_negative(call.size(cast(apply(Op::kFloor, x), DType::kInt64), "a size"),
                           "a size");
}

std::vector<Stretch> by_scales(const Call& call, const std::vector<int>& axes, Expr scales) {
  require_shape(scales, {std::ssize(axes)}, "scales");
  std::vector<Stretch> stretches;
  for (const int axis : axes) {
    const Expr scale = pick(cast(scales, kReal), 0, std::ssize(stretches));
    const Dim length = whole(call, real_size(call, call.input(0).dim(axis)) * scale);
    stretches.push_back({axis, length, scale, call.scalar(kReal, 1)});
  }
  return stretches;
}

std::vector<Stretch> by_sizes(const Call& call, const std::vector<int>& axes, const Shape& sizes) {
  check_length("sizes", sizes.size(), axes.size());
  const Expr x = call.input(0);
  std::vector<Stretch> stretches;
  for (const int axis : axes) {
    const Dim length = call.not_negative(sizes[stretches.size()], "a size");
    stretches.push_back({axis, length, real_size(call, length), real_size(call, x.dim(axis))});
  }
  const std::string policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch" || axes.empty()) return stretches;

  Expr scale = stretches[0].numerator / stretches[0].denominator;
  for (const Stretch& each : stretches) {
    scale = apply(policy == "not_larger" ? Op::kMin : Op::kMax, scale,
                  each.numerator / each.denominator);
  }
  for (Stretch& each : stretches) {
    each = {each.axis, whole(call, each.denominator * scale + 0.5), scale, call.scalar(kReal, 1)};
  }
  return stretches;
}

/// Where each output lies among the `size` inputs. `index` is the stretch's place in the region.
Expr source_positions(const Call& call, const Settings& settings, const Stretch& stretch,
                      const Dim& size, int index) {
  const std::string& mode = settings.coordinates;
  const Expr at = cast(call.iota(stretch.length), kReal);
  const auto unscaled = [&](Expr x) { return x * stretch.denominator / stretch.numerator; };
  const Expr is_single = equals(call.size_scalar(stretch.length), 1);
  const Dim gaps = max(stretch.length - 1, 1);
  if (mode == "asymmetric") return unscaled(at);
  if (mode == "align_corners") return at * (size - 1) / gaps;
  if (mode == "tf_half_pixel_for_nn") return unscaled(at + 0.5);
  if (mode == "tf_crop_and_resize") {
    const Expr start = pick(*settings.region, 0, index);
    const Expr span =
        pick(*settings.region, 0, floor_div(settings.region->dim(0), 2) + index) - start;
    return start * (size - 1) +
           where(is_single, span * (size - 1) * 0.5, at * span * (size - 1) / gaps);
  }
  const Expr centered = unscaled(at + 0.5) - 0.5;
  if (mode == "pytorch_half_pixel") return where(is_single, 0, centered);
  if (mode == "half_pixel") return centered;
  return centered + (size - unscaled(real_size(call, stretch.length))) * 0.5;
}

Expr nearest(Expr at, const std::string& rounding, const Stretch& stretch) {
  if (rounding == kOldRounding) {
    return where(stretch.numerator < 1, apply(Op::kCeil, at), apply(Op::kFloor, at));
  }
  if (rounding == "round_prefer_floor") return apply(Op::kCeil, at - 0.5);
  if (rounding == "round_prefer_ceil") return apply(Op::kFloor, at + 0.5);
  return apply(rounding == "floor" ? Op::kFloor : Op::kCeil, at);
}

Expr gather_clamped(Expr x, Expr at, int axis) {
  return gather(x, clamp(cast(at, DType::kInt64), 0, x.dim(axis) - 1), axis);
}

Expr cubic_weight(Expr d, double a) {
  const Expr near = ((a + 2) * d - (a + 3)) * d * d + 1;
  const Expr far = (((d - 5) * d + 8) * d - 4) * a;
  return where(d <= 1, near, where(d < 2, far, 0));
}

/// The share of the input at `place` in the output at `at`. `width` stretches the filter.
Expr tap_weight(const Call& call, Expr place, Expr at, const Term& width, const Dim& size) {
  const Expr distance = apply(Op::kAbs, place - at) / width;
  const Expr weight = call.text("mode") == "cubic"
                          ? cubic_weight(distance, call.real("cubic_coeff_a", -0.75F))
                          : maximum(1 - distance, 0);
  return call.flag("exclude_outside") ? where((place >= 0) & (place < size), weight, 0) : weight;
}

/// Shrinking widens the filter, so its taps lie along an axis of their own.
Expr interpolate_smoothly(const Call& call, Expr x, Expr at, const Stretch& stretch, int radius) {
  using Kind = ir::Reduce::Kind;
  const Dim& size = x.dim(stretch.axis);
  const Expr width = maximum(stretch.denominator / stretch.numerator, 1);
  const Dim reach = whole(call, apply(Op::kCeil, minimum(width, size + 1) * radius));
  const Expr center = unsqueeze(at, 1);
  const Expr place = apply(Op::kFloor, center) + cast(call.iota(2 * reach) + (1 - reach), kReal);
  Expr weights = tap_weight(call, place, center, width, size);
  weights = cast(weights / reduce(weights, Kind::kSum, {1}), x.dtype());
  const Shape spread = join({weights.shape(), Shape(x.rank() - 1 - stretch.axis, 1)});
  const Expr terms = gather_clamped(x, place, stretch.axis) * reshape(weights, spread);
  return squeeze(reduce(terms, Kind::kSum, {stretch.axis + 1}), {stretch.axis + 1});
}

Expr interpolate(const Call& call, Expr x, Expr at, const Stretch& stretch, bool is_cubic) {
  const int radius = is_cubic ? 2 : 1;
  if (call.flag("antialias")) return interpolate_smoothly(call, x, at, stretch, radius);
  const auto along = [&](Expr y) { return along_axis(cast(y, x.dtype()), stretch.axis, x.rank()); };
  const Expr left = apply(Op::kFloor, at);
  std::optional<Expr> sum;
  std::optional<Expr> total_weight;
  for (int tap = 1 - radius; tap <= radius; ++tap) {
    const Expr place = left + tap;
    const Expr weight = tap_weight(call, place, at, 1, x.dim(stretch.axis));
    const Expr term = gather_clamped(x, place, stretch.axis) * along(weight);
    sum = sum ? *sum + term : term;
    total_weight = total_weight ? *total_weight + weight : weight;
  }
  return call.flag("exclude_outside") ? *sum / along(*total_weight) : *sum;
}

bool changes_nothing(const Call& call, const Settings& settings, const Stretch& stretch) {
  if (settings.region || stretch.length != call.input(0).dim(stretch.axis)) return false;
  if (settings.coordinates == "tf_half_pixel_for_nn") return false;
  // A scale can be a little over 1 and still leave the length as it is.
  const auto scale = call.known_reals(stretch.numerator / stretch.denominator);
  return !scale || scale->front() == 1;
}

Expr resample(const Call& call, const Settings& settings, const std::vector<Stretch>& stretches) {
  const Expr given = call.input(0);
  const bool is_nearest = settings.mode == "nearest";
  Expr x = is_nearest || given.dtype() == DType::kFloat64 ? given : cast(given, kReal);
  std::optional<Expr> outside;
  for (int index = 0; index < std::ssize(stretches); ++index) {
    const Stretch& stretch = stretches[index];
    if (changes_nothing(call, settings, stretch)) continue;
    const Dim size = x.dim(stretch.axis);
    const Expr at = source_positions(call, settings, stretch, size, index);
    x = is_nearest ? gather_clamped(x, nearest(at, settings.rounding, stretch), stretch.axis)
                   : interpolate(call, x, at, stretch, settings.mode == "cubic");
    if (!settings.region) continue;
    const Expr beyond = along_axis((at < 0) | (at > size - 1), stretch.axis, x.rank());
    outside = outside ? *outside | beyond : beyond;
  }
  if (outside) x = where(*outside, call.real("extrapolation_value", 0), x);
  return cast(x.dtype() == given.dtype() || is_float(given.dtype()) ? x : apply(Op::kRound, x),
              given.dtype());
}

/// Upsample, and Resize before opset 11.
Outputs upsample(Call& call) {
  const Expr scales = call.has("scales") ? call.list(call.reals("scales")) : call.floats(1);
  const Settings settings{call.choice("mode", {"nearest", "linear", "bilinear"}), "asymmetric",
                          kOldRounding};
  return resample(call, settings, by_scales(call, axis_range(0, call.input(0).rank()), scales));
}

Outputs resize(Call& call) {
  if (call.opset() < 11) return upsample(call);
  const int rank = call.input(0).rank();
  const std::vector<int> axes =
      call.has("axes") ? to_axes(call.integers("axes"), rank) : axis_range(0, rank);
  Settings settings{
      call.choice("mode", {"nearest", "linear", "cubic"}),
      call.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})};
  if (settings.coordinates == "tf_crop_and_resize") {
    settings.region = cast(call.floats(1), kReal);
    require_shape(*settings.region, {2 * std::ssize(axes)}, "roi");
  }
  const auto is_given = [&](int index) {
    return call.has_input(index) && element_count(call.input(index).shape()) != 0;
  };
  if (is_given(2) == is_given(3)) fail(ErrorCode::kInvalidNode, "expected either scales or sizes");
  return resample(
      call, settings,
      is_given(2) ? by_scales(call, axes, call.floats(2)) : by_sizes(call, axes, call.sizes(3)));
}

/// One neighbour along one axis.
struct Tap {
  Expr place;
  Expr weight;
};

/// Mirrors a position into the axis, whose edges are the centres or the far sides of its ends.
Expr reflect(Expr at, const Dim& size, bool corners) {
  const double margin = corners ? 0 : 0.5;
  const Dim span = corners ? size - 1 : size;
  const Expr phase = (at + margin) % max(2 * span, 1);
  return minimum(phase, 2 * span - phase) - margin;
}

/// `grid` runs from -1 to 1 across the axis.
std::vector<Tap> grid_taps(const Call& call, Expr grid, const Dim& size) {
  const std::string mode =
      call.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const std::string padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool corners = call.flag("align_corners");
  const bool is_cubic = mode.ends_with("cubic");
  const auto confine = [&](Expr at) {
    if (padding == "zeros") return at;
    return clamp(padding == "reflection" ? reflect(at, size, corners) : at, 0, size - 1);
  };
  Expr at = corners ? (grid + 1) * 0.5 * (size - 1) : ((grid + 1) * size - 1) * 0.5;
  if (!is_cubic) at = confine(at);
  if (mode == "nearest") {
    return {{cast(apply(Op::kRound, at), DType::kInt64), call.scalar(at.dtype(), 1)}};
  }
  const Expr left = apply(Op::kFloor, at);
  std::vector<Tap> taps;
  for (const int offset : is_cubic ? axis_range(-1, 3) : axis_range(0, 2)) {
    const Expr distance = apply(Op::kAbs, offset - (at - left));
    taps.push_back({cast(is_cubic ? confine(left + offset) : left + offset, DType::kInt64),
                    is_cubic ? cubic_weight(distance, -0.75) : 1 - distance});
  }
  return taps;
}

/// Sums over the taps of the spatial axes that `at` does not have yet.
Expr sum_of_taps(Expr x, const std::vector<std::vector<Tap>>& taps, std::vector<Expr> at) {
  if (std::ssize(at) == x.rank()) return fetch(x, at, Op::kFetchOrZero);
  std::optional<Expr> sum;
  for (const Tap& tap : taps[at.size() - 2]) {
    at.push_back(tap.place);
    const Expr term = sum_of_taps(x, taps, at) * cast(tap.weight, x.dtype());
    at.pop_back();
    sum = sum ? *sum + term : term;
  }
  return *sum;
}

Outputs grid_sample(Call& call) {
  constexpr int kMaxSpatialAxes = 4;
  const Expr x = widened(call.floats(0, 3));
  const Expr grid = widened(call.floats(1, x.rank()));
  const int count = x.rank() - 2;
  if (count > kMaxSpatialAxes) {
    fail(ErrorCode::kUnsupportedNodeShape, "it has {} spatial axes, and the limit is {}", count,
         kMaxSpatialAxes);
  }
  require_shape(grid, join({{x.dim(0)}, grid.dims(1, count + 1), {count}}), "the grid");
  std::vector<std::vector<Tap>> taps;
  for (const int axis : axis_range(0, count)) {
    // The grid lists the last axis first.
    const Expr along = unsqueeze(pick(grid, count + 1, count - 1 - axis), 1);
    taps.push_back(grid_taps(call, along, x.dim(axis + 2)));
  }
  const Expr batch = call.iota(grid.dim(0), 0, x.rank());
  return cast(sum_of_taps(x, taps, {batch, positions(x, 1)}), call.input(0).dtype());
}

constexpr Operator kOperators[] = {
    {"GridSample", 16, 2, "align_corners mode padding_mode", grid_sample,
     "Up to four spatial axes."},
    {"Resize", 10, 4,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
     resize},
    {"Upsample", 7, 2, "mode scales", upsample},
};

}  // namespace

Family resampling_operators() { return {"Resampling", kOperators}; }

}  // namespace ingot::onnx
