// Adding an ONNX operator: what a caller may leave unsaid about its inputs, attributes and outputs.
#include <algorithm>

#include "engine/network/access.h"
#include "engine/text.h"

namespace ingot {
namespace {

using network::Definition;
using network::kNone;

constexpr int kMostOutputs = 1 << 16;

/// Whose inputs, a condition aside, all have one type.
constexpr std::string_view kUniformOperators =
    "Add BitShift BitwiseAnd BitwiseOr BitwiseXor Clip Div Equal Greater GreaterOrEqual Less "
    "LessOrEqual Max Mean Min Mod Mul PRelu Pow Range Sub Sum Where";
/// Which are reals wherever ONNX uses the name.
constexpr std::string_view kRealAttributes =
    "activation_alpha activation_beta alpha beta bias clip cubic_coeff_a epsilon "
    "extrapolation_value gamma high lambd low mean momentum scale softcap spatial_scale "
    "value_float value_floats";
constexpr std::string_view kTypeAttributes = "dtype output_datatype output_dtype stash_type to";

bool lists(std::string_view words, std::string_view word) {
  return std::ranges::count(engine::split(words, ' '), word) != 0;
}

std::optional<DType> first_numeric_type(Definition& network, const std::vector<Operand>& inputs) {
  for (const Operand& input : inputs) {
    std::optional<DType> dtype;
    if (const auto* array = std::get_if<Tensor>(&input)) dtype = array->dtype();
    if (const auto* tensor = std::get_if<NetworkTensor>(&input)) {
      dtype = network.type_of(value_of(network, *tensor)).dtype;
    }
    if (dtype && dtype != DType::kBool) return dtype;
  }
  const auto is_real = [](const Operand& input) { return std::holds_alternative<double>(input); };
  return std::ranges::any_of(inputs, is_real) ? std::optional(DType::kFloat32) : std::nullopt;
}

std::vector<int> input_values(Definition& network, const std::string& type,
                              const std::vector<Operand>& inputs) {
  std::vector<int> values;
  for (const Operand& input : inputs) {
    const bool is_whole =
        std::holds_alternative<std::int64_t>(input) || std::holds_alternative<Dimension>(input);
    const bool adapts =
        std::holds_alternative<double>(input) || (is_whole && lists(kUniformOperators, type));
    values.push_back(
        value_of(network, input, adapts ? first_numeric_type(network, inputs) : std::nullopt));
  }
  return values;
}

onnx::AttributeValue to_onnx(const std::string& name, const Attribute& given, bool is_standard) {
  const bool is_real = is_standard && lists(kRealAttributes, name);
  if (const auto* integer = std::get_if<std::int64_t>(&given)) {
    if (is_real) return static_cast<float>(*integer);
    return *integer;
  }
  if (const auto* integers = std::get_if<std::vector<std::int64_t>>(&given)) {
    if (is_real) return std::vector<float>(integers->begin(), integers->end());
    return *integers;
  }
  if (const auto* text = std::get_if<std::string>(&given)) {
    if (is_standard && lists(kTypeAttributes, name)) {
      return static_cast<std::int64_t>(parse_dtype(*text));
    }
    return *text;
  }
  if (const auto* real = std::get_if<double>(&given)) return static_cast<float>(*real);
  if (const auto* reals = std::get_if<std::vector<double>>(&given)) {
    return std::vector<float>(reals->begin(), reals->end());
  }
  if (const auto* array = std::get_if<Tensor>(&given)) {
    return network::weight_of(network::host_copy(*array));
  }
  return std::get<std::vector<std::string>>(given);
}

std::int64_t part_count(const Definition& network, const network::LayerData& split) {
  for (const onnx::Attribute& attribute : split.node.attributes) {
    const auto* count = std::get_if<std::int64_t>(&attribute.value);
    if (count && attribute.name == "num_outputs") return *count;
    const auto* lengths = std::get_if<std::vector<std::int64_t>>(&attribute.value);
    if (lengths && attribute.name == "split") return std::ssize(*lengths);
  }
  if (split.inputs.size() < 2 || split.inputs[1] == kNone) {
    fail(ErrorCode::kInvalidNode, "it needs the lengths of the parts, or num_outputs");
  }
  return element_count(network.type_of(split.inputs[1]).shape).value();
}

std::int64_t required_outputs(const Definition& network, const network::LayerData& layer) {
  const std::string type = kind_of(layer);
  if (type == "Split") return part_count(network, layer);
  if (type == "DynamicQuantizeLinear") return 3;
  return type == "TopK" || type == "StringSplit" ? 2 : 1;
}

int add_operator(Definition& network, network::LayerData layer, const std::vector<Operand>& inputs,
                 const Attributes& attributes, std::optional<int> outputs) {
  onnx::Node& node = layer.node;
  layer.inputs = input_values(network, kind_of(layer), inputs);
  const bool is_standard = node.domain.empty() || node.domain == "com.microsoft";
  for (const auto& [name, value] : attributes) {
    node.attributes.push_back({name, to_onnx(name, value, is_standard)});
  }
  const std::int64_t count = outputs ? *outputs : required_outputs(network, layer);
  if (count < 1 || count > kMostOutputs) {
    fail(ErrorCode::kInvalidNode, "it would have {} outputs; expected 1 to {}", count,
         kMostOutputs);
  }
  layer.name = network.layer_name(layer.name, node.op_type);
  std::vector<std::string> names;
  for (int i = 0; i < count; ++i) {
    names.push_back(network.free_name(i == 0 ? layer.name : fmt::format("{}:{}", layer.name, i)));
  }
  return network.add_operator(std::move(layer), names);
}

}  // namespace

Layer Network::add_layer(const std::string& type, const std::vector<Operand>& inputs,
                         const Attributes& attributes, const LayerOptions& options) const {
  network::LayerData layer{.name = options.name, .node = {.op_type = type}};
  if (const std::size_t colon = type.rfind(':'); colon != std::string::npos) {
    layer.node = {.op_type = type.substr(colon + 1), .domain = type.substr(0, colon)};
  }
  return network::edit(*this, [&](Definition& network, int) {
    try {
      return Layer(network.shared_from_this(),
                   add_operator(network, layer, inputs, attributes, options.outputs));
    } catch (const Error& error) {
      throw at_node(error, std::ssize(network.layers),
                    network.layer_name(layer.name, layer.node.op_type), type);
    }
  });
}

NetworkTensor Network::op(const std::string& type, const std::vector<Operand>& inputs,
                          const Attributes& attributes, const LayerOptions& options) const {
  return add_layer(type, inputs, attributes, options).output();
}

}  // namespace ingot
