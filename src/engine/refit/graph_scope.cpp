#include "engine/refit/graph_scope.h"

#include <vector>

#include "engine/refit/model_tensors.h"

namespace ingot::engine {
namespace {

using Kind = Definition::Kind;

bool is_identity(const Definition& value) {
  if (value.kind != Kind::kNode) return false;
  const onnx::Node& node = value.node();
  return node.op_type == "Identity" && node.domain.empty() && node.inputs.size() == 1;
}

}  // namespace

const onnx::Node& Definition::node() const { return scope->node(index); }

GraphScope::GraphScope(const onnx::Graph& graph, GraphScope* parent)
    : nodes_(graph.nodes), parent_(parent) {
  for (const onnx::TensorPtr& tensor : graph.initializers) {
    names_[tensor->name] = {.kind = Kind::kTensor, .name = tensor->name, .tensor = tensor};
  }
  for (const onnx::ValueInfo& input : graph.inputs) add_input(input.name);
  add_nodes();
}

GraphScope::GraphScope(const onnx::Function& function) : nodes_(function.nodes) {
  for (const std::string& input : function.inputs) add_input(input);
  add_nodes();
}

void GraphScope::add_input(std::string_view name) {
  if (!names_.contains(name)) names_[name] = {Kind::kInput, name, nullptr, input_count_++};
}

void GraphScope::add_nodes() {
  for (int index = 0; index < std::ssize(nodes_); ++index) {
    const onnx::TensorPtr tensor = constant_of(nodes_[index]);
    int output = 0;
    for (const std::string& name : nodes_[index].outputs) {
      names_[name] = {tensor ? Kind::kTensor : Kind::kNode, name, nullptr, index, output++, tensor};
    }
  }
}

bool GraphScope::has_input(std::string_view name) const {
  const auto found = names_.find(name);
  return found != names_.end() && found->second.kind == Kind::kInput;
}

Definition* GraphScope::lookup(std::string_view name) {
  const auto found = names_.find(name);
  if (found == names_.end()) return parent_ ? parent_->lookup(name) : nullptr;
  if (!found->second.scope) found->second.scope = this;
  return &found->second;
}

Definition GraphScope::find(std::string_view name) {
  if (name.empty()) return {};
  std::vector<Definition*> aliases;
  Definition* entry = lookup(name);
  while (entry && is_identity(*entry)) {
    aliases.push_back(entry);
    name = entry->node().inputs[0];
    entry->kind = Kind::kUndefined;  // so that a cycle ends
    entry = entry->scope->lookup(name);
  }
  const Definition result = entry ? *entry : Definition{Kind::kUndefined, name, this};
  for (Definition* alias : aliases) *alias = result;
  return result;
}

}  // namespace ingot::engine
