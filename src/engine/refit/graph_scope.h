// What each name in an ONNX graph or function stands for.
#pragma once

#include <span>
#include <string_view>
#include <unordered_map>

#include "onnx/model.h"

namespace ingot::engine {

class GraphScope;

struct Definition {
  enum class Kind : std::uint8_t { kOmitted, kUndefined, kInput, kTensor, kNode };
  Kind kind = Kind::kOmitted;
  std::string_view name;
  GraphScope* scope = nullptr;
  /// Of the node, or among the inputs that have no default.
  int index = 0;
  int output = 0;
  onnx::TensorPtr tensor;

  const onnx::Node& node() const;
};

/// The graph or the function must outlive it, and it must not move once it has been asked.
class GraphScope {
 public:
  GraphScope(const onnx::Graph& graph, GraphScope* parent);
  explicit GraphScope(const onnx::Function& function);

  /// Looks through Identity nodes. A Constant node is a tensor.
  Definition find(std::string_view name);
  bool has_input(std::string_view name) const;
  const onnx::Node& node(int index) const { return nodes_[index]; }
  std::size_t node_count() const { return nodes_.size(); }

 private:
  void add_input(std::string_view name);
  void add_nodes();
  /// Null if no scope defines the name.
  Definition* lookup(std::string_view name);

  std::span<const onnx::Node> nodes_;
  GraphScope* parent_ = nullptr;
  std::unordered_map<std::string_view, Definition> names_;
  int input_count_ = 0;
};

}  // namespace ingot::engine
