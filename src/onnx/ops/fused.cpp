// The fused layers that ONNX Runtime's optimiser writes, as the standard operators that they join.
#include <algorithm>

#include "onnx/operators.h"
#include "onnx/ops/windows.h"

namespace ingot::onnx {
namespace {

Expr plus_input(const Call& call, Expr x, int index) {
  return call.has_input(index) ? x + fitting(call.floats(index), x) : x;
}

/// The node's own attributes, but for those that start with `prefix`.
std::vector<Attribute> attributes_but(const Call& call, std::string_view prefix) {
  std::vector<Attribute> kept = call.node().attributes;
  std::erase_if(kept, [&](const Attribute& each) { return each.name.starts_with(prefix); });
  return kept;
}

Expr gelu(const Call& call, Expr x, const std::string& approximate = "none") {
  return call.invoke("Gelu", {x}, {{"approximate", approximate}})[0];
}

Outputs exact_gelu(Call& call) { return gelu(call, plus_input(call, call.floats(0), 1)); }

Outputs fast_gelu(Call& call) { return gelu(call, plus_input(call, call.floats(0), 1), "tanh"); }

Outputs gemm_fast_gelu(Call& call) {
  return gelu(call, plus_input(call, matmul(call.floats(0), call.floats(1)), 2), "tanh");
}

Outputs quick_gelu(Call& call) {
  return call.invoke("Swish", {call.floats(0)}, {{"alpha", call.real("alpha", 1.702F)}});
}

Outputs bias_split_gelu(Call& call) {
  const Expr x = plus_input(call, call.floats(0, 1), 1);
  const std::vector<Expr> halves =
      split_into(call, x, x.rank() - 1, Shape(2, floor_div(x.shape().back(), 2)));
  return halves[0] * gelu(call, halves[1]);
}

Outputs bias_add(Call& call) { return call.floats(0) + call.floats(1) + call.floats(2); }

std::vector<Attribute> tiny_epsilon(const Call& call) {
  return {{"epsilon", call.real("epsilon", 1e-12F)}};
}

/// The node's outputs are the result, two statistics and the sum.
template <bool Centers>
Outputs skip_normalization(Call& call) {
  const Expr sum = plus_input(call, plus_input(call, call.floats(0, 1), 1), Centers ? 4 : 3);
  if (!Centers && (call.wants_output(1) || call.wants_output(2))) {
    fail(ErrorCode::kUnsupportedNode, "its statistics serve only training, and are not supported");
  }
  const bool wants_statistics = call.wants_output(1) || call.wants_output(2);
  std::vector<Expr> results =
      Centers ? call.invoke("LayerNormalization", {sum, call.floats(2), call.optional_input(3)},
                            tiny_epsilon(call), wants_statistics ? 3 : 1)
              : call.invoke("RMSNormalization", {sum, call.floats(2)}, tiny_epsilon(call));
  results.resize(4, sum);
  return results;
}

Outputs simplified_normalization(Call& call) {
  return call.invoke("RMSNormalization", {call.floats(0), call.floats(1)}, call.node().attributes);
}

Outputs embed_normalization(Call& call) {
  const Expr ids = call.indices(0);
  check_length("the shape of input_ids", ids.rank(), 2);
  const Expr places = call.has_input(8) ? call.indices(8) : positions(ids, 1);
  Expr sum = gather(call.floats(2), ids, 0) + gather(call.floats(3), places, 0);
  if (call.has_input(1)) sum = sum + gather(call.floats(4), call.indices(1), 0);
  const Expr y = call.invoke("LayerNormalization", {sum, call.floats(5), call.floats(6)},
                             tiny_epsilon(call))[0];
  if (!call.has_input(7)) return {y, call.zeros(DType::kInt32, {ids.dim(0)}), sum};
  require_shape(call.indices(7), ids.shape(), "the mask");
  const Expr counted = cast(equals(call.indices(7), 1), DType::kInt32);
  return {y, squeeze(reduce(counted, ir::Reduce::Kind::kSum, {1}), {1}), sum};
}

Outputs group_norm(Call& call) {
  const bool is_last = call.flag("channels_last", true);
  const Expr x = is_last ? channels_first(call.floats(0, 3)) : call.floats(0, 3);
  Expr y = call.invoke(
      "GroupNormalization", {x, call.floats(1), call.floats(2)},
      {{"num_groups", call.integer("groups")}, {"epsilon", call.real("epsilon", 1e-5F)}})[0];
  if (call.flag("activation")) y = call.invoke("Swish", {y})[0];
  return is_last ? channels_last(y) : y;
}

/// The node's `activation`, given its first parameters.
Expr activate(const Call& call, Expr x, const std::vector<float>& parameters) {
  if (!call.has("activation")) return x;
  const std::string name =
      call.choice("activation", {"Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "HardSwish",
                                 "Clip", "Elu", "Softplus", "Softsign", "ThresholdedRelu"});
  const bool is_clip = name == "Clip";
  std::vector<Attribute> attributes;
  if (!parameters.empty()) attributes.push_back({is_clip ? "min" : "alpha", parameters[0]});
  if (parameters.size() > 1) attributes.push_back({is_clip ? "max" : "beta", parameters[1]});
  return call.invoke(name, {x}, attributes)[0];
}

Outputs fused_conv(Call& call) {
  const Expr y = call.invoke("Conv", {call.floats(0), call.floats(1), call.optional_input(2)},
                             attributes_but(call, "activation"))[0];
  return activate(
      call, plus_input(call, y, 3),
      call.has("activation_params") ? call.reals("activation_params") : std::vector<float>{});
}

Outputs nhwc_conv(Call& call) {
  return channels_last(call.invoke("Conv",
                                   {channels_first(call.floats(0, 3)),
                                    channels_first(call.floats(1, 3)), call.optional_input(2)},
                                   call.node().attributes)[0]);
}

Outputs fused_gemm(Call& call) {
  std::vector<float> parameters;
  if (call.has("activation_alpha")) parameters.push_back(call.real("activation_alpha"));
  if (call.has("activation_beta")) {
    parameters = {call.real("activation_alpha", 0.2F), call.real("activation_beta")};
  }
  const Expr y = call.invoke("Gemm", {call.floats(0), call.floats(1), call.optional_input(2)},
                             attributes_but(call, "activation"))[0];
  return activate(call, y, parameters);
}

Outputs fused_matmul(Call& call) {
  const auto factor = [&](int index, const std::string& letter) {
    Expr x = call.floats(index, 1);
    if (x.rank() > 2 && call.flag("transBatch" + letter)) x = move_axis(x, 0, x.rank() - 2);
    const bool swaps = x.rank() > 1 && call.flag("trans" + letter);
    return swaps ? move_axis(x, x.rank() - 1, x.rank() - 2) : x;
  };
  const Expr y = matmul(factor(0, "A"), factor(1, "B"));
  return call.real("alpha", 1) == 1 ? y : y * call.real("alpha");
}

constexpr Operator kOperators[] = {
    // ONNX Runtime puts this one in the default domain.
    {"SimplifiedLayerNormalization", 1, 2, "axis epsilon stash_type", simplified_normalization},
    {"com.microsoft:BiasAdd", 1, 3, "", bias_add},
    {"com.microsoft:BiasGelu", 1, 2, "", exact_gelu},
    {"com.microsoft:BiasSplitGelu", 1, 2, "", bias_split_gelu},
    {"com.microsoft:EmbedLayerNormalization", 1, 9, "epsilon mask_index_type", embed_normalization},
    {"com.microsoft:FastGelu", 1, 2, "", fast_gelu},
    {"com.microsoft:FusedConv", 1, 4,
     "activation activation_params auto_pad dilations group kernel_shape pads strides", fused_conv},
    {"com.microsoft:FusedGemm", 1, 3,
     "activation activation_alpha activation_beta alpha beta transA transB", fused_gemm},
    {"com.microsoft:FusedMatMul", 1, 2, "alpha transA transB transBatchA transBatchB",
     fused_matmul},
    {"com.microsoft:Gelu", 1, 1, "", exact_gelu},
    {"com.microsoft:GemmFastGelu", 1, 3, "", gemm_fast_gelu},
    {"com.microsoft:GroupNorm", 1, 3, "activation channels_last epsilon groups", group_norm},
    {"com.microsoft:NhwcConv", 1, 3, "auto_pad dilations group kernel_shape pads strides",
     nhwc_conv},
    {"com.microsoft:QuickGelu", 1, 1, "alpha", quick_gelu},
    {"com.microsoft:SkipLayerNormalization", 1, 5, "epsilon", skip_normalization<true>},
    {"com.microsoft:SkipSimplifiedLayerNormalization", 1, 4, "epsilon", skip_normalization<false>},
    {"com.microsoft:TransposeMatMul", 1, 2, "alpha transA transB", fused_matmul},
};

}  // namespace

Family fused_operators() { return {"ONNX Runtime's fused layers", kOperators}; }

}  // namespace ingot::onnx
