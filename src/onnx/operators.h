// The table of operators. To add one, write its function in a file of ops/ and list it there.
#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "onnx/call.h"

namespace ingot::onnx {

struct Operator {
  static constexpr int kAnyCount = -1;

  /// Outside the default domain, "domain:Name".
  std::string_view name;
  /// Every opset from this one to the newest is supported.
  int first_opset;
  int max_inputs;
  /// Separated by spaces. Any other attribute is refused, as it might change the result.
  std::string_view attributes;
  Outputs (*lower)(Call&);
  /// What Ingot lacks of the operator, for the manual.
  std::string_view limits = {};
};

struct Family {
  std::string_view name;
  std::span<const Operator> operators;
};

Family activation_operators();
Family attention_operators();
Family control_flow_operators();
Family convolution_operators();
Family creation_operators();
Family elementwise_operators();
Family fused_attention_operators();
Family fused_operators();
Family indexing_operators();
Family irregular_operators();
Family mixer_operators();
Family normalization_operators();
Family packing_operators();
Family product_operators();
Family quantization_operators();
Family random_operators();
Family recurrent_operators();
Family reduction_operators();
Family regex_operators();
Family resampling_operators();
Family sequence_operators();
Family shape_operators();
Family signal_operators();
Family text_operators();
Family vision_operators();

/// Set on a GroupQueryAttention whose rows all fill their past, which it then only appends to.
/// Checking that waits for the device, so only a node in which it is nonzero does.
constexpr std::string_view kAppendsAttribute = "__appends";

/// Plugins, which any thread may set for the whole process. An empty one removes the entry.
using CustomOperator = std::function<Outputs(Call&)>;
void set_custom_operator(const std::string& domain, const std::string& name, CustomOperator lower);
/// Empty if there is none.
CustomOperator find_custom_operator(const std::string& domain, const std::string& name);

/// Null if there is none.
const Operator* find_operator(const std::string& domain, const std::string& name);

}  // namespace ingot::onnx
