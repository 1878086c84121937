#include <array>

#include "cuda/codegen/epilogue.h"
#include "cuda/codegen/window.h"
#include "cuda/tactics/families.h"

namespace ingot::cuda {
namespace {

/// As `kernels/channelwise.cuh` numbers it, after the kinds of pooling.
constexpr int kDepthwise = 3;

bool is_depthwise(const Problem& problem) {
  const auto* conv = std::get_if<ir::Conv>(&problem.step.primitive);
  return conv != nullptr && conv->groups > 1 && is_float(problem.input(0).dtype) &&
         problem.input(0).layout.shape.back() == conv->groups &&
         problem.output().layout.shape.back() == conv->groups &&
         problem.input(1).dtype == problem.input(0).dtype && problem.whole_weight(problem.input(1));
}

/// Whether neighbouring pixels read the same inputs, and there are enough to fill the GPU.
bool shares_inputs(const Problem& problem) {
  const ir::Window& window = *window_of(problem.step.primitive);
  const std::int64_t results = problem.usually(element_count(problem.output().layout.shape));
  return is_depthwise(problem) && window.dilations.back() == 1 &&
         window.strides.back() < window.size.back() && window.size.back() <= 31 &&
         results * window.size.back() >= std::int64_t{4096} * problem.target.multiprocessors;
}

/// As [tap][channel].
Packing pack_taps(const Problem& problem) {
  const plan::Operand& w = problem.input(1);
  const std::int64_t channels = w.layout.shape[0].value();
  const std::int64_t count = element_count(w.layout.shape).value();
  return {*problem.whole_weight(w), count * static_cast<std::int64_t>(size_of(w.dtype)),
          [=](const Tensor& weight) {
            return transposed(weight.reshaped({channels, count / channels}), std::array{1, 0});
          }};
}

/// A thread takes `width` channels of so many pixels.
Tactic channelwise_tactic(const Problem& problem, int width, int pixels) {
  constexpr int kThreads = 128;
  const plan::Operand& x = problem.input(0);
  const auto* pool = std::get_if<ir::Pool>(&problem.step.primitive);
  KernelWriter writer(problem, pixels > 1 ? "depthwise" : "channelwise");
  writer.constant("kPixels", pixels);
  writer.constant("kKind", pool != nullptr ? static_cast<int>(pool->kind) : kDepthwise);
  writer.type("X", x.dtype);
  writer.type("Sum", x.dtype == DType::kFloat64 ? x.dtype : DType::kFloat32);
  writer.pointer("x", x);
  writer.pointer("w", {kPackedBuffer, x.dtype});
  write_window(writer, problem.step);
  write_epilogue(writer, problem.step, width);
  Shape runs = problem.output().layout.shape;
  runs.end()[-2] = ceil_div(runs.end()[-2], pixels);
  Tactic tactic = writer.finish(ceil_div(element_count(runs), kThreads * width), kThreads);
  if (pool == nullptr) tactic.packing = pack_taps(problem);
  return tactic;
}

}  // namespace

void add_channelwise(const Problem& problem, Candidates& candidates) {
  if (!std::holds_alternative<ir::Pool>(problem.step.primitive) && !is_depthwise(problem)) return;
  const plan::Operand& x = problem.input(0);
  const int widest = vector_width(x.layout, size_of(x.dtype) <= 2 ? 8 : 4);
  for (int width = widest; width >= std::min(widest, 2); width /= 2) {
    candidates.push_back({{"channelwise", {width}},
                          [=, &problem] { return channelwise_tactic(problem, width, 1); }});
  }
  if (!shares_inputs(problem)) return;
  for (const auto& [most, pixels] : {std::pair(8, 4), {4, 4}, {2, 7}}) {
    const int width = std::min(widest, most);
    candidates.push_back({{"channelwise", {most, pixels}},
                          [=, &problem] { return channelwise_tactic(problem, width, pixels); }});
  }
}

}  // namespace ingot::cuda
