// Carries a model of opset 7 to 12 over to opset 13, where scales may lie along an axis.
#include <algorithm>
#include <map>
#include <utility>

#include "base/elements.h"
#include "base/fail.h"
#include "onnx/editing.h"
#include "onnx/importer.h"

namespace ingot::onnx {
namespace {

constexpr std::int64_t kTarget = 13;
constexpr std::int64_t kOldest = 7;
constexpr const char* kCure = "convert the model to opset 13 or later with onnx.version_converter";

/// An attribute that became an input, at a slot, in an opset.
struct Moved {
  std::string_view op_type;
  std::int64_t opset;
  std::string_view attribute;
  std::size_t slot;
};
constexpr Moved kMoved[] = {
    {"Slice", 10, "starts", 1},  {"Slice", 10, "ends", 2},     {"Slice", 10, "axes", 3},
    {"TopK", 10, "k", 1},        {"Clip", 11, "min", 1},       {"Clip", 11, "max", 2},
    {"Pad", 11, "pads", 1},      {"Pad", 11, "value", 2},      {"Dropout", 12, "ratio", 1},
    {"Split", 13, "split", 1},   {"ReduceSum", 13, "axes", 1}, {"Squeeze", 13, "axes", 1},
    {"Unsqueeze", 13, "axes", 1}};

/// Operators whose meaning changed in other ways, with the opset since which it has not.
const std::map<std::string_view, std::int64_t> kChanged = {
    {"Resize", 11}, {"Scan", 9}, {"Scatter", kTarget}, {"Upsample", kTarget}};

bool is_softmax(const Node& node) {
  return node.domain.empty() && node.inputs.size() == 1 && node.outputs.size() == 1 &&
         (node.op_type == "Softmax" || node.op_type == "LogSoftmax" || node.op_type == "Hardmax");
}

Tensor to_tensor(const AttributeValue& value) {
  if (const auto* list = std::get_if<std::vector<std::int64_t>>(&value)) {
    return tensor_of_integers(DType::kInt64, {std::ssize(*list)}, *list);
  }
  if (const auto* one = std::get_if<std::int64_t>(&value)) {
    return tensor_of_integers(DType::kInt64, {1}, {one, 1});
  }
  const double real = std::get<float>(value);
  return tensor_of_doubles(DType::kFloat32, {}, {&real, 1});
}

class Upgrader {
 public:
  Upgrader(Model model, std::int64_t opset) : opset_(opset), names_(model.graph) {
    for (const Node& node : model.graph.nodes) {
      if (is_softmax(node)) model.graph.outputs.push_back({node.inputs[0]});
    }
    for (const TensorInfo& info : import_model(model).outputs) {
      ranks_[info.name] = std::ssize(info.shape);
    }
  }

  Graph upgrade(Graph graph) {
    std::vector<Node> old = std::exchange(graph.nodes, {});
    for (Node& node : old) {
      for (Attribute& attribute : node.attributes) {
        auto* inner = std::get_if<GraphPtr>(&attribute.value);
        if (inner) *inner = std::make_shared<const Graph>(upgrade(**inner));
      }
      if (node.domain.empty()) move_attributes(node, graph.nodes);
      if (is_softmax(node)) {
        add_softmax(std::move(node), graph.nodes);
      } else {
        graph.nodes.push_back(std::move(node));
      }
    }
    return graph;
  }

 private:
  void move_attributes(Node& node, std::vector<Node>& nodes) {
    if (const auto found = kChanged.find(node.op_type);
        found != kChanged.end() && opset_ < found->second) {
      fail(ErrorCode::kUnsupportedGraph, "the model has a {} of opset {}; {}", node.op_type, opset_,
           kCure);
    }
    if (node.op_type == "BatchNormalization" && integer_attribute(node, "spatial", 1) == 1) {
      std::erase_if(node.attributes,
                    [](const Attribute& given) { return given.name == "spatial"; });
    }
    for (const Moved& moved : kMoved) {
      if (moved.op_type != node.op_type || opset_ >= moved.opset) continue;
      const auto found = std::ranges::find(node.attributes, moved.attribute, &Attribute::name);
      if (found == node.attributes.end()) continue;
      const std::string name = names_.fresh(fmt::format("{}_{}", node.outputs.at(0), found->name));
      const TensorPtr value =
          std::make_shared<const LazyTensor>(in_memory(to_tensor(found->value)));
      nodes.push_back({"Constant", {}, {name}, {{"value", value}}});
      node.inputs.resize(std::max(node.inputs.size(), moved.slot + 1));
      node.inputs[moved.slot] = name;
      node.attributes.erase(found);
    }
  }

  /// The old ones work on all the axes from theirs on, as one.
  void add_softmax(Node node, std::vector<Node>& nodes) {
    const std::int64_t axis = integer_attribute(node, "axis", 1);
    const std::string x = node.inputs[0];
    const std::string y = node.outputs[0];
    node.attributes = {{"axis", std::int64_t{-1}}};
    if (axis == -1 || (ranks_.contains(x) && axis == ranks_[x] - 1)) {
      return nodes.push_back(std::move(node));
    }
    const std::string shape = names_.fresh(y + "_shape");
    node.inputs = {names_.fresh(y + "_rows")};
    node.outputs = {names_.fresh(y + "_flat")};
    nodes.push_back({"Shape", {x}, {shape}});
    nodes.push_back({"Flatten", {x}, node.inputs, {{"axis", axis}}});
    nodes.push_back(node);
    nodes.push_back({"Reshape", {node.outputs[0], shape}, {y}});
  }

  std::int64_t opset_;
  Names names_;
  std::map<std::string, std::int64_t> ranks_;
};

}  // namespace

Model with_opset_13(Model model) {
  const std::int64_t opset = model.opsets.try_emplace("", kTarget).first->second;
  if (opset >= kTarget) return model;
  if (opset < kOldest || !model.functions.empty()) {
    fail(ErrorCode::kUnsupportedGraph, "the model is of opset {}; {}", opset, kCure);
  }
  model.graph = Upgrader(model, opset).upgrade(model.graph);
  // Before version 4, every weight had to be listed as an input.
  if (model.ir_version < 4) {
    std::unordered_set<std::string> weights;
    for (const TensorPtr& tensor : model.graph.initializers) weights.insert(tensor->name);
    std::erase_if(model.graph.inputs,
                  [&](const ValueInfo& in) { return weights.contains(in.name); });
  }
  model.opsets[""] = kTarget;
  model.ir_version = std::max<std::int64_t>(model.ir_version, 7);
  return model;
}

}  // namespace ingot::onnx
