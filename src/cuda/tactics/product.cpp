#include "cuda/tactics/product.h"

#include "cuda/codegen/kernel_writer.h"

namespace ingot::cuda {

std::optional<Product> product_of(const plan::Step& step) {
  std::int64_t groups = 0;
  if (const auto* conv = std::get_if<ir::Conv>(&step.primitive)) groups = conv->groups;
  if (const auto* conv = std::get_if<ir::ConvTranspose>(&step.primitive)) groups = conv->groups;
  const bool is_quantized = std::holds_alternative<ir::QuantizedMatMul>(step.primitive);
  if (groups == 0 && !is_quantized && !std::holds_alternative<ir::MatMul>(step.primitive))
    return std::nullopt;

  const Shape& y = step.outputs[0].layout.shape;
  const Shape& w = step.inputs[1].layout.shape;
  const int last = static_cast<int>(y.size()) - 1;
  if (is_quantized) return Product{false, 1, extent(y, 0, last), w[0], w[1]};
  if (groups > 0) {
    return Product{true, groups, extent(y, 0, last), floor_div(y.back(), groups),
                   extent(w, 1, last + 1)};
  }
  const int part_axes = static_cast<int>(w.size()) - 2;
  return Product{
      false,    extent(y, 0, part_axes), extent(y, part_axes, last), y.back(), w[part_axes],
      part_axes};
}

std::optional<Dim> single_stride(const plan::Layout& layout, int first, int last) {
  if (first == last) return Dim(0);
  plan::Layout merged = layout;
  plan::merge_axes({&merged}, first, last);
  if (std::ssize(merged.shape) != std::ssize(layout.shape) - (last - first) + 1)
    return std::nullopt;
  return merged.strides[first];
}

}  // namespace ingot::cuda
