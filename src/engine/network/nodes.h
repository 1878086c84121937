// Writing lists of ONNX nodes.
#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "onnx/model.h"

namespace ingot::network {

using Integers = std::vector<std::int64_t>;
using Renames = std::unordered_map<std::string, std::string>;

class NamePool {
 public:
  void reserve(const std::string& name) { taken_.insert(name); }
  /// `wanted`, or one like it if that is taken.
  std::string take(const std::string& wanted);

 private:
  std::unordered_set<std::string> taken_;
  std::int64_t next_suffix_ = 1;
};

/// What the graphs of a model share.
struct ModelParts {
  NamePool tensor_names;
  NamePool node_names;
  std::vector<onnx::TensorPtr> initializers;
};

/// Appends to a graph the nodes of one layer, after which they are named.
class NodeWriter {
 public:
  NodeWriter(ModelParts& model, std::vector<onnx::Node>& nodes, std::string layer)
      : model_(model), nodes_(nodes), layer_(std::move(layer)) {}

  /// The same layer's, in another graph.
  NodeWriter into(std::vector<onnx::Node>& nodes) const { return {model_, nodes, layer_}; }
  std::string new_name(const std::string& role) const;

  /// The node takes the layer's name.
  void add(onnx::Node node) const;
  /// A helper node. Returns its output.
  std::string op(const std::string& type, std::vector<std::string> inputs,
                 std::vector<onnx::Attribute> attributes = {}) const;
  void alias(const std::string& from, const std::string& to) const;
  std::string constant(Tensor tensor) const;
  std::string integer(std::int64_t value) const;
  std::string integers(const Integers& values) const;
  std::string weight(Tensor tensor, const std::string& role) const;
  std::string transpose(const std::string& x, Integers permutation) const;
  std::string cast(const std::string& x, DType dtype) const;

  /// Appends copies that define new names, and read others through `renames`, which gains those.
  void copy(std::span<const onnx::Node> nodes, Renames& renames) const;
  /// Has the node's graphs capture other names.
  void rename_captures(onnx::Node& node, const Renames& renames) const;

 private:
  ModelParts& model_;
  std::vector<onnx::Node>& nodes_;
  std::string layer_;
};

/// The ones among ordered nodes that the name depends on.
std::vector<onnx::Node> nodes_needed(std::span<const onnx::Node> nodes, const std::string& name);
onnx::TensorPtr with_name(const onnx::TensorPtr& tensor, const std::string& name);
onnx::Attribute graph_attribute(std::string name, onnx::Graph graph);
Tensor integer_list(const Integers& values);

}  // namespace ingot::network
