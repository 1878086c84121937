#include "onnx/importer.h"

#include <map>
#include <unordered_map>

#include "base/fail.h"
#include "onnx/containers.h"
#include "onnx/node_order.h"
#include "onnx/ops/sequence.h"
#include "onnx/scope.h"

namespace ingot::onnx {
namespace {

void check_opsets(const Opsets& opsets) {
  const auto standard = opsets.find("");
  if (standard != opsets.end() && (standard->second < 1 || standard->second > kNewestOpset)) {
    fail(ErrorCode::kUnsupportedGraph, "the model imports opset {}, but Ingot knows 1 to {}",
         standard->second, kNewestOpset);
  }
}

void check_is_tensor(const ValueInfo& info, const char* role) {
  const Type::Kind kind = info.type.kind;
  if (kind == Type::Kind::kTensor || kind == Type::Kind::kUnknown) return;
  fail(ErrorCode::kUnsupportedGraph, "{} '{}' is or holds {}, which is not supported there", role,
       info.name,
       kind == Type::Kind::kSequence ? "a sequence"
       : kind == Type::Kind::kMap    ? "a map"
                                     : "an optional");
}

/// Gathers the faults of several steps.
class Faults {
 public:
  explicit Faults(std::vector<Diagnostic> found) : found_(std::move(found)) {}

  bool attempt(const std::function<void()>& step) {
    try {
      step();
      return true;
    } catch (const Error& error) {
      for (const Diagnostic& fault : error.diagnostics()) found_.push_back(fault);
      return false;
    } catch (const AlreadyReported&) {
      return false;
    }
  }

  void throw_if_any() const {
    if (!found_.empty()) throw Error(found_);
  }

 private:
  std::vector<Diagnostic> found_;
};

/// The model's graph as it is being built, with its inputs and outputs.
class MainGraph {
 public:
  MainGraph(Opsets opsets, std::vector<Function> functions)
      : opsets_(std::move(opsets)),
        result_{std::make_unique<ir::Graph>()},
        context_{Functions(checked(std::move(functions)))},
        scope_(context_, *result_.graph, opsets_) {
    if (opsets_.empty()) fail(ErrorCode::kInvalidGraph, "the model imports no opset");
    check_opsets(opsets_);
    context_.model = result_.graph.get();
  }

  Scope& scope() { return scope_; }
  const Functions& functions() const { return context_.functions; }
  ImportedModel take() { return std::move(result_); }

  /// An input that only `branch` reads is often a placeholder in the runs that take the other. So
  /// it shares symbols only with that branch's inputs, until `tie_to_shared_sizes`.
  void add_input(const ValueInfo& input, const Graph* branch = nullptr) {
    check_is_tensor(input, "input");
    if (input.name.empty()) fail(ErrorCode::kInvalidGraph, "an input has no name");
    if (!input.type.dtype || !input.type.shape) {
      fail(ErrorCode::kUnsupportedGraph, "input '{}' must declare its {}", input.name,
           input.type.dtype ? "rank; its sizes may stay dynamic" : "element type");
    }
    const std::vector<Dimension>& declared = *input.type.shape;
    Shape shape;
    for (const Dimension& axis : declared) shape.emplace_back(is_fixed(axis) ? *axis.size : 1);
    check_limits(input.name, *input.type.dtype, shape);
    scope_.check_undefined(input.name);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (!is_fixed(declared[axis]))
        shape[axis] = symbol_for(declared[axis].name, branch, input.name, axis);
    }
    scope_.define(input.name, result_.graph->add_input({*input.type.dtype, shape}, input.name));
    result_.inputs.push_back(describe(input.name, scope_.find(input.name)));
  }

