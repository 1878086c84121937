#include "cuda/lowering.h"

#include <algorithm>

#include "cuda/codegen/scalar_code.h"
#include "cuda/tactics/families.h"
#include "cuda/tactics/product.h"

namespace ingot::cuda {
namespace {

bool is_up_to(const Dim& size, std::int64_t limit) {
  return size.is_constant() && size.value() > 0 && size.value() <= limit;
}

bool has_device_types(const ir::Node& node) {
  const auto known = [](const auto& value) { return !value || is_device_type(value->dtype); };
  return std::ranges::all_of(node.inputs, known) && std::ranges::all_of(node.outputs, known) &&
         std::ranges::all_of(node.program, [](const ir::Instruction& step) {
           const bool computes = step.op > ir::Op::kCast && step.op != ir::Op::kSelect;
           return is_device_type(step.type) && !(computes && is_tiny_type(step.type));
         });
}

}  // namespace

passes::Options Lowering::pass_options() const {
  return {.precision = precision_,
          .compiles_maps = true,
          .fold_narrow_convs = precision_ != Precision::kFp32,
          .integer_products = true,
          .keeps_quantized_weights = true,
          .float8_products = target_.is_hopper()};
}

bool Lowering::supports(const ir::Node& node) const {
  if (!has_device_types(node)) return false;
  if (node.is<ir::Map>()) return true;
  if (node.inputs.empty()) return false;
  const ir::Value& x = *node.inputs[0];
  if (is_tiny_type(x.dtype)) return x.dtype == DType::kFloat8E4m3fn && node.is<ir::MatMul>();
  if (node.is<ir::Reduce>() || node.is<ir::Scatter>() || node.is<ir::CumSum>() ||
      node.is<ir::TopK>())
    return true;
  const bool real = is_float(x.dtype);
  const bool fits_float = real && x.dtype != DType::kFloat64;
  const bool spatial = x.rank() >= 3 && x.rank() <= 5;
  if (node.is<ir::MatMul>() || node.is<ir::QuantizedMatMul>()) return x.dtype != DType::kBool;
  if (node.is<ir::Conv>() || node.is<ir::ConvTranspose>()) return spatial;
  if (node.is<ir::Pool>()) return spatial && (real || size_of(x.dtype) == 1);
  if (node.is<ir::Softmax>() || node.is<ir::Normalize>()) return real;
  if (node.is<ir::Attention>()) {
    return fits_float && node.inputs[1]->dtype == x.dtype && node.inputs[2]->dtype == x.dtype &&
           is_up_to(x.shape[3], kMostAttentionDepth) &&
           is_up_to(node.inputs[2]->shape[3], kMostAttentionDepth);
  }
  if (node.is<ir::Recurrent>()) {
    const Shape& weights = node.inputs[1]->shape;
    return fits_float && weights[0].is_constant() && is_up_to(weights[2], kMostHiddenUnits);
  }
  return false;
}

bool Lowering::accepts(const ir::Node& node, int input, const plan::Layout& layout) const {
  const int rank = static_cast<int>(layout.shape.size());
  const bool has_dense_rows = rank > 0 && (layout.strides.back() == 1 || layout.shape.back() == 1);
  if (node.is<ir::Reduce>() || node.is<ir::Scatter>()) return true;
  if (node.is<ir::Softmax>() || node.is<ir::Normalize>()) return has_dense_rows;
  if (node.is<ir::Attention>()) return input == 3 || has_dense_rows;
  if (!node.is<ir::MatMul>()) return false;
  // Only what the fast tactics take: a copy costs less than the slow one.
  const bool is_batched = node.inputs[1]->rank() > 2;
  if (!is_batched && input == 0) return has_dense_rows && single_stride(layout, 0, rank - 1);
  return (has_dense_rows || layout.strides[rank - 2] == 1) && single_stride(layout, 0, rank - 2);
}

}  // namespace ingot::cuda
