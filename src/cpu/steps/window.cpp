// Depthwise convolution and pooling, a line of the output at a time.
#include "cpu/simd/window.h"

#include <algorithm>
#include <utility>

#include "cpu/epilogue.h"
#include "cpu/steps/conv.h"
#include "cpu/steps/steps.h"

namespace ingot::cpu {
namespace {

/// The window along one spatial axis.
struct Axis {
  std::int64_t length, size, step, dilation, before, after;

  std::int64_t position(std::int64_t output, std::int64_t tap) const {
    return output * step - before + tap * dilation;
  }
  /// How many taps a mean divides by.
  float counted_taps(std::int64_t output, bool with_padding) const {
    std::int64_t count = 0;
    for (std::int64_t tap = 0; tap < size; ++tap) {
      const std::int64_t place = position(output, tap);
      count += (with_padding ? place < length + after : place >= 0 && place < length) ? 1 : 0;
    }
    return static_cast<float>(count);
  }
};

class LineWalker {
 public:
  /// Bytes go four at a time.
  LineWalker(Binder& binder, const plan::Step& step, const ir::Window& window)
      : words_(binder, binder.view(step.inputs[0]), {is_integer(step.inputs[0].dtype) ? 4 : 1}, 1),
        input_(binder, words_.view()),
        x_(input_.view()),
        out_shape_(binder.view(step.outputs[0]).shape) {
    if (is_integer(step.inputs[0].dtype)) out_shape_.back() = x_.shape.back();
    for (std::size_t i = 0; i < window.size.size(); ++i) {
      axes_.push_back({x_.shape[i + 1], window.size[i], window.strides[i], window.dilations[i],
                       window.pad_before[i].evaluate(binder.symbols()),
                       window.pad_after[i].evaluate(binder.symbols())});
    }
    taps_ = count_of(window.size);
    lines_ = binder.local(taps_ / axes_.back().size * std::int64_t{sizeof(InputLine)});
  }

  /// Calls `compute(line, region, thread)`, where the line lacks only its output.
  template <class Compute>
  void run(const Frame& frame, const float* weights, std::int64_t weight_stride,
           const Compute& compute) const {
    words_.prepare(frame);
    input_.prepare(frame);
    const Axis& along = axes_.back();
    const std::int64_t channels = out_shape_.back();
    const std::int64_t width = out_shape_.end()[-2];
    const std::int64_t lines = count_of(out_shape_, 0, axes_.size());
    // Too few lines for the threads are cut shorter.
    const std::int64_t cuts = std::min(divide_up(2 * frame.pool.size(), lines), width);
    const std::int64_t cycles = 100 + width / cuts * divide_up(channels, 16) * (taps_ + 2);
    frame.pool.run_ranges(lines * cuts, cycles, [&](auto begin, auto end, int thread) {
      auto* inputs = frame.data<InputLine>(lines_, thread);
      for (std::int64_t i = begin; i < end; ++i) {
        const std::int64_t first = width * (i % cuts) / cuts;
        const std::int64_t count = width * (i % cuts + 1) / cuts - first;
        const std::int64_t skipped = std::max<std::int64_t>(along.position(first, 0), 0);
        const std::int64_t stride = x_.strides.end()[-2];
        const InputLine origin{frame.data(x_) + skipped * stride, weights};
        WindowLine line{
            .lines = inputs,
            .line_count = find_lines(i / cuts, origin, along.size * weight_stride, inputs),
            .in_width = along.length - skipped,
            .in_stride = stride,
            .weight_stride = weight_stride,
            .channels = channels,
            .size = along.size,
            .step = along.step,
            .dilation = along.dilation,
            .pad_before = skipped - along.position(first, 0),
            .out_width = count,
            .out_stride = channels};
        compute(line, Region{i / cuts * width + first, count, 0, channels}, thread);
      }
    });
  }