  void add_container_input(const ValueInfo& input, const Form& form) {
    using Kind = Composite::Kind;
    const Container container = container_of(input);
    check_is_tensor({input.name, container.tensor}, "input");
    const DType dtype = container.tensor.dtype.value_or(DType::kFloat32);
    if (form.is_absent) {
      return scope_.define(input.name, scope_.make_composite(Kind::kNothing, dtype, {}));
    }
    if (!container.is_sequence) return add_input({input.name, container.tensor});
    const auto add_part = [&](const char* suffix, DType type, std::vector<Dimension> shape) {
      add_input({input.name + suffix, {Type::Kind::kTensor, type, std::move(shape)}});
      return scope_.find(input.name + suffix);
    };
    const Dimension rank = form.is_empty ? Dimension{} : Dimension{form.rank};
    const Values parts = {add_part(kElementsSuffix, dtype, {Dimension{}}),
                          add_part(kShapesSuffix, DType::kInt64, {Dimension{}, rank})};
    scope_.define(input.name, form.is_empty ? scope_.make_composite(Kind::kList, dtype, {})
                                            : checked_sequence(scope_, parts, input.name));
  }

  void add_container_output(const ValueInfo& output, ir::Value* value) {
    const Container container = container_of(output);
    const Composite* composite = scope_.composite(value);
    if (composite && composite->kind == Composite::Kind::kNothing && container.is_optional) return;
    if (!composite || !container.is_sequence) {
      return add_output({output.name, container.tensor}, value);
    }
    const Values parts = ragged_parts(scope_, *composite, 0);
    add_output({output.name + kElementsSuffix, container.tensor}, parts[0]);
    add_output({output.name + kShapesSuffix, {}}, parts[1]);
  }

  /// Call it once every input is there.
  void tie_to_shared_sizes(const ValueInfo& input) {
    const ir::Value* value = scope_.find(input.name);
    Shape shape = value->shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const auto shared = symbols_.find({input.type.shape->at(axis).name, nullptr});
      if (shared != symbols_.end() && !shape[axis].is_constant()) shape[axis] = shared->second;
    }
    if (shape != value->shape) context_.shapes_in_branch[value] = shape;
  }

  void add_output(const ValueInfo& output, ir::Value* value) {
    check_is_tensor(output, "output");
    const TensorInfo info = describe(output.name, value);
    if (output.type.dtype.value_or(info.dtype) != info.dtype) {
      fail(ErrorCode::kInvalidGraph, "output '{}' is declared as {}, but the graph computes {}",
           output.name, name_of(*output.type.dtype), name_of(info.dtype));
    }
    result_.graph->outputs.push_back(value);
    result_.outputs.push_back(info);
  }

  TensorInfo describe(const std::string& name, const ir::Value* value) const {
    if (!value) fail(ErrorCode::kInvalidGraph, "a tensor's name must not be empty");
    scope_.check_is_tensor(value, "'" + name + "'");
    return {name, value->dtype, value->shape};
  }

  /// A node that fails leaves nothing behind.
  void add_node(const Node& node, int index) {
    Faults(find_unsupported({&node, 1}, functions(), index)).throw_if_any();
    ir::Graph& graph = *result_.graph;
    const std::size_t count = graph.nodes.size();
    try {
      scope_.lower(node, index);
    } catch (const Error&) {
      context_.known = {};
      while (graph.nodes.size() > count) graph.erase(std::prev(graph.nodes.end()));
      throw;
    }
  }

 private:
  static std::vector<Function> checked(std::vector<Function> functions) {
    for (const Function& function : functions) check_opsets(function.opsets);
    return functions;
  }

  static bool is_fixed(const Dimension& axis) { return axis.size.value_or(-1) >= 0; }

  Dim symbol_for(const std::string& name, const Graph* branch, const std::string& input,
                 std::size_t axis) {
    // Some exporters write these for every size that they do not know.
    const bool is_named = !name.empty() && name != "?" && name != "-1" && name != "None";
    if (is_named && symbols_.contains({name, branch})) return symbols_.at({name, branch});
    ir::Graph& graph = *result_.graph;
    const Symbol symbol = graph.symbols->add(is_named ? name : fmt::format("{}_{}", input, axis));
    graph.input_symbols.push_back(symbol);
    if (is_named) symbols_.emplace(std::pair(name, branch), symbol);
    return Dim(symbol);
  }

  Opsets opsets_;
  ImportedModel result_;
  Context context_;
  Scope scope_;
  std::map<std::pair<std::string, const Graph*>, Dim> symbols_;
};

