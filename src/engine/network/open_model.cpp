// An ONNX model as a network.
#include <algorithm>

#include "engine/line.h"
#include "engine/network/definition.h"
#include "onnx/node_order.h"

namespace ingot::network {
namespace {

class Opener {
 public:
  Opener(const onnx::Model& model, Definition& network) : model_(model), network_(network) {}

  void run() {
    const onnx::Graph& graph = model_.graph;
    for (const onnx::TensorPtr& tensor : graph.initializers) network_.add_constant(tensor);
    for (const onnx::ValueInfo& input : graph.inputs) {
      if (const int fallback = network_.find(input.name); fallback != kNone) {
        network_.inputs.push_back({fallback, input.type});
      } else {
        network_.add_input(input.name, input.type);
      }
    }
    for (const int index : onnx::execution_order(graph.nodes)) add(graph.nodes[index]);
    for (const onnx::ValueInfo& output : graph.outputs) {
      network_.outputs.push_back({output.name, find(output.name)});
      network_.output_names.insert(output.name);
    }
  }

  /// Importing the whole model finds all its faults, and not only the first.
  void check_whole_model() {
    if (std::exchange(is_checked_, true)) return;
    engine::check_expressible(*onnx::import_model(model_).graph, network_.line);
  }

 private:
  int find(const std::string& name) const {
    const int value = network_.find(name);
    if (value == kNone) fail(ErrorCode::kInvalidGraph, "'{}' is undefined", name);
    return value;
  }

  void add(const onnx::Node& node) {
    LayerData layer{.name = network_.layer_name(node.name, node.op_type), .node = node};
    layer.node.inputs.clear();
    layer.node.outputs.clear();
    for (const std::string_view captured : onnx::names_used(layer.node)) {
      if (!captured.empty()) layer.captures.emplace(captured, find(std::string(captured)));
    }
    for (const std::string& name : node.inputs) {
      layer.inputs.push_back(name.empty() ? kNone : find(name));
    }
    const Definition::Checkpoint before = network_.checkpoint();
    try {
      network_.add_operator(layer, node.outputs);
    } catch (const Error&) {
      // A valid model may have tensors whose rank depends on a branch.
      check_whole_model();
      network_.roll_back(before);
      network_.add_operator(layer, node.outputs, false);
    }
  }

  const onnx::Model& model_;
  Definition& network_;
  bool is_checked_ = false;
};

}  // namespace

std::shared_ptr<Definition> open_model(const onnx::Model& model, std::optional<int> line) {
  onnx::Model header = model;
  header.graph = {.name = model.graph.name, .doc_string = model.graph.doc_string};
  // Before this version, every initializer had to be an input.
  header.ir_version = std::max<std::int64_t>(header.ir_version, 4);
  header.opsets.try_emplace("", onnx::kNewestOpset);
  const auto network = std::make_shared<Definition>(line, std::move(header), true);
  Opener opener(model, *network);
  try {
    opener.run();
    if (line) opener.check_whole_model();
  } catch (const Error&) {
    opener.check_whole_model();
    throw;
  }
  return network;
}

}  // namespace ingot::network
