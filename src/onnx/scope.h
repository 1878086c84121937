// The names that one ONNX graph or function defines, and the lowering of its nodes.
#pragma once

#include <functional>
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

using Values = std::vector<ir::Value*>;

/// Thrown by an If whose branches give results of different ranks or kinds. The nodes after it are
/// then lowered once for each branch; where that cannot be done, this is an ordinary error.
struct Fork : Error {
  Fork(const Error& error, ir::Value* condition, const Node* node = nullptr)
      : Error(error), condition(condition), node(node) {}
  ir::Value* condition;
  const Node* node;
};

/// A sequence or an empty optional, in terms of tensors. An optional that holds something is that
/// thing. Scopes name a composite by a value that is in no graph.
struct Composite : ir::Value {
  enum class Kind : std::uint8_t {
    kList,    ///< The parts are the elements.
    kRagged,  ///< The parts are all the elements end to end, and their shapes as [length, rank].
    kNothing,
  };
  Kind kind = Kind::kList;
  Values parts;
};

/// What all the scopes of a model share.
struct Context {
  Functions functions;
  KnownValues known;
  /// Even the regions that were given up, since `known` remembers their values.
  std::vector<std::shared_ptr<ir::Graph>> regions;
  std::unordered_map<const ir::Value*, std::unique_ptr<Composite>> composites;
  /// The branch that each If takes, in the side of a fork that is being lowered.
  std::unordered_map<const Node*, bool> assumptions;
  /// For an input that only one branch reads, the shape that it must have if that branch is taken.
  std::unordered_map<const ir::Value*, Shape> shapes_in_branch;
  std::vector<const Function*> calls;
  std::int64_t inlined_nodes = 0;
  const ir::Graph* model = nullptr;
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
  const ir::Graph& model_graph() const { return *context_->model; }
  KnownValues& known() { return context_->known; }
  Region new_region();
  /// Appends a symbol for a size that only running a node reveals.
  Dim new_size(std::vector<Symbol>& symbols, Interval bounds = {});
  std::optional<bool> assumption_for(const Node& node) const;

  /// Null for a tensor.
  const Composite* composite(const ir::Value* value) const;
  ir::Value* make_composite(Composite::Kind kind, DType dtype, Values parts);
  void check_is_tensor(const ir::Value* value, const std::string& what) const;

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
  /// Returns the values of `outputs`. Goes on after a fault, and throws all of them at the end.
  Values lower(std::span<const Node> nodes, std::span<const std::string> outputs);
  /// Returns the graph's outputs. Errors say that they are in `where`.
  std::vector<ir::Value*> lower(const Graph& graph, std::span<ir::Value* const> inputs,
                                const std::string& where);

 private:
  Values lower_in_order(std::span<const Node> nodes, std::span<const int> order,
                        std::span<const std::string> outputs);
  Values lower_both_ways(const Fork& fork, const std::function<Values(Scope&)>& lower_rest);
  Values find_outputs(std::span<const std::string> names);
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
  std::vector<ir::Origin> origins_;
  std::unordered_map<std::string, ir::Value*> values_;
  std::unordered_set<std::string> failed_;
};

std::vector<std::string> names_of(const std::vector<ValueInfo>& values);

/// Throws for a tensor past the limits on rank and size.
void check_limits(const std::string& name, DType dtype, const Shape& shape);

}  // namespace ingot::onnx
