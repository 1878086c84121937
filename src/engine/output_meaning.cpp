#include "engine/output_meaning.h"

#include <algorithm>
#include <unordered_map>

#include "base/elements.h"
#include "eval/eval.h"
#include "onnx/editing.h"

namespace ingot::engine {
namespace {

/// Follows the value back, over a few nodes that keep its axes, to a convolution or a pooling.
std::string axis_names(const ir::Value& value, int& budget) {
  const ir::Node* node = value.producer;
  if (!node || value.rank() < 3 || value.rank() > 5 || --budget < 0) return {};
  if (node->is<ir::Conv>() || node->is<ir::ConvTranspose>() || node->is<ir::Pool>()) {
    return "N" + std::string("DHW").substr(5 - value.rank()) + "C";
  }
  if (const auto* transpose = node->as<ir::Transpose>()) {
    const std::string before = axis_names(*node->inputs[0], budget);
    std::string names;
    for (const int axis : transpose->permutation)
      names += before.empty() ? "" : before.substr(axis, 1);
    return names;
  }
  const bool keeps_axes = node->is<ir::Map>() || node->is<ir::Slice>() || node->is<ir::Concat>() ||
                          node->is<ir::Pad>() || node->is<ir::Softmax>() || node->is<ir::Reduce>();
  for (int slot = 0; keeps_axes && slot < std::ssize(node->inputs); ++slot) {
    if (node->inputs[slot]->rank() != value.rank() || is_fetched(node->program, slot)) continue;
    if (std::string names = axis_names(*node->inputs[slot], budget); !names.empty()) return names;
  }
  return {};
}

/// By output: the DequantizeLinear that makes it, or null.
std::vector<const onnx::Node*> find_dequantizers(const onnx::Graph& graph) {
  std::unordered_map<std::string_view, const onnx::Node*> makers;
  for (const onnx::Node& node : graph.nodes) {
    if (node.outputs.size() != 1 || node.inputs.empty()) continue;
    if (node.op_type == "DequantizeLinear" && onnx::integer_attribute(node, "block_size", 0) == 0) {
      makers[node.outputs[0]] = &node;
    } else if (node.op_type == "Identity" && makers.contains(node.inputs[0])) {
      makers[node.outputs[0]] = makers[node.inputs[0]];
    }
  }
  std::vector<const onnx::Node*> found;
  for (const onnx::ValueInfo& output : graph.outputs) found.push_back(makers[output.name]);
  return found;
}

/// `operands` are the node's inputs.
void leave_quantized(MeaningfulModel& model, int index, const onnx::Node& node,
                     const std::vector<ir::Value*>& operands) {
  ir::Value* stored = operands.at(0);
  const std::optional<Tensor> scale = eval::try_constant(*operands.at(1));
  if (!is_integer(stored->dtype) || !scale || scale->element_count() == 0) return;
  const std::optional<Tensor> zero = operands.size() > 2 ? eval::try_constant(*operands[2])
                                                         : Tensor(stored->dtype, scale->shape());
  if (!zero || zero->element_count() != scale->element_count()) return;
  OutputMeaning meaning{.scales = to_doubles(*scale), .zero_points = to_integers(*zero)};
  if (meaning.scales.size() != 1) {
    const auto axis = static_cast<int>(onnx::integer_attribute(node, "axis", 1));
    meaning.axis = axis < 0 ? axis + stored->rank() : axis;
  }
  model.graph->outputs[index] = stored;
  model.outputs[index].dtype = stored->dtype;
  model.outputs[index].shape = stored->shape;
  model.meanings[index] = std::move(meaning);
}

MeaningfulModel import_quantized(onnx::Model model, const std::set<std::string>& overridden) {
  // Their inputs become outputs for a moment, which is how the importer gives their values.
  const std::vector<const onnx::Node*> nodes = find_dequantizers(model.graph);
  std::vector<std::size_t> ends{nodes.size()};
  for (const onnx::Node* node : nodes) {
    for (std::size_t i = 0; node && i < node->inputs.size(); ++i) {
      if (!node->inputs[i].empty()) model.graph.outputs.push_back({node->inputs[i]});
    }
    ends.push_back(model.graph.outputs.size());
  }
  MeaningfulModel result{onnx::import_model(model, overridden)};
  result.meanings.resize(nodes.size());
  std::vector<ir::Value*>& values = result.graph->outputs;
  for (int i = 0; i < std::ssize(nodes); ++i) {
    if (nodes[i])
      leave_quantized(result, i, *nodes[i], {values.data() + ends[i], values.data() + ends[i + 1]});
  }
  values.resize(nodes.size());
  result.outputs.resize(nodes.size());
  return result;
}

}  // namespace

void OutputMeaning::describe(LogicalOutputDesc& desc) const {
  desc.layout = layout;
  if (scales.empty()) return;
  desc.has_quant = true;
  desc.quant_granularity = axis < 0 ? 0 : 1;
  desc.quant_axis = axis;
  desc.quant_scales = scales;
  desc.quant_zero_points = zero_points;
}

MeaningfulModel import_with_meanings(const onnx::Model& model,
                                     const std::set<std::string>& overridden,
                                     bool quantized_outputs) {
  constexpr int kMostNodesSearched = 64;
  MeaningfulModel result = quantized_outputs
                               ? import_quantized(model, overridden)
                               : MeaningfulModel{onnx::import_model(model, overridden)};
  result.meanings.resize(result.outputs.size());
  for (std::size_t i = 0; i < result.outputs.size(); ++i) {
    int budget = kMostNodesSearched;
    result.meanings[i].layout = axis_names(*result.graph->outputs[i], budget);
  }
  return result;
}

}  // namespace ingot::engine