/// An input with a default may leave its type to that default.
ValueInfo with_type_of(ValueInfo input, const LazyTensor& fallback) {
  if (!input.type.dtype) input.type.dtype = fallback.dtype;
  if (!input.type.shape) input.type.shape.emplace(fallback.shape.size());
  return input;
}

}  // namespace

ImportedModel import_model(const Model& model, const std::set<std::string>& overridden) {
  const Graph& graph = model.graph;
  MainGraph main(model.opsets, model.functions);
  Faults faults(find_unsupported(graph.nodes, main.functions()));
  const auto define = [&](const std::string& name, const std::function<void()>& step) {
    if (!faults.attempt(step)) main.scope().define_as_failed(name);
  };

  std::unordered_map<std::string_view, const LazyTensor*> defaults;
  for (const TensorPtr& tensor : graph.initializers) defaults.emplace(tensor->name, tensor.get());
  std::vector<TensorInfo> optional_inputs;
  std::set<const LazyTensor*> replaced;
  auto branches = sole_branches(graph);
  std::vector<const ValueInfo*> branch_inputs;
  for (const ValueInfo& input : graph.inputs) {
    const auto found = defaults.find(input.name);
    if (found == defaults.end() && input.type.element) {
      define(input.name, [&] { main.add_container_input(input, form_of(input, overridden)); });
    } else if (found == defaults.end()) {
      define(input.name, [&] {
        main.add_input(input, branches[input.name]);
        if (branches[input.name]) branch_inputs.push_back(&input);
      });
    } else if (const LazyTensor& fallback = *found->second; overridden.contains(input.name)) {
      define(input.name, [&] { main.add_input(with_type_of(input, fallback)); });
      replaced.insert(&fallback);
    } else {
      optional_inputs.push_back({input.name, fallback.dtype, to_shape(fallback.shape)});
    }
  }
  for (const ValueInfo* input : branch_inputs) main.tie_to_shared_sizes(*input);
  for (const TensorPtr& tensor : graph.initializers) {
    if (replaced.contains(tensor.get())) continue;
    define(tensor->name, [&] { main.scope().define_initializer(tensor); });
  }
  Values results;
  faults.attempt([&] { results = main.scope().lower(graph.nodes, names_of(graph.outputs)); });
  for (std::size_t i = 0; i < results.size(); ++i) {
    faults.attempt([&] { main.add_container_output(graph.outputs[i], results[i]); });
  }
  faults.throw_if_any();
  if (graph.outputs.empty()) fail(ErrorCode::kInvalidGraph, "the model has no outputs");

  ImportedModel result = main.take();
  result.optional_inputs = std::move(optional_inputs);
  return result;
}

struct Importer::State : MainGraph {
  using MainGraph::MainGraph;
};

Importer::Importer(Opsets opsets, std::vector<Function> functions)
    : state_(std::make_unique<State>(std::move(opsets), std::move(functions))) {}
Importer::Importer(Importer&&) noexcept = default;
Importer& Importer::operator=(Importer&&) noexcept = default;
Importer::~Importer() = default;

void Importer::add_input(const ValueInfo& input) { state_->add_input(input); }
void Importer::add_initializer(const TensorPtr& tensor) {
  state_->scope().define_initializer(tensor);
}
void Importer::add_node(const Node& node, int index) { state_->add_node(node, index); }
void Importer::add_output(const ValueInfo& output) {
  state_->add_output(output, state_->scope().find(output.name));
}
TensorInfo Importer::describe(const std::string& name) const {
  return state_->describe(name, state_->scope().find(name));
}

void Importer::add_placeholder(const std::string& name, DType dtype, Shape shape) {
  Scope& scope = state_->scope();
  check_limits(name, dtype, shape);
  scope.define(name, scope.builder().graph().add_input({dtype, std::move(shape)}, name));
}

Dim Importer::new_size(std::string name, Interval bounds) {
  return Dim(state_->scope().builder().graph().symbols->add(std::move(name), bounds));
}

std::optional<std::vector<Dim>> Importer::known_sizes(const std::string& name) const {
  describe(name);
  return state_->scope().known().sizes(state_->scope().find(name));
}

ImportedModel Importer::finish() && { return state_->take(); }

}  // namespace ingot::onnx
