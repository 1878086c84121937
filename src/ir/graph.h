// The graph of primitives, in single assignment form and in execution order.
#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "ir/primitives.h"
#include "ir/program.h"

namespace ingot::ir {

struct Node;

struct Type {
  DType dtype = DType::kFloat32;
  Shape shape;
};

struct Value {
  DType dtype = DType::kFloat32;
  Shape shape;
  /// The model's name for it, if it has one.
  std::string name;
  /// Null for an input of the graph.
  Node* producer = nullptr;
  /// One entry per use as a node's input; being a graph's output is not listed.
  std::vector<Node*> users;
  /// For each of `users`, which of its inputs this is.
  std::vector<int> user_slots;

  Type type() const { return {dtype, shape}; }
  int rank() const { return static_cast<int>(shape.size()); }
};

/// A node of the model, for messages and profiles.
struct Origin {
  int index = -1;
  std::string name;
  std::string op_type;
};

struct Node {
  Primitive primitive;
  Program program;
  /// Change them through the graph, which keeps `users` right.
  std::vector<Value*> inputs;
  std::vector<std::unique_ptr<Value>> outputs;
  /// Symbols whose values only running this node reveals. Except in ReadSizes, each is a whole axis
  /// of an output. Whatever mentions one comes later in the graph.
  std::vector<Symbol> defines;
  std::vector<Origin> origins;
  /// Kept by the graph: the node's place in it, and its place among the `users` of each input.
  std::list<Node>::iterator position;
  std::vector<int> use_indices;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&primitive);
  }
  template <class T>
  bool is() const {
    return std::holds_alternative<T>(primitive);
  }
  Value* output(int index = 0) const { return outputs[index].get(); }
};

/// Numbers the symbols of a model, regions included.
class SymbolTable {
 public:
  Symbol add(std::string name, Interval bounds = {});
  const std::vector<Symbol>& symbols() const { return symbols_; }

 private:
  std::vector<Symbol> symbols_;
};

class Graph {
 public:
  using Position = std::list<Node>::iterator;

  explicit Graph(std::shared_ptr<SymbolTable> symbols = std::make_shared<SymbolTable>());

  Value* add_input(Type type, std::string name = {});
  Node& insert(Position before, Primitive primitive, std::vector<Value*> inputs,
               std::vector<Type> output_types, Program program = {});
  void set_inputs(Node& node, std::vector<Value*> inputs);
  /// Among the graph's outputs too.
  void replace_uses(Value* old_value, Value* new_value);
  /// The node's outputs must be unused. Returns the next position.
  Position erase(Position node);
  bool is_output(const Value* value) const;

  std::shared_ptr<SymbolTable> symbols;
  std::vector<std::unique_ptr<Value>> inputs;
  /// Symbols bound from the inputs on entry; each is a whole axis of one.
  std::vector<Symbol> input_symbols;
  std::list<Node> nodes;
  /// May repeat a value, or name an input or a constant.
  std::vector<Value*> outputs;
};

/// Throws if a node breaks its primitive's contract, or a value is used before it is made.
void verify(const Graph& graph);
std::string to_text(const Graph& graph);
/// A deep copy, regions included, that shares the symbols and the source weights.
std::unique_ptr<Graph> clone(const Graph& graph);
/// The regions of an If or a Loop; none for other nodes.
std::vector<Graph*> regions_of(const Node& node);
/// Every dimension expression that the node's attributes, program and outputs mention.
std::vector<Dim> dims_of(const Node& node);

}  // namespace ingot::ir
