// Applies rewrite rules to one graph, merging repeated nodes and dropping dead ones as it goes.
#pragma once

#include <initializer_list>
#include <span>
#include <unordered_map>
#include <vector>

#include "ir/builder.h"
#include "passes/passes.h"

namespace ingot::passes {

using ir::Node;
using ir::Op;
using ir::Value;

class Rewriter;

/// Looks at a node and at what feeds it. Returns a value, built through the rewriter, that replaces
/// the node's one output, or null. Whatever it built and did not use is dropped.
using Rule = Value* (*)(Rewriter&, Node&);
using RuleTable = std::span<const Rule>;

/// Between construction and `finish`, the graph's outputs are the inputs of a last node, so that
/// a value's `users` tell the whole truth.
class Rewriter {
 public:
  Rewriter(ir::Graph& graph, const Options& options);
  void finish();

  /// Visits the nodes in order, and a rule's new nodes straight after it made them, until nothing
  /// changes. Rules look only upstream, so one sweep does nearly everything.
  void apply(std::initializer_list<RuleTable> tables);
  /// Unlike `apply`, also drops a node that defines symbols, if nothing mentions them.
  void remove_dead_code();
  /// Moves the weight program to the front.
  void hoist_constants();

  ir::Graph& graph() const { return *graph_; }
  const Options& options() const { return options_; }
  /// Inserts before the node being visited.
  ir::Builder& build() { return builder_; }
  void move_to(Node& node) { builder_ = ir::Builder(*graph_, node.position); }
  Value* add(ir::Primitive primitive, std::vector<Value*> inputs, ir::Type type,
             ir::Program program = {});

  /// Whether it depends on no input, symbol or random operator: it belongs to the weight program.
  bool is_constant(const Value* value) { return facts_of(value).constant; }
  /// The longest chain of computing nodes that leads to it.
  int depth(const Value* value) { return facts_of(value).depth; }
  /// Whether this sweep is past the value's producer, so that a rule may build on the value.
  bool is_ready(const Value* value) { return !value->producer || facts_of(value).sweep == sweep_; }
  bool is_output(const Value* value) const;

 private:
  struct Facts {
    bool constant = false;
    int depth = 0;
    std::size_t hash = 0;
    /// The last one that passed the node.
    int sweep = -1;
  };

  Facts facts_of(const Value* value);
  Facts derive_facts(const Node& node);
  bool sweep(std::initializer_list<RuleTable> tables);
  bool visit(Node& node, std::initializer_list<RuleTable> tables);
  bool try_rule(Rule rule, Node& node);
  Node* find_twin(const Node& node, std::size_t hash) const;
  void redirect(Value* old_value, Value* new_value);
  bool is_dead(const Node& node) const;
  /// Also erases what only it used. Returns the origins of the computing nodes among them.
  std::vector<ir::Origin> erase(Node& node);

  ir::Graph* graph_;
  Options options_;
  ir::Builder builder_;
  Node* exit_ = nullptr;
  ir::Graph::Position next_;
  int sweep_ = 0;
  std::unordered_map<const Node*, Facts> facts_;
  /// The nodes that this sweep has passed, by hash.
  std::unordered_multimap<std::size_t, Node*> visited_;
};

/// The value's producer, if it is a T.
template <class T>
Node* made_by(const Value* value) {
  return value->producer && value->producer->is<T>() ? value->producer : nullptr;
}

inline bool has_one_use(const Value* value) { return value->users.size() == 1; }

/// Adds those that `node` lacks, up to a limit that keeps long fusions linear.
void merge_origins(Node& node, const std::vector<ir::Origin>& origins);

}  // namespace ingot::passes
