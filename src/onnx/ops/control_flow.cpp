// Branches and loops, whose graphs become regions.
#include <algorithm>
#include <functional>

#include "onnx/operators.h"
#include "onnx/scope.h"

namespace ingot::onnx {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidNode;

using Values = std::vector<ir::Value*>;

/// Appends a symbol for a size that only running a region reveals.
Dim new_size(const Call& call, std::vector<Symbol>& symbols) {
  ir::SymbolTable& table = *call.builder().graph().symbols;
  return Dim(symbols.emplace_back(table.add(fmt::format("size{}", table.symbols().size()))));
}

std::vector<Expr> wrap_all(ir::Builder& builder, const Values& values) {
  std::vector<Expr> exprs;
  for (ir::Value* value : values) exprs.emplace_back(builder, value);
  return exprs;
}

std::vector<Expr> add_node(const Call& call, ir::Primitive primitive, Values inputs,
                           std::vector<ir::Type> types, std::vector<Symbol> defines) {
  ir::Node& node = call.builder().add(std::move(primitive), std::move(inputs), std::move(types));
  node.defines = std::move(defines);
  std::vector<Expr> outputs;
  for (const auto& output : node.outputs) outputs.push_back(call.wrap(output.get()));
  return outputs;
}

void check_alike(const ir::Value& a, const ir::Value& b, const std::string& what) {
  if (a.dtype == b.dtype && a.rank() == b.rank()) return;
  fail(a.dtype == b.dtype ? ErrorCode::kUnsupportedNodeShape : kInvalid,
       "{} must keep one element type and rank, but is {} {} and {} {}", what, name_of(a.dtype),
       to_text(a.shape), name_of(b.dtype), to_text(b.shape));
}

Values lower_branch(const Call& call, const char* name, Region* region) {
  return Scope(call.scope(), region).lower(call.graph(name), {}, name);
}

Outputs conditional(Call& call) {
  const std::size_t count = call.graph("then_branch").outputs.size();
  if (const std::size_t other = call.graph("else_branch").outputs.size(); other != count) {
    fail(kInvalid, "its branches must have as many outputs, but have {} and {}", count, other);
  }
  const Expr condition = as_scalar(call.bools(0), "the condition");
  if (const auto known = call.known_sizes(condition); known && is_constant(*known)) {
    const char* taken = known->front() == 0 ? "else_branch" : "then_branch";
    return wrap_all(call.builder(), lower_branch(call, taken, nullptr));
  }

  Region if_true = call.scope().new_region();
  Region if_false = call.scope().new_region();
  if_true.graph->outputs = lower_branch(call, "then_branch", &if_true);
  for (ir::Value* outer : if_true.captured) if_false.capture(outer);
  if_false.graph->outputs = lower_branch(call, "else_branch", &if_false);
  for (ir::Value* outer : if_false.captured) if_true.capture(outer);

  std::vector<ir::Type> types;
  std::vector<Symbol> defines;
  for (std::size_t i = 0; i < count; ++i) {
    const ir::Value& other = *if_false.graph->outputs[i];
    check_alike(*if_true.graph->outputs[i], other, fmt::format("output {} of the branches", i));
    Shape& shape = types.emplace_back(if_true.graph->outputs[i]->type()).shape;
    for (const int axis : axis_range(0, other.rank())) {
      if (shape[axis] != other.shape[axis]) shape[axis] = new_size(call, defines);
    }
  }
  Values inputs = if_true.captured;
  inputs.insert(inputs.begin(), condition.value());
  return add_node(call, ir::If{if_true.graph, if_false.graph}, inputs, types, defines);
}

/// Maps (trip, go, carried...) to (go, carried..., to be stacked...).
using LowerBody = std::function<Values(Scope&, const Values&)>;

class LoopBuilder {
 public:
  LoopBuilder(const Call& call, std::vector<Expr> first)
      : call_(call), first_(std::move(first)), first_symbol_(symbol_count()) {
    for (const Expr& value : first_) changes_.emplace_back(value.rank(), false);
  }

