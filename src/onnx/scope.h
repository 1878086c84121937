// The names that one ONNX graph or function defines, and the lowering of its nodes.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "onnx/functions.h"
#include "onnx/known_values.h"
#include "onnx/model.h"

namespace ingot::onnx {

/// Thrown for a node that cannot be lowered because of a fault that is reported elsewhere.
struct AlreadyReported : std::exception {};

/// What all the scopes of a model share.
struct Context {
  Functions functions;
  KnownValues known;
  /// Even the regions that were given up, since `known` remembers their values.
  std::vector<std::shared_ptr<ir::Graph>> regions;
  std::vector<const Function*> calls;
  std::int64_t inlined_nodes = 0;
};

/// The graph of a branch or a loop's body, and the outer values that it takes as its last inputs.
struct Region {
  ir::Value* capture(ir::Value* outer);

  std::shared_ptr<ir::Graph> graph;
  std::vector<ir::Value*> captured;
  std::unordered_map<const ir::Value*, ir::Value*> inner_values;
};

class Scope {
 public:
  /// A model's graph.
  Scope(Context& context, ir::Graph& graph, const Opsets& opsets);
  /// A graph that sees the names of `parent`. Without a region, its nodes join the parent's.
  Scope(Scope& parent, Region* region);

  ir::Builder& builder() { return builder_; }
  KnownValues& known() { return context_->known; }
  Region new_region();

  void check_undefined(const std::string& name) const;
  /// A null value stands for an optional input that a function's caller left out.
  void define(const std::string& name, ir::Value* value);
  /// Nodes that use the name are skipped.
  void define_as_failed(const std::string& name) { failed_.insert(name); }
  void define_initializer(const TensorPtr& tensor);
  ir::Value* find(const std::string& name);
  /// A value of the parent scope, as this one can use it.
  ir::Value* capture(ir::Value* outer);

  void lower(const Node& node, int index);
  /// Goes on after a fault, and throws all of them at the end.
  void lower(std::span<const Node> nodes);
  /// Returns the graph's outputs. Errors say that they are in `where`.
  std::vector<ir::Value*> lower(const Graph& graph, std::span<ir::Value* const> inputs,
                                const std::string& where);

 private:
  std::int64_t opset_of(const Node& node) const;
  std::vector<ir::Value*> run_operator(const Node& node, std::vector<ir::Value*> inputs);
  std::vector<ir::Value*> call_function(const Function& function, const Node& node,
                                        const std::vector<ir::Value*>& inputs);
  void define_outputs(const Node& node, std::vector<ir::Value*> results);
  void check_depth() const;

  Context* context_;
  const Opsets* opsets_;
  ir::Builder builder_;
  Scope* parent_ = nullptr;
  Region* region_ = nullptr;
  int depth_ = 0;
  std::unordered_map<std::string, ir::Value*> values_;
  std::unordered_set<std::string> failed_;
};

/// Throws for a tensor past the limits on rank and size.
void check_limits(const std::string& name, DType dtype, const Shape& shape);

}  // namespace ingot::onnx
