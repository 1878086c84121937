// A convolution as a product whose rows are windows, read in place from a padded input.
#include <optional>
#include <utility>

#include "cpu/product.h"
#include "cpu/steps/steps.h"

namespace ingot::cpu {
namespace {

Packing describe_weights(const View& weights, std::int64_t groups, Target target, int threads) {
  const std::int64_t depth = count_of(weights.shape, 1);
  const std::int64_t columns = weights.shape[0] / groups;
  Packing packing{Panels(target, depth, columns, threads)};
  for (std::int64_t group = 0; group < groups; ++group) {
    packing.matrices.push_back({group * columns * depth, 1, depth});
  }
  return packing;
}

/// `x` is padded already.
ProductShape describe_product(const ir::Conv& conv, const View& x, const View& out) {
  const ir::Window& window = conv.window;
  const std::size_t axes = window.size.size();
  const std::int64_t channels = x.shape.back() / conv.groups;
  Extents pixel_strides = x.strides;
  Extents tap_strides(axes);
  for (std::size_t axis = 0; axis < axes; ++axis) {
    pixel_strides[axis + 1] *= window.strides[axis];
    tap_strides[axis] = x.strides[axis + 1] * window.dilations[axis];
  }

  ProductShape shape;
  shape.set_rows(out.shape, pixel_strides, axes + 1);
  // Taps that follow one another in memory make one segment.
  shape.depth = channels;
  std::size_t apart = axes;
  while (apart > 0 && (window.size[apart - 1] == 1 || tap_strides[apart - 1] == shape.depth)) {
    shape.depth *= window.size[--apart];
  }
  shape.segment_offsets = offsets_of(window.size, tap_strides, apart);
  for (std::int64_t group = 0; group < conv.groups; ++group) {
    shape.matrices.push_back({group * channels, group, 0, group * out.shape.back() / conv.groups});
  }
  return shape;
}

Task bind_conv(const plan::Step& step, const PackedOperand& weights, Binder& binder) {
  const auto& conv = std::get<ir::Conv>(step.primitive);
  View x = binder.view(step.inputs[0]);
  Extents before(x.shape.size());
  Extents padded = x.shape;
  for (std::size_t axis = 0; axis < conv.window.size.size(); ++axis) {
    before[axis + 1] = conv.window.pad_before[axis].evaluate(binder.symbols());
    padded[axis + 1] += before[axis + 1] + conv.window.pad_after[axis].evaluate(binder.symbols());
  }
  std::optional<PaddedCopy> copy;
  if (padded != x.shape || (x.strides.back() != 1 && x.shape.back() > 1)) {
    const View source = std::exchange(x, binder.shared(padded));
    copy.emplace(binder.target(), source, x, before);
  }
  Product product(binder, Epilogue(binder, step, Product::kAbsorbs),
                  describe_product(conv, x, binder.view(step.outputs[0])), weights.bind(binder));
  return [x, copy = std::move(copy), product = std::move(product)](const Frame& frame) {
    constexpr float kZero = 0;
    if (copy) copy->run(frame, &kZero);
    product.run(frame, frame.data(x));
  };
}

}  // namespace

Kernel compile_conv(const plan::Step& step, Compiler& compiler) {
  const std::int64_t groups = std::get<ir::Conv>(step.primitive).groups;
  const Shape& shape = step.inputs[1].layout.shape;
  if (groups > 1 && shape.front() == groups && shape.back() == 1) {
    return compile_depthwise(step, compiler);
  }
  if (std::optional<Kernel> winograd = compile_winograd(step, compiler)) return *winograd;
  const PackedOperand weights(
      compiler, step.inputs[1],
      [groups, target = compiler.target(), threads = compiler.threads()](const View& view) {
        return describe_weights(view, groups, target, threads);
      });
  return {"implicit GEMM",
          [&step, weights](Binder& binder) { return bind_conv(step, weights, binder); }};
}

}  // namespace ingot::cpu
