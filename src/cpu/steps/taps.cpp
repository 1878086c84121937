// A convolution whose windows lie mostly in the padding, as widely dilated ones do on a small
// image. Each tap is a product of its own, over only the pixels at which it is inside the input.
#include <algorithm>
#include <utility>

#include "cpu/steps/conv.h"

namespace ingot::cpu {
namespace {

/// Consecutive pixels of one image's output, and where a tap finds the first of them in the input.
struct Run {
  std::int64_t tap = 0;
  std::int64_t pixel = 0;
  std::int64_t pixels = 0;
  std::int64_t offset = 0;
};

struct Geometry {
  /// The outputs along an axis at which a tap is inside the input.
  std::pair<std::int64_t, std::int64_t> inside(std::size_t axis, std::int64_t tap) const {
    const auto first_at = [&](std::int64_t position) {
      const std::int64_t distance = std::max<std::int64_t>(position - place(axis, tap, 0), 0);
      return std::min(divide_up(distance, window.strides[axis]), out[axis + 1]);
    };
    return {first_at(0), first_at(in[axis + 1])};
  }

  std::int64_t place(std::size_t axis, std::int64_t tap, std::int64_t output) const {
    return output * window.strides[axis] + tap * window.dilations[axis] - before[axis];
  }

  /// Of all the taps of all the outputs, the share that is inside along an axis.
  double share_inside(std::size_t axis) const {
    double count = 0;
    for (std::int64_t tap = 0; tap < window.size[axis]; ++tap) {
      const auto [begin, end] = inside(axis, tap);
      count += static_cast<double>(end - begin);
    }
    return count / static_cast<double>(window.size[axis] * out[axis + 1]);
  }

  /// Adds the runs that share `start` along the earlier axes.
  void add_runs(const Extents& strides, std::size_t axis, Run start, std::vector<Run>& runs) const {
    const bool is_last = axis + 1 == window.size.size();
    for (std::int64_t tap = 0; tap < window.size[axis]; ++tap) {
      const auto [begin, end] = inside(axis, tap);
      for (std::int64_t i = begin; i < (is_last ? std::min(begin + 1, end) : end); ++i) {
        const Run run{start.tap * window.size[axis] + tap, start.pixel * out[axis + 1] + i, end - i,
                      start.offset + place(axis, tap, i) * strides[axis + 1]};
        is_last ? runs.push_back(run) : add_runs(strides, axis + 1, run, runs);
      }
    }
  }

  const ir::Window& window;
  Extents before;
  Extents in;
  Extents out;
};

class Taps {
 public:
  Taps(Binder& binder, const plan::Step& step, const Geometry& geometry, PackedOperand::Bound b)
      : gemm_(&b.format.kernel(binder.target())),
        x_(binder, binder.view(step.inputs[0])),
        b_(std::move(b)),
        epilogue_(binder, step, {.residual = true}),
        pixels_(count_of(geometry.out, 1, geometry.out.size() - 1)),
        pixel_stride_(x_.view().strides.end()[-2] * geometry.window.strides.back()) {
    geometry.add_runs(x_.view().strides, 0, {}, runs_);
    // A tap's weights then stay in the cache until it is done.
    std::ranges::stable_sort(runs_, {}, &Run::tap);
  }

  void operator()(const Frame& frame) const {
    x_.prepare(frame);
    const float* b = b_.prepare(frame);
    frame.pool.run(x_.view().shape[0] * b_.panels.count, [&](std::int64_t index, int thread) {
      run_panel(frame, thread, b, index / b_.panels.count, index % b_.panels.count);
    });
  }

 private:
  void run_panel(const Frame& frame, int thread, const float* b, std::int64_t image,
                 std::int64_t panel) const {
    const View& x = x_.view();
    const Panels& panels = b_.panels;
    const Region region{image * pixels_, pixels_, panels.first_column(panel),
                        panels.columns_in(panel)};
    const Finish finish = epilogue_.finish(frame, region.row, region.column);
    // With no depth, a product only starts the sums from the bias, or finishes them.
    PanelProduct whole{.rows = pixels_,
                       .columns = static_cast<int>(region.columns),
                       .a = frame.data(x),
                       .b = b,
                       .c = epilogue_.result(frame) + region.row * panels.columns + region.column,
                       .c_stride = panels.columns,
                       .finish = {.bias = finish.bias}};
    gemm_->multiply(whole);
    for (const Run& run : runs_) {
      gemm_->multiply(
          {.rows = run.pixels,
           .columns = whole.columns,
           .a = frame.data(x) + image * x.strides[0] + run.offset,
           .a_stride = pixel_stride_,
           .depth = x.shape.back(),
           .b = b + panels.offset(panel) + run.tap * x.shape.back() * panels.stride_of(panel),
           .c = whole.c + run.pixel * whole.c_stride,
           .c_stride = whole.c_stride,
           .accumulate = true});
    }
    whole.accumulate = true;
    whole.finish = finish;
    gemm_->multiply(whole);
    epilogue_.complete(frame, thread, region);
  }

  const GemmKernel* gemm_;
  ContiguousRows x_;
  PackedOperand::Bound b_;
  Epilogue epilogue_;
  /// Of each image's output.
  std::int64_t pixels_;
  std::int64_t pixel_stride_;
  std::vector<Run> runs_;
};

}  // namespace

Task bind_taps(const plan::Step& step, const PackedOperand& weights, Binder& binder) {
  // Each run pays for its own tiles, and for reading and writing its sums.
  constexpr double kMostShare = 0.6;
  constexpr std::int64_t kShortestLine = 6;
  constexpr std::int64_t kLeastChannels = 32;
  const auto& conv = std::get<ir::Conv>(step.primitive);
  const Geometry geometry{conv.window, evaluate(conv.window.pad_before, binder.symbols()),
                          binder.view(step.inputs[0]).shape, binder.view(step.outputs[0]).shape};
  const std::size_t axes = conv.window.size.size();
  if (conv.groups != 1 || axes == 0 || step.inputs[0].dtype != DType::kFloat32 ||
      geometry.in.back() < kLeastChannels || geometry.out[axes] < kShortestLine)
    return nullptr;
  double share = 1;
  for (std::size_t axis = 0; axis < axes; ++axis) share *= geometry.share_inside(axis);
  if (share > kMostShare) return nullptr;
  return Taps(binder, step, geometry, weights.bind(binder));
}

}  // namespace ingot::cpu