  /// Assumes that the carried values keep their sizes, and starts again wherever one does not.
  std::vector<Expr> build(Expr limit, Expr go, const LowerBody& lower_body) {
    do {
      lower(lower_body);
    } while (find_changes());

    std::vector<ir::Type> types;
    std::vector<Symbol> defines;
    const std::optional<Dim> trips = trip_count(limit, go);
    const Values& results = body_.graph->outputs;
    for (std::size_t i = 1; i < results.size(); ++i) {
      Shape& shape = types.emplace_back(results[i]->type()).shape;
      const bool is_carried = i <= first_.size();
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (is_carried ? changes_[i - 1][axis] : is_local(shape[axis]))
          shape[axis] = new_size(call_, defines);
      }
      if (!is_carried) shape.insert(shape.begin(), trips ? *trips : new_size(call_, defines));
    }
    Values inputs = values_of({limit, go});
    for (const Values& more : {values_of(first_), body_.captured}) {
      inputs.insert(inputs.end(), more.begin(), more.end());
    }
    return add_node(call_, ir::Loop{body_.graph, static_cast<int>(first_.size())}, inputs, types,
                    defines);
  }

 private:
  int symbol_count() const {
    return static_cast<int>(call_.builder().graph().symbols->symbols().size());
  }

  bool is_local(const Dim& size) const {
    return !size.is_constant() && size.symbols().back().id >= first_symbol_;
  }

  void lower(const LowerBody& lower_body) {
    body_ = call_.scope().new_region();
    ir::Graph& graph = *body_.graph;
    Values inputs = {graph.add_input({DType::kInt64, {}}), graph.add_input({DType::kBool, {}})};
    for (std::size_t i = 0; i < first_.size(); ++i) {
      ir::Type type = first_[i].value()->type();
      for (std::size_t axis = 0; axis < type.shape.size(); ++axis) {
        if (changes_[i][axis]) type.shape[axis] = new_size(call_, graph.input_symbols);
      }
      inputs.push_back(graph.add_input(type));
    }
    Scope scope(call_.scope(), &body_);
    graph.outputs = lower_body(scope, inputs);
    if (graph.outputs.size() < first_.size() + 1) {
      fail(kInvalid, "its body has too few outputs for {} carried values", first_.size());
    }
    const auto next = call_.known_sizes(call_.wrap(graph.outputs[0]));
    never_stops_ = graph.outputs[0] == inputs[1] || next == Shape{1};
  }

  bool find_changes() {
    bool found = false;
    for (std::size_t i = 0; i < first_.size(); ++i) {
      const ir::Value& before = *body_.graph->inputs[i + 2];
      const ir::Value& after = *body_.graph->outputs[i + 1];
      check_alike(before, after, fmt::format("carried value {}", i));
      for (const int axis : axis_range(0, before.rank())) {
        if (changes_[i][axis] || before.shape[axis] == after.shape[axis]) continue;
        changes_[i][axis] = found = true;
      }
    }
    return found;
  }

  std::optional<Dim> trip_count(Expr limit, Expr go) const {
    const auto known = call_.known_sizes(limit);
    if (!known || !never_stops_ || call_.known_sizes(go) != Shape{1}) return std::nullopt;
    return max(known->front(), 0);
  }

  const Call& call_;
  std::vector<Expr> first_;
  /// Symbols from this one on belong to the body.
  int first_symbol_;
  /// For each axis of each carried value.
  std::vector<std::vector<bool>> changes_;
  Region body_;
  bool never_stops_ = false;
};

