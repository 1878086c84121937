#include "onnx/scope.h"

#include <algorithm>

#include "onnx/node_order.h"
#include "onnx/operators.h"

namespace ingot::onnx {
namespace {

constexpr double kMaxTensorBytes = 1LL << 40;
/// Functions that call each other twice can describe more nodes than any machine could hold.
constexpr std::int64_t kMaxInlinedNodes = 1'000'000;

bool lists(std::string_view words, std::string_view word) {
  for (std::size_t start = 0; start < words.size();) {
    const std::size_t end = std::min(words.find(' ', start), words.size());
    if (words.substr(start, end - start) == word) return true;
    start = end + 1;
  }
  return false;
}

void check_signature(const Operator& entry, const Node& node, std::int64_t opset) {
  if (opset < entry.first_opset) {
    fail(ErrorCode::kUnsupportedNode, "{} needs opset {} or later, but the model imports opset {}",
         node.op_type, entry.first_opset, opset);
  }
  if (entry.max_inputs != Operator::kAnyCount && std::ssize(node.inputs) > entry.max_inputs) {
    fail(ErrorCode::kInvalidNode, "it has {} inputs, expected at most {}", node.inputs.size(),
         entry.max_inputs);
  }
  for (const Attribute& attribute : node.attributes) {
    // ONNX reserves names that start with two underscores for tools' own notes.
    if (lists(entry.attributes, attribute.name) || attribute.name.starts_with("__")) continue;
    fail(ErrorCode::kUnsupportedNodeAttr, "the attribute '{}' is not supported; {} takes {}",
         attribute.name, node.op_type, entry.attributes.empty() ? "none" : entry.attributes);
  }
}

bool is_source(const ir::Value& value) {
  const ir::Node* node = value.producer;
  return !node || node->is<ir::Constant>() || node->is<ir::Sizes>();
}

}  // namespace

void check_limits(const std::string& name, DType dtype, const Shape& shape) {
  if (shape.size() > kMaxRank) {
    fail(ErrorCode::kUnsupportedNodeShape, "'{}' has {} axes, and the limit is {}", name,
         shape.size(), kMaxRank);
  }
  auto bytes = static_cast<double>(size_of(dtype));
  for (const Dim& size : shape) bytes *= size.is_constant() ? static_cast<double>(size.value()) : 1;
  if (bytes > kMaxTensorBytes) {
    fail(ErrorCode::kUnsupportedNodeShape,
         "'{}' is too large: {} {} needs {:.3g} bytes of memory, and the limit is 1 TiB", name,
         name_of(dtype), to_text(shape), bytes);
  }
}

ir::Value* Region::capture(ir::Value* outer) {
  ir::Value*& inner = inner_values[outer];
  if (!inner) {
    inner = graph->add_input({outer->dtype, outer->shape}, outer->name);
    captured.push_back(outer);
  }
  return inner;
}

Scope::Scope(Context& context, ir::Graph& graph, const Opsets& opsets)
    : context_(&context), opsets_(&opsets), builder_(graph) {}

Scope::Scope(Scope& parent, Region* region)
    : Scope(*parent.context_, region ? *region->graph : parent.builder_.graph(), *parent.opsets_) {
  parent_ = &parent;
  region_ = region;
  depth_ = parent.depth_ + 1;
  check_depth();
}

void Scope::check_depth() const {
  if (depth_ > kMaxNesting) {
    fail(ErrorCode::kUnsupportedGraph, "graphs and functions are nested more than {} deep",
         kMaxNesting);
  }
}

Region Scope::new_region() {
  return {context_->regions.emplace_back(std::make_shared<ir::Graph>(builder_.graph().symbols))};
}

void Scope::check_undefined(const std::string& name) const {
  if (values_.contains(name)) {
    fail(ErrorCode::kInvalidGraph, "the name '{}' is defined twice", name);
  }
}

void Scope::define(const std::string& name, ir::Value* value) {
  check_undefined(name);
  values_.emplace(name, value);
  if (value && value->name.empty()) value->name = name;
}

void Scope::define_initializer(const TensorPtr& tensor) {
  check_limits(tensor->name, tensor->dtype, to_shape(tensor->shape));
  builder_.set_origins({});
  define(tensor->name, builder_.constant(tensor));
}

ir::Value* Scope::find(const std::string& name) {
  if (name.empty()) return nullptr;
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  if (failed_.contains(name)) throw AlreadyReported();
  if (!parent_) {
    fail(ErrorCode::kInvalidGraph,
         "'{}' is undefined: it is not an input, an initializer or the output of a node", name);
  }
  ir::Value* outer = parent_->find(name);
  if (!region_ || !outer) return outer;
  ir::Value* inner = capture(outer);
  define(name, inner);
  return inner;
}

ir::Value* Scope::capture(ir::Value* outer) {
  // Weights and sizes are made again inside, where passes can see what they are.
  ir::Value* inner = known().materialize(outer, builder_);
  return inner ? inner : region_->capture(outer);
}

std::int64_t Scope::opset_of(const Node& node) const {
  const auto found = opsets_->find(node.domain);
  if (found == opsets_->end()) {
    fail(ErrorCode::kInvalidGraph, "no opset is imported for the domain '{}'",
         node.domain.empty() ? "ai.onnx" : node.domain);
  }
  return found->second;
}

std::vector<ir::Value*> Scope::run_operator(const Node& node, std::vector<ir::Value*> inputs) {
  const Operator* entry = find_operator(node.domain, node.op_type);
  if (!entry) throw AlreadyReported();
  const std::int64_t opset = opset_of(node);
  check_signature(*entry, node, opset);
  Call call(*this, node, opset, std::move(inputs));
  return values_of(entry->lower(call).values);
}

std::vector<ir::Value*> Scope::call_function(const Function& function, const Node& node,
                                             const std::vector<ir::Value*>& inputs) {
  std::vector<const Function*>& calls = context_->calls;
  if (std::ranges::count(calls, &function) != 0) {
    fail(ErrorCode::kInvalidGraph, "the function {} is recursive: it calls itself", function.name);
  }
  if (inputs.size() > function.inputs.size()) {
    fail(ErrorCode::kInvalidNode, "it has {} inputs, but its function takes {}", inputs.size(),
         function.inputs.size());
  }
  Opsets opsets = function.opsets;
  opsets.insert(opsets_->begin(), opsets_->end());
  Scope body(*context_, builder_.graph(), opsets);
  body.depth_ = depth_ + 1;
  body.check_depth();
  for (std::size_t i = 0; i < function.inputs.size(); ++i) {
    body.define(function.inputs[i], i < inputs.size() ? inputs[i] : nullptr);
  }

  calls.push_back(&function);
  const std::shared_ptr<void> leave(nullptr, [&](void*) { calls.pop_back(); });
  try {
    body.lower(instantiate(function, node));
  } catch (const Error& error) {
    std::vector<Diagnostic> faults = error.snapshot().diagnostics;
    for (Diagnostic& fault : faults) {
      if (fault.local_function_stack.empty()) fault.description += " (in " + function.name + ")";
      fault.local_function_stack.insert(fault.local_function_stack.begin(), function.name);
    }
    throw Error(faults);
  }
  std::vector<ir::Value*> results;
  results.reserve(function.outputs.size());
  for (const std::string& name : function.outputs) results.push_back(body.find(name));
  return results;
}

void Scope::define_outputs(const Node& node, std::vector<ir::Value*> results) {
  results.resize(node.outputs.size());
  std::unordered_set<std::string_view> names;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::string& name = node.outputs[i];
    if (name.empty()) continue;
    if (!results[i]) {
      fail(ErrorCode::kInvalidNode, "{} gives no output {} ('{}')", node.op_type, i, name);
    }
    check_undefined(name);
    if (!names.insert(name).second) fail(ErrorCode::kInvalidNode, "'{}' is defined twice", name);
    check_limits(name, results[i]->dtype, results[i]->shape);
    if (is_source(*results[i])) continue;
    if (ir::Value* folded = known().materialize(results[i], builder_)) results[i] = folded;
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!node.outputs[i].empty()) define(node.outputs[i], results[i]);
  }
}

