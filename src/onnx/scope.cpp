#include "onnx/scope.h"

#include <algorithm>

#include "onnx/node_order.h"
#include "onnx/operators.h"
#include "onnx/regions.h"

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

std::vector<std::string> names_of(const std::vector<ValueInfo>& values) {
  std::vector<std::string> names(values.size());
  std::ranges::transform(values, names.begin(), &ValueInfo::name);
  return names;
}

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
  builder_.set_origins(parent.origins_);
  origins_ = parent.origins_;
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

Dim Scope::new_size(std::vector<Symbol>& symbols, Interval bounds) {
  ir::SymbolTable& table = *builder_.graph().symbols;
  return Dim(
      symbols.emplace_back(table.add(fmt::format("size{}", table.symbols().size()), bounds)));
}

std::optional<bool> Scope::assumption_for(const Node& node) const {
  const auto found = context_->assumptions.find(&node);
  return found == context_->assumptions.end() ? std::nullopt : std::optional(found->second);
}

const Composite* Scope::composite(const ir::Value* value) const {
  const auto found = context_->composites.find(value);
  return found == context_->composites.end() ? nullptr : found->second.get();
}

ir::Value* Scope::make_composite(Composite::Kind kind, DType dtype, Values parts) {
  auto made = std::make_unique<Composite>(Composite{{dtype}, kind, std::move(parts)});
  ir::Value* value = made.get();
  context_->composites.emplace(value, std::move(made));
  return value;
}

void Scope::check_is_tensor(const ir::Value* value, const std::string& what) const {
  if (const Composite* found = composite(value)) {
    fail(ErrorCode::kUnsupportedNodeInput, "{} is {}, but only tensors are supported", what,
         found->kind == Composite::Kind::kNothing ? "an empty optional" : "a sequence");
  }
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
  const auto declared = context_->shapes_in_branch.find(outer);
  const bool is_unchecked = declared != context_->shapes_in_branch.end();
  if (!outer || (!region_ && !is_unchecked)) return outer;
  ir::Value* inner = capture(outer);
  if (is_unchecked) {
    require_shape({builder_, inner}, declared->second, "input '" + name + "'");
    inner = builder_.relabel(inner, declared->second);
  }
  define(name, inner);
  return inner;
}

ir::Value* Scope::capture(ir::Value* outer) {
  if (!region_) return outer;
  if (const Composite* whole = composite(outer)) {
    Values parts;
    for (ir::Value* part : whole->parts) parts.push_back(capture(part));
    return make_composite(whole->kind, whole->dtype, parts);
  }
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
  if (!entry) {
    const CustomOperator plugin = find_custom_operator(node.domain, node.op_type);
    if (!plugin) throw AlreadyReported();
    Call call(*this, node, opsets_->contains(node.domain) ? opset_of(node) : 1, std::move(inputs));
    return values_of(plugin(call).values);
  }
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
    return body.lower(instantiate(function, node), function.outputs);
  } catch (const Error& error) {
    std::vector<Diagnostic> faults = error.diagnostics();
    for (Diagnostic& fault : faults) {
      if (fault.local_function_stack.empty()) fault.description += " (in " + function.name + ")";
      fault.local_function_stack.insert(fault.local_function_stack.begin(), function.name);
    }
    throw Error(faults);
  }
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
    origins_ = {{index, node.name, node.op_type}};
    builder_.set_origins(origins_);
    std::vector<ir::Value*> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs) inputs.push_back(find(name));
    const Function* function = context_->functions.find(node);
    define_outputs(node, function ? call_function(*function, node, inputs)
                                  : run_operator(node, std::move(inputs)));
  } catch (const Fork& fork) {
    throw Fork(at_node(fork, index, node.name, node.op_type), fork.condition,
               fork.node ? fork.node : &node);
  } catch (const Error& error) {
    throw at_node(error, index, node.name, node.op_type);
  }
}

Values Scope::find_outputs(std::span<const std::string> names) {
  Values outputs;
  for (const std::string& name : names) {
    outputs.push_back(find(name));
    if (!outputs.back()) fail(ErrorCode::kInvalidGraph, "output '{}' has no value", name);
  }
  return outputs;
}

Values Scope::lower_both_ways(const Fork& fork, const std::function<Values(Scope&)>& lower_rest) {
  const std::shared_ptr<void> forget(nullptr,
                                     [&](void*) { context_->assumptions.erase(fork.node); });
  try {
    return build_branch(*this, fork.condition, [&](Scope& side, bool condition) {
      context_->assumptions[fork.node] = condition;
      return lower_rest(side);
    });
  } catch (const Fork&) {
    // The outputs differ too, so the graph around this one has to fork.
    throw Fork(fork);
  }
}

Values Scope::lower(std::span<const Node> nodes, std::span<const std::string> outputs) {
  return lower_in_order(nodes, execution_order(nodes), outputs);
}

Values Scope::lower_in_order(std::span<const Node> nodes, std::span<const int> order,
                             std::span<const std::string> outputs) {
  if (depth_ > 0 && (context_->inlined_nodes += std::ssize(order) + 1) > kMaxInlinedNodes) {
    fail(ErrorCode::kUnsupportedGraph, "functions, branches and loops expand to more than {} nodes",
         kMaxInlinedNodes);
  }
  std::vector<Diagnostic> faults;
  for (; !order.empty(); order = order.subspan(1)) {
    const int index = order.front();
    try {
      lower(nodes[index], index);
      continue;
    } catch (const Fork& fork) {
      if (failed_.empty()) {
        return lower_both_ways(
            fork, [&](Scope& side) { return side.lower_in_order(nodes, order, outputs); });
      }
    } catch (const Error& error) {
      for (const Diagnostic& fault : error.diagnostics()) faults.push_back(fault);
    } catch (const AlreadyReported&) {
      failed_.insert("");  // The node may have no output to mark.
    }
    failed_.insert(nodes[index].outputs.begin(), nodes[index].outputs.end());
    // A function's fault would be found again at each call.
    if (!context_->calls.empty() || context_->inlined_nodes > kMaxInlinedNodes) break;
  }
  if (!faults.empty()) throw Error(faults);
  if (!failed_.empty()) throw AlreadyReported();
  return find_outputs(outputs);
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
    return lower(graph.nodes, names_of(graph.outputs));
  } catch (const Fork& fork) {
    // Outside a region, its condition does not exist.
    if (region_) throw Error(fork);
    throw;
  } catch (const Error& error) {
    std::vector<Diagnostic> faults = error.diagnostics();
    for (Diagnostic& fault : faults) fault.description += " (in " + where + ")";
    throw Error(faults);
  }
}

}  // namespace ingot::onnx
