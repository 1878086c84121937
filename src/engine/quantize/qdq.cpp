#include "engine/quantize/qdq.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/fail.h"
#include "eval/eval.h"
#include "ingot/arrays.h"
#include "onnx/editing.h"
#include "onnx/importer.h"

namespace ingot::engine {
namespace {

bool is_product(const onnx::Node& node) {
  return node.domain.empty() && node.inputs.size() >= 2 &&
         (node.op_type == "MatMul" || node.op_type == "Gemm" ||
          (node.op_type == "Conv" && onnx::integer_attribute(node, "group", 1) == 1));
}

bool is_dequantized(const ir::Value& value) {
  return value.producer && std::ranges::any_of(value.producer->origins, [](const ir::Origin& at) {
           return at.op_type == "DequantizeLinear";
         });
}

int channel_axis(const onnx::Node& node) {
  return node.op_type == "Conv" || onnx::integer_attribute(node, "transB", 0) != 0 ? 0 : 1;
}

class QdqWriter {
 public:
  QdqWriter(onnx::Graph& graph, const std::vector<const Layer*>& layers,
            std::map<std::string, ByteScale> scales)
      : graph_(graph), names_(graph), scales_(std::move(scales)) {
    for (const Layer* layer : layers) layers_[layer->node.index] = layer;
  }

  void run() {
    choose_shared();
    std::vector<onnx::Node> old = std::exchange(graph_.nodes, {});
    std::vector<std::string> replaced;
    for (int index = 0; index < std::ssize(old); ++index) {
      onnx::Node& node = old[index];
      const auto layer = layers_.find(index);
      for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
        std::string& input = node.inputs[slot];
        if (shared_.contains(input) || (slot == 0 && layer != layers_.end())) {
          input = round_trip(input);
        }
      }
      if (layer != layers_.end()) {
        replaced.push_back(node.inputs[1]);
        node.inputs[1] = weights(node.inputs[1], *layer->second);
      }
      graph_.nodes.push_back(std::move(node));
    }
    onnx::remove_unused(graph_, std::move(replaced));
  }

 private:
  /// Where a convolution reads bytes, so does a residual sum beside it and a pooling before it: the
  /// floats then need not be stored at all. A transformer's residuals would lose too much.
  void choose_shared() {
    for (const auto& [index, layer] : layers_) {
      if (layer->node.op_type == "Conv") shared_.insert(layer->input);
    }
    std::unordered_map<std::string, int> uses;
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      const onnx::Node& node = graph_.nodes[index];
      for (const std::string& input : node.inputs) {
        ++uses[input];
        if (!layers_.contains(index) && node.op_type != "Add") shared_.erase(input);
      }
    }
    for (const onnx::Node& node : graph_.nodes) {
      if (node.op_type != "MaxPool" || node.outputs.size() != 1 ||
          !shared_.contains(node.outputs[0]) || uses[node.inputs[0]] != 1) {
        continue;
      }
      shared_.insert(node.inputs[0]);
      scales_[node.inputs[0]] = scales_.at(node.outputs[0]);
    }
  }

  std::string constant(const std::string& name, Tensor tensor) {
    graph_.initializers.push_back(
        std::make_shared<const LazyTensor>(in_memory(std::move(tensor), names_.fresh(name))));
    return graph_.initializers.back()->name;
  }

  std::string add(std::string op_type, std::vector<std::string> inputs, const std::string& output,
                  std::vector<onnx::Attribute> attributes = {}) {
    std::string name = names_.fresh(output);
    graph_.nodes.push_back(
        {std::move(op_type), std::move(inputs), {name}, std::move(attributes), name});
    return name;
  }

  const std::string& round_trip(const std::string& name) {
    std::string& made = activations_[name];
    if (!made.empty()) return made;
    const ByteScale& chosen = scales_.at(name);
    const std::string scale = constant(name + "_scale", make_tensor<float>({}, {chosen.scale}));
    const std::string zero =
        constant(name + "_zero_point", make_tensor<std::uint8_t>({}, {chosen.zero}));
    const std::string stored = add("QuantizeLinear", {name, scale, zero}, name + "_quantized");
    return made = add("DequantizeLinear", {stored, scale, zero}, name + "_dequantized");
  }

  const std::string& weights(const std::string& name, const Layer& layer) {
    std::string& made = weights_[{name, layer.axis}];
    if (!made.empty()) return made;
    return made = add(
               "DequantizeLinear",
               {constant(name + "_quantized", layer.weights.stored),
                constant(name + "_scale", layer.weights.scales),
                constant(name + "_zero_point", Tensor(DType::kInt8, layer.weights.scales.shape()))},
               name + "_dequantized", {{"axis", std::int64_t{layer.axis}}});
  }

  onnx::Graph& graph_;
  onnx::Names names_;
  std::map<std::string, ByteScale> scales_;
  std::map<int, const Layer*> layers_;
  /// Activations of which every reader gets the dequantised form.
  std::set<std::string> shared_;
  std::map<std::string, std::string> activations_;
  std::map<std::pair<std::string, int>, std::string> weights_;
};

}  // namespace

std::vector<Layer> find_layers(const onnx::Model& model) {
  // As outputs, the factors' values can be had from the importer, however they are made.
  onnx::Model opened = model;
  for (const onnx::Node& node : model.graph.nodes) {
    if (!is_product(node)) continue;
    opened.graph.outputs.push_back({node.inputs[0]});
    opened.graph.outputs.push_back({node.inputs[1]});
  }
  const onnx::ImportedModel imported = onnx::import_model(opened);
  std::size_t next = model.graph.outputs.size();
  std::vector<Layer> layers;
  for (int index = 0; index < std::ssize(model.graph.nodes); ++index) {
    const onnx::Node& node = model.graph.nodes[index];
    if (!is_product(node)) continue;
    const ir::Value& input = *imported.graph->outputs[next++];
    const ir::Value& factor = *imported.graph->outputs[next++];
    if (factor.dtype != DType::kFloat32 || is_dequantized(input) || is_dequantized(factor) ||
        (node.op_type != "Conv" && factor.rank() != 2)) {
      continue;
    }
    const std::optional<Tensor> weights = eval::try_constant(factor);
    if (!weights || weights->element_count() == 0) continue;
    try {
      layers.push_back({{index, node.name, node.op_type},
                        node.inputs[0],
                        channel_axis(node),
                        quantize_weights(*weights, channel_axis(node))});
    } catch (const Error& error) {
      throw at_node(error, index, node.name, node.op_type);
    }
  }
  return layers;
}

onnx::Model with_qdq(onnx::Model model, const std::vector<const Layer*>& layers,
                     const std::map<std::string, ByteScale>& scales) {
  QdqWriter(model.graph, layers, scales).run();
  return model;
}

}  // namespace ingot::engine
