// Activation functions.
#include <cmath>
#include <numbers>

#include "onnx/operators.h"

namespace ingot::onnx {
namespace {

using Formula = Expr (*)(const Call&, Expr);

/// Computes in at least float32, and rounds once.
template <Formula Activate>
Outputs of_floats(Call& call) {
  const Expr x = call.floats(0);
  return cast(Activate(call, widened(x)), x.dtype());
}

template <Formula Activate>
Outputs gated(Call& call) {
  const Expr gate = call.floats(0);
  require_shape(call.floats(1), gate.shape(), "the gated input");
  return cast(Activate(call, widened(gate)) * widened(call.floats(1)), gate.dtype());
}

Expr celu(const Call& call, Expr x) {
  const float alpha = call.real("alpha", 1);
  return maximum(x, 0) + minimum(alpha * apply(Op::kExpm1, x / alpha), 0);
}

Expr elu(const Call& call, Expr x) {
  return where(x < 0, call.real("alpha", 1) * apply(Op::kExpm1, x), x);
}

Expr selu(const Call& call, Expr x) {
  const Expr negative = call.real("alpha", 1.67326319F) * apply(Op::kExpm1, x);
  return call.real("gamma", 1.05070102F) * where(x < 0, negative, x);
}

Expr gelu(const Call& call, Expr x) {
  if (call.choice("approximate", {"none", "tanh"}) == "none") return apply(Op::kGelu, x);
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
  const double gain = 2 * std::sqrt(2 / std::numbers::pi);
  return x * apply(Op::kSigmoid, x * (x * x * (0.044715 * gain) + gain));
}

Expr hard_sigmoid(const Call& call, Expr x) {
  return clamp(x * call.real("alpha", 0.2F) + call.real("beta", 0.5F), 0, 1);
}

Expr hard_swish(const Call&, Expr x) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); }

Expr leaky_relu(const Call& call, Expr x) { return where(x < 0, x * call.real("alpha", 0.01F), x); }

Expr softplus(const Call&, Expr x) {
  return maximum(x, 0) + apply(Op::kLog1p, apply(Op::kExp, -apply(Op::kAbs, x)));
}

Expr mish(const Call& call, Expr x) { return x * apply(Op::kTanh, softplus(call, x)); }

Expr softsign(const Call&, Expr x) { return x / (1 + apply(Op::kAbs, x)); }

Expr swish(const Call& call, Expr x) {
  return x * apply(Op::kSigmoid, call.has("alpha") ? x * call.real("alpha") : x);
}

Expr thresholded_relu(const Call& call, Expr x) { return where(x > call.real("alpha", 1), x, 0); }

Outputs relu(Call& call) { return maximum(call.input(0), 0); }

Outputs sigmoid(Call& call) { return apply(Op::kSigmoid, call.floats(0)); }

Outputs tanh(Call& call) { return apply(Op::kTanh, call.floats(0)); }

Outputs prelu(Call& call) {
  const Expr x = call.input(0);
  return where(x < 0, x * call.input(1), x);
}

Outputs shrink(Call& call) {
  const DType dtype = call.input(0).dtype();
  const Expr x = cast(call.input(0), is_float(dtype) ? ir::held_type(dtype) : DType::kFloat64);
  const float bias = call.real("bias", 0);
  const float threshold = call.real("lambd", 0.5F);
  return cast(where(x < -threshold, x + bias, where(x > threshold, x - bias, 0)), dtype);
}

constexpr Operator kOperators[] = {
    {"Celu", 12, 1, "alpha", of_floats<celu>},
    {"Elu", 1, 1, "alpha", of_floats<elu>},
    {"GeGLU", 29, 2, "approximate", gated<gelu>},
    {"Gelu", 20, 1, "approximate", of_floats<gelu>},
    {"HardSigmoid", 1, 1, "alpha beta", of_floats<hard_sigmoid>},
    {"HardSwish", 14, 1, "", of_floats<hard_swish>},
    {"LeakyRelu", 1, 1, "alpha", of_floats<leaky_relu>},
    {"Mish", 18, 1, "", of_floats<mish>},
    {"PRelu", 7, 2, "", prelu},
    {"Relu", 1, 1, "", relu},
    {"Selu", 6, 1, "alpha gamma", of_floats<selu>},
    {"Shrink", 9, 1, "bias lambd", shrink},
    {"Sigmoid", 1, 1, "", sigmoid},
    {"Softplus", 1, 1, "", of_floats<softplus>},
    {"Softsign", 1, 1, "", of_floats<softsign>},
    {"SwiGLU", 28, 2, "alpha", gated<swish>},
    {"Swish", 24, 1, "alpha", of_floats<swish>},
    {"Tanh", 1, 1, "", tanh},
    {"ThresholdedRelu", 1, 1, "alpha", of_floats<thresholded_relu>},
};

}  // namespace

Family activation_operators() { return {"Activations", kOperators}; }

}  // namespace ingot::onnx