void Scope::lower(const Node& node, int index) {
  try {
    builder_.set_origins({{index, node.name, node.op_type}});
    std::vector<ir::Value*> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs) inputs.push_back(find(name));
    const Function* function = context_->functions.find(node);
    define_outputs(node, function ? call_function(*function, node, inputs)
                                  : run_operator(node, std::move(inputs)));
  } catch (const Error& error) {
    throw at_node(error, index, node.name, node.op_type);
  }
}

void Scope::lower(std::span<const Node> nodes) {
  if (depth_ > 0 && (context_->inlined_nodes += std::ssize(nodes) + 1) > kMaxInlinedNodes) {
    fail(ErrorCode::kUnsupportedGraph, "functions and loops expand to more than {} nodes",
         kMaxInlinedNodes);
  }
  std::vector<Diagnostic> faults;
  for (const int index : execution_order(nodes)) {
    try {
      lower(nodes[index], index);
      continue;
    } catch (const Error& error) {
      for (const Diagnostic& fault : error.snapshot().diagnostics) faults.push_back(fault);
    } catch (const AlreadyReported&) {
      failed_.insert("");  // The node may have no output to mark.
    }
    failed_.insert(nodes[index].outputs.begin(), nodes[index].outputs.end());
    // A function's fault would be found again at each call.
    if (!context_->calls.empty() || context_->inlined_nodes > kMaxInlinedNodes) break;
  }
  if (!faults.empty()) throw Error(faults);
  if (!failed_.empty()) throw AlreadyReported();
}

std::vector<ir::Value*> Scope::lower(const Graph& graph, std::span<ir::Value* const> inputs,
                                     const std::string& where) {
  try {
    if (graph.inputs.size() < inputs.size()) {
      fail(ErrorCode::kInvalidGraph, "the graph has {} inputs, expected {}", graph.inputs.size(),
           inputs.size());
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) define(graph.inputs[i].name, inputs[i]);
    for (const TensorPtr& tensor : graph.initializers) define_initializer(tensor);
    lower(graph.nodes);
    std::vector<ir::Value*> outputs;
    for (const ValueInfo& output : graph.outputs) {
      outputs.push_back(find(output.name));
      if (!outputs.back()) fail(ErrorCode::kInvalidGraph, "output '{}' has no value", output.name);
    }
    return outputs;
  } catch (const Error& error) {
    std::vector<Diagnostic> faults = error.snapshot().diagnostics;
    for (Diagnostic& fault : faults) fault.description += " (in " + where + ")";
    throw Error(faults);
  }
}

}  // namespace ingot::onnx
