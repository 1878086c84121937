// Matrix products.
#include "onnx/operators.h"
#include "onnx/ops/einsum.h"

namespace ingot::onnx {
namespace {

Outputs matrix_product(Call& call) {
  return cast(matmul(call.input(0), call.input(1)), call.input(0).dtype());
}

Expr scaled(Expr x, float factor) {
  if (factor == 1) return x;
  return is_float(x.dtype()) ? x * factor : cast(cast(x, DType::kFloat64) * factor, x.dtype());
}

Outputs gemm(Call& call) {
  Expr a = call.input(0, 1);
  Expr b = call.input(1);
  if (call.opset() < 29) check_length("the shape of A", a.rank(), 2);
  check_length("the shape of B", b.rank(), 2);
  if (call.flag("transA") && a.rank() > 1) a = move_axis(a, a.rank() - 1, a.rank() - 2);
  if (call.flag("transB")) b = transpose(b, {1, 0});
  const Expr product = scaled(cast(matmul(a, b), a.dtype()), call.real("alpha", 1));
  const float beta = call.real("beta", 1);
  if (!call.has_input(2) || beta == 0) return product;
  return product + scaled(fitting(call.input(2), product), beta);
}

Outputs einsum_of(Call& call) { return einsum(call.text("equation"), call.inputs()); }

constexpr Operator kOperators[] = {
    {"Einsum", 12, Operator::kAnyCount, "equation", einsum_of},
    {"Gemm", 1, 3, "alpha beta transA transB broadcast", gemm},
    {"MatMul", 1, 2, "", matrix_product},
};

}  // namespace

Family product_operators() { return {"Products", kOperators}; }

}  // namespace ingot::onnx
