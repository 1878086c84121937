// A convolution as a product whose rows are windows.
#include "cpu/steps/conv.h"

#include <utility>

#include "cpu/steps/steps.h"

namespace ingot::cpu {
namespace {

/// So few channels are read from their planes, since putting them together would cost more.
constexpr std::int64_t kMostPlanes = 4;

View planar_scratch(Binder& binder, const Extents& shape) {
  View view = binder.shared(shape);
  for (std::int64_t& stride : view.strides) stride /= shape.back();
  view.strides.back() = count_of(shape, 0, shape.size() - 1);
  return view;
}

}  // namespace

bool is_depthwise(const plan::Step& step) {
  const std::int64_t groups = std::get<ir::Conv>(step.primitive).groups;
  const Shape& shape = step.inputs[1].layout.shape;
  return groups > 1 && shape.front() == groups && shape.back() == 1;
}

PackedOperand pack_conv_weights(const plan::Step& step, Compiler& compiler, int sharers) {
  const std::int64_t groups = std::get<ir::Conv>(step.primitive).groups;
  const WordFormat format = format_of(step, compiler.target());
  return {compiler, step.inputs[1], [=, target = compiler.target()](const View& weights) {
            const std::int64_t depth = count_of(weights.shape, 1);
            const std::int64_t columns = weights.shape[0] / groups;
            Packing packing =
                packing_for(target, format, count_of(weights.shape, 1, weights.shape.size() - 1),
                            weights.shape.back(), columns, groups == 1 ? sharers : 1);
            for (std::int64_t group = 0; group < groups; ++group) {
              packing.matrices.push_back({group * columns * depth, 1, depth});
            }
            return packing;
          }};
}

PackedOperand pack_depthwise_weights(const plan::Step& step, Compiler& compiler) {
  return {compiler, step.inputs[1], [target = compiler.target()](const View& weights) {
            Panels panels(target, count_of(weights.shape, 1), weights.shape[0], 1);
            panels.count = 1;
            return Packing{panels, {{0, 1, panels.depth}}};
          }};
}

Windows::Windows(Binder& binder, const plan::Step& step)
    : words_(binder, binder.view(step.inputs[0]), format_of(step, binder.target()),
             std::get<ir::Conv>(step.primitive).groups),
      zeros_(format_of(step, binder.target()).zeros()),
      x_(words_.view()) {
  const ir::Window& window = std::get<ir::Conv>(step.primitive).window;
  Extents before(x_.shape.size());
  Extents padded = x_.shape;
  for (std::size_t axis = 0; axis < window.size.size(); ++axis) {
    before[axis + 1] = window.pad_before[axis].evaluate(binder.symbols());
    padded[axis + 1] += before[axis + 1] + window.pad_after[axis].evaluate(binder.symbols());
  }
  const bool together = x_.strides.back() == 1 || x_.shape.back() <= 1;
  const bool planar = !together && x_.shape.back() <= kMostPlanes;
  if (padded == x_.shape && (together || planar)) return;
  const View source =
      std::exchange(x_, planar ? planar_scratch(binder, padded) : binder.shared(padded));
  copy_.emplace(binder.target(), source, x_, before);
}

const float* Windows::prepare(const Frame& frame) const {
  words_.prepare(frame);
  if (copy_) copy_->run(frame, &zeros_);
  return frame.data(x_);
}

ProductShape Windows::shape(const Binder& binder, const plan::Step& step) const {
  const auto& conv = std::get<ir::Conv>(step.primitive);
  const Extents out = binder.view(step.outputs[0]).shape;
  const std::size_t axes = conv.window.size.size();
  Extents pixel_strides = x_.strides;
  Extents window = conv.window.size;
  Extents window_strides;
  for (std::size_t axis = 0; axis < axes; ++axis) {
    pixel_strides[axis + 1] *= conv.window.strides[axis];
    window_strides.push_back(x_.strides[axis + 1] * conv.window.dilations[axis]);
  }
  window.push_back(x_.shape.back() / conv.groups);
  window_strides.push_back(x_.strides.back());

  ProductShape shape;
  shape.set_rows(out, pixel_strides, axes + 1);
  // Elements that follow one another in memory make one segment.
  shape.depth = 1;
  std::size_t apart = window.size();
  while (apart > 0 && (window[apart - 1] <= 1 || window_strides[apart - 1] == shape.depth)) {
    shape.depth *= window[--apart];
  }
  if (apart > 0 && shape.depth > 0 && shape.depth < kShortestSegment) {
    shape.depth = 1;
    apart = window.size();
  }
  shape.segment_offsets = offsets_of(window, window_strides, apart);
  for (std::int64_t group = 0; group < conv.groups; ++group) {
    shape.matrices.push_back(
        {group * window.back() * x_.strides.back(), group, 0, group * out.back() / conv.groups});
  }
  return shape;
}

Kernel compile_conv(const plan::Step& step, Compiler& compiler) {
  if (is_depthwise(step) && is_float(step.inputs[0].dtype))
    return compile_depthwise(step, compiler);
  if (std::optional<Kernel> winograd = compile_winograd(step, compiler)) return *winograd;
  const int sharers = panel_sharers(compiler, compiler.usual_image(step.outputs[0]));
  const PackedOperand weights = pack_conv_weights(step, compiler, sharers);
  return {tactic_of(format_of(step, compiler.target()), "implicit GEMM"),
          [&step, weights](Binder& binder) -> Task {
            if (Task taps = bind_taps(step, weights, binder)) return taps;
            Windows windows(binder, step);
            Product product(binder, step, windows.shape(binder, step), weights.bind(binder));
            return [windows = std::move(windows), product = std::move(product)](
                       const Frame& frame) { product.run(frame, windows.prepare(frame)); };
          }};
}

}  // namespace ingot::cpu
