#include "ir/graph.h"

#include <algorithm>
#include <unordered_map>

#include "base/fail.h"

namespace ingot::ir {
namespace {

void add_use(Node& node, int slot) {
  Value& value = *node.inputs[slot];
  node.use_indices[slot] = static_cast<int>(value.users.size());
  value.users.push_back(&node);
  value.user_slots.push_back(slot);
}

/// Moves the last use into the gap, so that a value with many users costs no search.
void remove_use(Node& node, int slot) {
  Value& value = *node.inputs[slot];
  const int index = node.use_indices[slot];
  value.users[index] = value.users.back();
  value.user_slots[index] = value.user_slots.back();
  value.users[index]->use_indices[value.user_slots[index]] = index;
  value.users.pop_back();
  value.user_slots.pop_back();
}

std::unique_ptr<Value> make_value(Type type, Node* producer) {
  return std::make_unique<Value>(
      Value{.dtype = type.dtype, .shape = std::move(type.shape), .producer = producer});
}

Primitive with_own_regions(Primitive primitive) {
  if (auto* branch = std::get_if<If>(&primitive)) {
    branch->if_true = clone(*branch->if_true);
    branch->if_false = clone(*branch->if_false);
  } else if (auto* loop = std::get_if<Loop>(&primitive)) {
    loop->body = clone(*loop->body);
  }
  return primitive;
}

}  // namespace

Symbol SymbolTable::add(std::string name, Interval bounds) {
  return symbols_.emplace_back(Symbol{static_cast<int>(symbols_.size()), std::move(name), bounds});
}

Graph::Graph(std::shared_ptr<SymbolTable> symbols) : symbols(std::move(symbols)) {}

Value* Graph::add_input(Type type, std::string name) {
  inputs.push_back(make_value(std::move(type), nullptr));
  inputs.back()->name = std::move(name);
  return inputs.back().get();
}

Node& Graph::insert(Position before, Primitive primitive, std::vector<Value*> inputs,
                    std::vector<Type> output_types, Program program) {
  if (std::ranges::find(inputs, nullptr) != inputs.end()) {
    fail(ErrorCode::kInvalidNode, "an input of {} is missing", name_of(primitive));
  }
  const Position position = nodes.emplace(before);
  Node& node = *position;
  node.position = position;
  node.primitive = std::move(primitive);
  node.program = std::move(program);
  for (Type& type : output_types) node.outputs.push_back(make_value(std::move(type), &node));
  set_inputs(node, std::move(inputs));
  return node;
}

void Graph::set_inputs(Node& node, std::vector<Value*> inputs) {
  for (int slot = 0; slot < node.inputs.size(); ++slot) remove_use(node, slot);
  node.inputs = std::move(inputs);
  node.use_indices.resize(node.inputs.size());
  for (int slot = 0; slot < node.inputs.size(); ++slot) add_use(node, slot);
}

void Graph::replace_uses(Value* old_value, Value* new_value) {
  if (old_value == new_value) return;
  for (std::size_t i = 0; i < old_value->users.size(); ++i) {
    old_value->users[i]->inputs[old_value->user_slots[i]] = new_value;
    add_use(*old_value->users[i], old_value->user_slots[i]);
  }
  old_value->users.clear();
  old_value->user_slots.clear();
  std::ranges::replace(outputs, old_value, new_value);
}

Graph::Position Graph::erase(Position node) {
  for (const auto& output : node->outputs) {
    if (!output->users.empty() || is_output(output.get())) {
      fail(ErrorCode::kInternalError, "a {} cannot be erased while its result is in use",
           name_of(node->primitive));
    }
  }
  set_inputs(*node, {});
  return nodes.erase(node);
}

bool Graph::is_output(const Value* value) const {
  return std::ranges::find(outputs, value) != outputs.end();
}

std::unique_ptr<Graph> clone(const Graph& graph) {
  auto copy = std::make_unique<Graph>(graph.symbols);
  copy->input_symbols = graph.input_symbols;
  std::unordered_map<const Value*, Value*> copies;
  const auto copies_of = [&](std::vector<Value*> values) {
    for (Value*& value : values) value = copies.at(value);
    return values;
  };
  for (const auto& input : graph.inputs) {
    copies[input.get()] = copy->add_input(input->type(), input->name);
  }
  for (const Node& node : graph.nodes) {
    std::vector<Type> types;
    for (const auto& output : node.outputs) types.push_back(output->type());
    Node& twin = copy->insert(copy->nodes.end(), with_own_regions(node.primitive),
                              copies_of(node.inputs), std::move(types), node.program);
    twin.defines = node.defines;
    twin.origins = node.origins;
    for (int i = 0; i < node.outputs.size(); ++i) {
      twin.output(i)->name = node.output(i)->name;
      copies[node.output(i)] = twin.output(i);
    }
  }
  copy->outputs = copies_of(graph.outputs);
  return copy;
}

std::vector<Graph*> regions_of(const Node& node) {
  if (const auto* branch = node.as<If>()) return {branch->if_true.get(), branch->if_false.get()};
  if (const auto* loop = node.as<Loop>()) return {loop->body.get()};
  return {};
}

std::vector<Dim> dims_of(const Node& node) {
  std::vector<Dim> dims = attributes_of(node.primitive);
  for (const Instruction& instruction : node.program) {
    if (instruction.op == Op::kSize) dims.push_back(instruction.size);
  }
  for (const auto& output : node.outputs) {
    dims.insert(dims.end(), output->shape.begin(), output->shape.end());
  }
  return dims;
}

}  // namespace ingot::ir
