// A transposed convolution: one product gives what each input pixel adds through each tap, and then
// each line of the output collects its share.
#include <algorithm>
#include <utility>

#include "cpu/product.h"
#include "cpu/steps/steps.h"

namespace ingot::cpu {
namespace {

/// A matrix for each tap of each group.
Packing describe_weights(const View& weights, std::int64_t groups, Target target) {
  const std::int64_t depth = weights.shape.back();
  const std::int64_t taps = count_of(weights.shape, 1, weights.shape.size() - 1);
  const std::int64_t columns = weights.shape[0] / groups;
  Packing packing = packing_for(target, {}, 1, depth, columns, 1);
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    for (std::int64_t group = 0; group < groups; ++group) {
      packing.matrices.push_back({(group * columns * taps + tap) * depth, 1, taps * depth});
    }
  }
  return packing;
}

class ConvTranspose {
 public:
  ConvTranspose(Binder& binder, const plan::Step& step, const PackedOperand& weights)
      : conv_(std::get<ir::ConvTranspose>(step.primitive)),
        add_(elementwise_kernels(binder.target()).find(ir::Op::kAdd)),
        x_(binder, binder.view(step.inputs[0])),
        out_shape_(binder.view(step.outputs[0]).shape),
        pad_before_(evaluate(conv_.window.pad_before, binder.symbols())),
        axes_(std::ssize(conv_.window.size)),
        taps_(count_of(conv_.window.size)),
        pixels_(count_of(x_.view().shape, 0, axes_ + 1)),
        terms_(binder.shared({taps_, pixels_, out_shape_.back()})),
        product_(binder, Epilogue(terms_), describe_product(), weights.bind(binder)),
        epilogue_(binder, step, {.anything = false}) {}

  void operator()(const Frame& frame) const {
    x_.prepare(frame);
    product_.run(frame, frame.data(x_.view()));
    const std::int64_t width = out_shape_[axes_];
    const std::int64_t channels = out_shape_.back();
    const std::int64_t strip = std::min(width, divide_up(4096, channels));
    const std::int64_t strips = divide_up(width, strip);
    const std::int64_t count = count_of(out_shape_, 0, axes_) * strips;
    frame.pool.run_ranges(count, strip * (8 + channels), [&](auto begin, auto end, int thread) {
      for (std::int64_t i = begin; i < end; ++i) {
        const std::int64_t first = i % strips * strip;
        const Region region{i / strips * width + first, std::min(strip, width - first), 0,
                            channels};
        collect(frame, i / strips, first, region);
        epilogue_.complete(frame, thread, region);
      }
    });
  }

 private:
  ProductShape describe_product() const {
    const View& x = x_.view();
    ProductShape shape;
    shape.depth = x.shape.back() / conv_.groups;
    shape.set_rows(x.shape, x.strides, axes_ + 1);
    for (std::int64_t i = 0; i < taps_ * conv_.groups; ++i) {
      const std::int64_t group = i % conv_.groups;
      shape.matrices.push_back({group * shape.depth, i, i / conv_.groups * pixels_,
                                group * out_shape_.back() / conv_.groups});
    }
    return shape;
  }

  /// The line of the input that reaches `line` of the output through `tap`, or -1.
  std::int64_t source_line(std::int64_t line, std::int64_t tap) const {
    const ir::Window& window = conv_.window;
    const Extents& shape = x_.view().shape;
    std::int64_t source = 0;
    std::int64_t lines = 1;
    for (std::int64_t axis = axes_ - 2; axis >= 0; --axis) {
      tap /= window.size[axis + 1];
      const std::int64_t place = line % out_shape_[axis + 1] + pad_before_[axis] -
                                 tap % window.size[axis] * window.dilations[axis];
      const std::int64_t stride = window.strides[axis];
      if (place < 0 || place % stride != 0 || place / stride >= shape[axis + 1]) return -1;
      source += place / stride * lines;
      lines *= shape[axis + 1];
      line /= out_shape_[axis + 1];
    }
    return source + line * lines;
  }

  /// Sums the region, which starts at pixel `first` of `line`.
  void collect(const Frame& frame, std::int64_t line, std::int64_t first,
               const Region& region) const {
    const ir::Window& window = conv_.window;
    const std::int64_t channels = region.columns;
    const std::int64_t length = x_.view().shape[axes_];
    const std::int64_t stride = window.strides.back();
    float* out = epilogue_.result(frame) + region.row * channels;
    std::fill_n(out, region.rows * channels, 0.0F);
    for (std::int64_t tap = 0; tap < taps_; ++tap) {
      const std::int64_t source = source_line(line, tap);
      const std::int64_t shift =
          tap % window.size.back() * window.dilations.back() - pad_before_.back() - first;
      const auto first_reaching = [&](std::int64_t pixel) {
        return std::min(divide_up(std::max<std::int64_t>(pixel - shift, 0), stride), length);
      };
      const std::int64_t begin = first_reaching(0);
      const std::int64_t count = first_reaching(region.rows) - begin;
      if (source < 0 || count == 0) continue;
      float* sums = out + (begin * stride + shift) * channels;
      const float* terms =
          frame.data(terms_) + (tap * pixels_ + source * length + begin) * channels;
      const TileSource so_far{sums, stride * channels};
      add_({count, channels, {so_far, {terms, channels}, so_far}, sums, so_far.stride});
    }
  }

  ir::ConvTranspose conv_;
  TileOp add_;
  ContiguousRows x_;
  Extents out_shape_;
  Extents pad_before_;
  std::int64_t axes_;
  std::int64_t taps_;
  std::int64_t pixels_;
  View terms_;
  Product product_;
  Epilogue epilogue_;
};

}  // namespace

Kernel compile_conv_transpose(const plan::Step& step, Compiler& compiler) {
  const PackedOperand weights(
      compiler, step.inputs[1],
      [groups = std::get<ir::ConvTranspose>(step.primitive).groups, target = compiler.target()](
          const View& view) { return describe_weights(view, groups, target); });
  return {"GEMM and sum", [&step, weights](Binder& binder) -> Task {
            return ConvTranspose(binder, step, weights);
          }};
}

}  // namespace ingot::cpu