  /// What a mean divides by: a factor for each line of the output, and one for each pixel of a
  /// line.
  std::pair<std::vector<float>, std::vector<float>> divisors(bool with_padding) const {
    std::vector<float> lines(count_of(out_shape_, 0, axes_.size()), 1);
    for (std::int64_t line = 0; line < std::ssize(lines); ++line) {
      for (std::int64_t i = std::ssize(axes_) - 2, rest = line; i >= 0;
           rest /= out_shape_[i-- + 1]) {
        lines[line] *= axes_[i].counted_taps(rest % out_shape_[i + 1], with_padding);
      }
    }
    std::vector<float> pixels(out_shape_.end()[-2]);
    for (std::int64_t x = 0; x < std::ssize(pixels); ++x) {
      pixels[x] = axes_.back().counted_taps(x, with_padding);
    }
    return {std::move(lines), std::move(pixels)};
  }

 private:
  /// Lists the lines of the input under one of the output, and returns their number.
  std::int64_t find_lines(std::int64_t line, const InputLine& origin, std::int64_t line_weights,
                          InputLine* found) const {
    std::int64_t count = 0;
    for (std::int64_t tap = 0; tap < taps_ / axes_.back().size; ++tap) {
      std::int64_t offset = 0;
      std::int64_t rest = line;
      bool inside = true;
      for (std::int64_t i = std::ssize(axes_) - 2, taps = tap; i >= 0; --i) {
        const std::int64_t place =
            axes_[i].position(rest % out_shape_[i + 1], taps % axes_[i].size);
        inside = inside && place >= 0 && place < axes_[i].length;
        offset += place * x_.strides[i + 1];
        rest /= out_shape_[i + 1];
        taps /= axes_[i].size;
      }
      if (!inside) continue;
      found[count++] = {origin.pixels + offset + rest * x_.strides[0],
                        origin.weights + tap * line_weights};
    }
    return count;
  }

  WordRows words_;
  ContiguousRows input_;
  View x_;
  Extents out_shape_;
  std::vector<Axis> axes_;
  std::int64_t taps_ = 0;
  Local lines_;
};

Task bind_pool(const plan::Step& step, Binder& binder) {
  const auto& pool = std::get<ir::Pool>(step.primitive);
  const LineWalker walker(binder, step, pool.window);
  const View out = binder.view(step.outputs[0]);
  const WindowKernels& kernels = window_kernels(binder.target());
  const auto kernel = out.dtype == DType::kUint8          ? kernels.max_of_uint8
                      : out.dtype == DType::kInt8         ? kernels.max_of_int8
                      : pool.kind == ir::Pool::Kind::kMax ? kernels.max
                                                          : kernels.mean;
  const auto divisors = walker.divisors(pool.kind == ir::Pool::Kind::kMeanWithPadding);
  return [=](const Frame& frame) {
    const std::int64_t width = std::ssize(divisors.second);
    walker.run(frame, nullptr, 0, [&](WindowLine& line, const Region& region, int) {
      line.out = frame.data(out) + region.row * region.columns;
      line.line_divisor = divisors.first[region.row / width];
      line.divisors = &divisors.second[region.row % width];
      kernel(line);
    });
  };
}

Task bind_depthwise(const plan::Step& step, const PackedOperand& packed, Binder& binder) {
  const LineWalker walker(binder, step, std::get<ir::Conv>(step.primitive).window);
  const PackedOperand::Bound weights = packed.bind(binder);
  const Epilogue epilogue(binder, step, Absorbs{});
  return [=, convolve = window_kernels(binder.target()).convolve](const Frame& frame) {
    walker.run(frame, weights.prepare(frame), weights.panels.stride_of(0),
               [&](WindowLine& line, const Region& region, int thread) {
                 line.out = epilogue.result(frame) + region.row * region.columns;
                 line.finish = epilogue.finish(frame, region.row, 0);
                 convolve(line);
                 epilogue.complete(frame, thread, region);
               });
  };
}

}  // namespace

Kernel compile_pool(const plan::Step& step) {
  return {"sliding window", [&step](Binder& binder) { return bind_pool(step, binder); }};
}

Kernel compile_depthwise(const plan::Step& step, Compiler& compiler) {
  const PackedOperand weights = pack_depthwise_weights(step, compiler);
  return {"depthwise",
          [&step, weights](Binder& binder) { return bind_depthwise(step, weights, binder); }};
}

}  // namespace ingot::cpu
