#include "onnx/functions.h"

#include <algorithm>
#include <deque>
#include <set>

#include "onnx/node_order.h"
#include "onnx/operators.h"

namespace ingot::onnx {
namespace {

void substitute(std::vector<Node>& nodes, const std::vector<Attribute>& arguments) {
  for (Node& node : nodes) {
    std::vector<Attribute> resolved;
    for (Attribute& attribute : node.attributes) {
      if (const auto* reference = std::get_if<AttributeReference>(&attribute.value)) {
        const auto given = std::ranges::find(arguments, reference->name, &Attribute::name);
        if (given == arguments.end()) continue;
        attribute.value = given->value;
      } else if (const auto* graph = std::get_if<GraphPtr>(&attribute.value)) {
        auto copy = std::make_shared<Graph>(**graph);
        substitute(copy->nodes, arguments);
        attribute.value = GraphPtr(copy);
      }
      resolved.push_back(std::move(attribute));
    }
    node.attributes = std::move(resolved);
  }
}

struct Use {
  const Node* first;
  int index;
  int count = 0;
};

const char* advice_for(const std::string& domain) {
  if (domain == "ai.onnx.preview.training") return "; Ingot does not train";
  const bool is_known =
      domain.empty() || domain == "com.microsoft" || domain.starts_with("ai.onnx.");
  return is_known ? "" : "; if it is a plugin, register it first";
}

Diagnostic describe(const Use& use) {
  const Node& node = *use.first;
  Diagnostic diagnostic = make_diagnostic(
      ErrorCode::kUnsupportedNode,
      fmt::format("the operator {}{} is not supported{}{}", node.op_type,
                  node.domain.empty() ? "" : " of the domain " + node.domain,
                  use.count == 1 ? "" : fmt::format(" ({} nodes use it)", use.count),
                  advice_for(node.domain)));
  diagnostic.node = use.index;
  diagnostic.node_name = node.name;
  diagnostic.node_operator = node.op_type;
  return diagnostic;
}

}  // namespace

Functions::Functions(std::vector<Function> functions) {
  for (Function& function : functions) {
    auto key = std::tuple(function.domain, function.name, function.overload);
    by_name_.emplace(std::move(key), std::move(function));
  }
}

const Function* Functions::find(const Node& call) const {
  const auto found = by_name_.find({call.domain, call.op_type, call.overload});
  return found == by_name_.end() ? nullptr : &found->second;
}

std::vector<Node> instantiate(const Function& function, const Node& call) {
  std::vector<Attribute> arguments = call.attributes;
  arguments.insert(arguments.end(), function.attribute_defaults.begin(),
                   function.attribute_defaults.end());
  std::vector<Node> nodes = function.nodes;
  substitute(nodes, arguments);
  return nodes;
}

std::vector<Diagnostic> find_unsupported(std::span<const Node> nodes, const Functions& functions,
                                         int first_index) {
  std::map<std::pair<std::string, std::string>, Use> uses;
  std::set<const Function*> called;
  for (std::deque pending = {nodes}; !pending.empty(); pending.pop_front(), first_index = 0) {
    int index = first_index;
    for (const Node& node : pending.front()) {
      for (const Graph* graph : graphs_of(node)) pending.emplace_back(graph->nodes);
      if (const Function* function = functions.find(node)) {
        if (called.insert(function).second) pending.emplace_back(function->nodes);
      } else if (!find_operator(node.domain, node.op_type) &&
                 !find_custom_operator(node.domain, node.op_type)) {
        ++uses.try_emplace({node.domain, node.op_type}, Use{&node, index}).first->second.count;
      }
      ++index;
    }
  }
  std::vector<Diagnostic> diagnostics;
  diagnostics.reserve(uses.size());
  for (const auto& [name, use] : uses) diagnostics.push_back(describe(use));
  return diagnostics;
}

}  // namespace ingot::onnx
