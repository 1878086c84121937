#include "cuda/codegen/window.h"

namespace ingot::cuda {

const ir::Window* window_of(const ir::Primitive& primitive) {
  if (const auto* conv = std::get_if<ir::Conv>(&primitive)) return &conv->window;
  if (const auto* conv = std::get_if<ir::ConvTranspose>(&primitive)) return &conv->window;
  if (const auto* pool = std::get_if<ir::Pool>(&primitive)) return &pool->window;
  return nullptr;
}

Geometry::Geometry(const plan::Step& step, int axes) : window(*window_of(step.primitive)) {
  const Shape& x = step.inputs[0].layout.shape;
  const Shape& y = step.outputs[0].layout.shape;
  input.assign(x.begin() + 1, x.end() - 1);
  output.assign(y.begin() + 1, y.end() - 1);
  const std::size_t missing = axes - input.size();
  for (auto* ones : {&window.size, &window.strides, &window.dilations}) {
    ones->insert(ones->begin(), missing, 1);
  }
  for (Shape* ones : {&input, &output}) ones->insert(ones->begin(), missing, 1);
  for (Shape* zeros : {&window.pad_before, &window.pad_after}) {
    zeros->insert(zeros->begin(), missing, 0);
  }
}

void write_window(KernelWriter& writer, const plan::Step& step) {
  const auto [window, input, output] = Geometry(step, 3);
  writer.constant("kTransposed", std::holds_alternative<ir::ConvTranspose>(step.primitive));
  for (int axis = 0; axis < 3; ++axis) {
    const std::string upper(1, "ZYX"[axis]);
    const std::string lower(1, "zyx"[axis]);
    writer.constant("kSize" + upper, window.size[axis]);
    writer.constant("kStride" + upper, window.strides[axis]);
    writer.constant("kDilation" + upper, window.dilations[axis]);
    writer.size("before_" + lower, window.pad_before[axis]);
    writer.size("after_" + lower, window.pad_after[axis]);
    writer.size("in_" + lower, input[axis]);
    writer.size("out_" + lower, output[axis]);
  }
}

}  // namespace ingot::cuda