Outputs loop(Call& call) {
  const Graph& body = call.graph("body");
  if (!call.has_input(0) && !call.has_input(1)) {
    fail(kInvalid, "it has neither a trip count nor a condition, and would never end");
  }
  const Expr limit = call.has_input(0) ? as_scalar(call.indices(0), "the trip count")
                                       : call.size_scalar(Interval::kUnbounded);
  const Expr go =
      call.has_input(1) ? as_scalar(call.bools(1), "the condition") : call.scalar(DType::kBool, 1);
  return LoopBuilder(call, call.inputs(2)).build(limit, go, [&](Scope& scope, Values inputs) {
    ir::Value* const going = inputs[1];
    // Some exporters declare the two scalars as lists of one.
    for (std::size_t i = 0; i < 2 && i < body.inputs.size(); ++i) {
      const auto& declared = body.inputs[i].type.shape;
      if (declared && declared->size() == 1) inputs[i] = scope.builder().reshape(inputs[i], {1});
    }
    Values outputs = scope.lower(body, inputs, "a loop's body");
    if (outputs.empty() || outputs[0]->dtype != DType::kBool) {
      fail(kInvalid, "the first output of its body must be a bool condition");
    }
    outputs[0] = call.has_input(1)
                     ? as_scalar({scope.builder(), outputs[0]}, "the condition").value()
                     : going;
    return outputs;
  });
}

Call::Integers scan_setting(const Call& call, std::string_view name, std::size_t count) {
  Call::Integers values = call.integers(name, Call::Integers(count, 0));
  check_length(name, values.size(), count);
  return values;
}

/// Each with the scanned axis first, in the order of the scan.
std::vector<Expr> scanned_inputs(const Call& call, int first) {
  std::vector<Expr> all = call.inputs(first);
  const Call::Integers axes = scan_setting(call, "scan_input_axes", all.size());
  const Call::Integers reversed = scan_setting(call, "scan_input_directions", all.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    all[i] = move_axis(all[i], to_axis(axes[i], all[i].rank()), 0);
    if (reversed[i] != 0) all[i] = flip(all[i], 0);
    call.builder().require_equal(all[i].dim(0), all[0].dim(0), "the scanned lengths");
  }
  return all;
}

Outputs scan(Call& call) {
  const std::int64_t scanned_count = call.integer("num_scan_inputs");
  if (scanned_count < 1 || scanned_count > call.input_count()) {
    fail(kInvalid, "num_scan_inputs is {}, expected 1 to {}", scanned_count, call.input_count());
  }
  const int state_count = call.input_count() - static_cast<int>(scanned_count);
  std::vector<Expr> states = call.inputs();
  states.erase(states.begin() + state_count, states.end());
  const std::vector<Expr> scanned = scanned_inputs(call, state_count);
  const auto lower_body = [&](Scope& scope, const Values& own) {
    Values inputs(own.begin() + 2, own.end());
    for (const Expr& list : scanned) {
      inputs.push_back(scope.builder().gather(scope.capture(list.value()), own[0], 0));
    }
    Values outputs = scope.lower(call.graph("body"), inputs, "a scan's body");
    outputs.insert(outputs.begin(), own[1]);
    return outputs;
  };
  std::vector<Expr> outputs =
      LoopBuilder(call, states)
          .build(call.size_scalar(scanned[0].dim(0)), call.scalar(DType::kBool, 1), lower_body);

  const std::size_t count = outputs.size() - state_count;
  const Call::Integers axes = scan_setting(call, "scan_output_axes", count);
  const Call::Integers reversed = scan_setting(call, "scan_output_directions", count);
  for (std::size_t i = 0; i < count; ++i) {
    Expr& stack = outputs[state_count + i];
    stack = move_axis(reversed[i] != 0 ? flip(stack, 0) : stack, 0, to_axis(axes[i], stack.rank()));
  }
  return outputs;
}

constexpr Operator kOperators[] = {
    {"If", 1, 1, "then_branch else_branch", conditional,
     "The branches' results may differ in size, but not in rank."},
    {"Loop", 1, Operator::kAnyCount, "body", loop,
     "A carried value may change size, but not rank."},
    {"Scan", 9, Operator::kAnyCount,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     scan},
};

}  // namespace

Family control_flow_operators() { return {"Control flow", kOperators}; }

}  // namespace ingot::onnx
