#include "onnx/regions.h"

#include <algorithm>

#include "base/fail.h"

namespace ingot::onnx {
namespace {

Values add_node(Scope& scope, ir::Primitive primitive, Values inputs, std::vector<ir::Type> types,
                std::vector<Symbol> defines) {
  ir::Node& node = scope.builder().add(std::move(primitive), std::move(inputs), std::move(types));
  node.defines = std::move(defines);
  Values outputs;
  for (const auto& output : node.outputs) outputs.push_back(output.get());
  return outputs;
}

std::string mismatch(const ir::Value& a, const ir::Value& b, const std::string& what) {
  return fmt::format("{} must keep one element type and rank, but is {} {} and {} {}", what,
                     name_of(a.dtype), to_text(a.shape), name_of(b.dtype), to_text(b.shape));
}

/// Appends the tensors that two results are made of, which must correspond.
void pair_up(Scope& scope, ir::Value* condition, ir::Value* a, ir::Value* b, Values& a_parts,
             Values& b_parts) {
  const Composite* first = scope.composite(a);
  const Composite* second = scope.composite(b);
  const auto fork = [&](const std::string& cause) {
    throw Fork(Error({make_diagnostic(ErrorCode::kUnsupportedNodeShape, cause)}), condition);
  };
  if (first || second) {
    if (!first || !second || first->kind != second->kind ||
        first->parts.size() != second->parts.size()) {
      fork("the branches give sequences or optionals of different forms");
    }
    for (std::size_t i = 0; i < first->parts.size(); ++i) {
      pair_up(scope, condition, first->parts[i], second->parts[i], a_parts, b_parts);
    }
    return;
  }
  if (a->dtype != b->dtype)
    fail(ErrorCode::kInvalidGraph, "{}", mismatch(*a, *b, "an output of the branches"));
  if (a->rank() != b->rank()) fork(mismatch(*a, *b, "an output of the branches"));
  a_parts.push_back(a);
  b_parts.push_back(b);
}

/// A value of the same form as `like`, made of the next of `parts`.
ir::Value* rebuild(Scope& scope, const ir::Value* like, Values::const_iterator& parts) {
  const Composite* composite = scope.composite(like);
  if (!composite) return *parts++;
  Values own;
  for (const ir::Value* part : composite->parts) own.push_back(rebuild(scope, part, parts));
  return scope.make_composite(composite->kind, composite->dtype, own);
}

struct Side {
  Region region;
  Values results;
  std::optional<Error> fault;
};

/// Whether the error may stand for sizes that never reach the side.
bool may_wait_for_a_run(const Error& error) {
  return std::ranges::all_of(error.snapshot().diagnostics, [](const Diagnostic& fault) {
    return fault.code == ErrorCode::kInvalidNode || fault.code == ErrorCode::kInvalidValue;
  });
}

Side lower_side(Scope& scope, bool condition, const Values& captured, const LowerBranch& lower) {
  Side side{scope.new_region()};
  for (ir::Value* outer : captured) side.region.capture(outer);
  try {
    Scope inner(scope, &side.region);
    side.results = lower(inner, condition);
  } catch (const Error& error) {
    if (!may_wait_for_a_run(error)) throw Error(error);
    side.fault = error;
  }
  return side;
}

Values lower_inline(Scope& scope, bool condition, const LowerBranch& lower) {
  Scope inner(scope, nullptr);
  return lower(inner, condition);
}

Values join_sides(Scope& scope, ir::Value* condition, Side& if_true, Side& if_false) {
  for (ir::Value* outer : if_false.region.captured) if_true.region.capture(outer);
  Values& first = if_true.region.graph->outputs;
  Values& second = if_false.region.graph->outputs;
  for (std::size_t i = 0; i < if_true.results.size(); ++i) {
    pair_up(scope, condition, if_true.results[i], if_false.results[i], first, second);
  }
  std::vector<ir::Type> types;
  std::vector<Symbol> defines;
  for (std::size_t i = 0; i < first.size(); ++i) {
    Shape& shape = types.emplace_back(first[i]->type()).shape;
    for (const int axis : axis_range(0, first[i]->rank())) {
      if (shape[axis] != second[i]->shape[axis]) shape[axis] = scope.new_size(defines);
    }
  }
  Values inputs = if_true.region.captured;
  inputs.insert(inputs.begin(), condition);
  const Values parts =
      add_node(scope, ir::If{if_true.region.graph, if_false.region.graph}, inputs, types, defines);
  auto next = parts.cbegin();
  Values results;
  for (const ir::Value* like : if_true.results) results.push_back(rebuild(scope, like, next));
  return results;
}

class LoopBuilder {
 public:
  LoopBuilder(Scope& scope, Values first)
      : scope_(scope),
        first_(std::move(first)),
        first_symbol_(std::ssize(scope.builder().graph().symbols->symbols())) {
    for (const ir::Value* value : first_) changes_.emplace_back(value->rank(), false);
  }

  /// Assumes that the carried values keep their sizes, and starts again wherever one does not.
  Values build(Expr limit, Expr go, const LowerBody& lower_body) {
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
        const bool varies = is_carried ? changes_[i - 1][axis] : is_local(shape[axis]);
        if (varies) shape[axis] = scope_.new_size(defines);
      }
      if (!is_carried) shape.insert(shape.begin(), trips ? *trips : scope_.new_size(defines));
    }
    Values inputs = values_of({limit, go});
    inputs.insert(inputs.end(), first_.begin(), first_.end());
    inputs.insert(inputs.end(), body_.captured.begin(), body_.captured.end());
    return add_node(scope_, ir::Loop{body_.graph, static_cast<int>(first_.size())}, inputs, types,
                    defines);
  }

 private:
  bool is_local(const Dim& size) const {
    return !size.is_constant() && size.symbols().back().id >= first_symbol_;
  }

  void lower(const LowerBody& lower_body) {
    body_ = scope_.new_region();
    ir::Graph& graph = *body_.graph;
    Values inputs = {graph.add_input({DType::kInt64, {}}), graph.add_input({DType::kBool, {}})};
    for (std::size_t i = 0; i < first_.size(); ++i) {
      ir::Type type = first_[i]->type();
      for (std::size_t axis = 0; axis < type.shape.size(); ++axis) {
        if (changes_[i][axis]) type.shape[axis] = scope_.new_size(graph.input_symbols);
      }
      inputs.push_back(graph.add_input(type));
    }
    Scope inner(scope_, &body_);
    graph.outputs = lower_body(inner, inputs);
    if (graph.outputs.size() < first_.size() + 1) {
      fail(ErrorCode::kInvalidGraph, "its body has too few outputs for {} carried values",
           first_.size());
    }
    for (const ir::Value* output : graph.outputs)
      scope_.check_is_tensor(output, "a stacked output");
    never_stops_ =
        graph.outputs[0] == inputs[1] || scope_.known().sizes(graph.outputs[0]) == Shape{1};
  }

  bool find_changes() {
    bool found = false;
    for (std::size_t i = 0; i < first_.size(); ++i) {
      const ir::Value& before = *body_.graph->inputs[i + 2];
      const ir::Value& after = *body_.graph->outputs[i + 1];
      if (before.dtype != after.dtype || before.rank() != after.rank()) {
        fail(ErrorCode::kUnsupportedNodeShape, "{}", mismatch(before, after, "a carried value"));
      }
      for (const int axis : axis_range(0, before.rank())) {
        if (changes_[i][axis] || before.shape[axis] == after.shape[axis]) continue;
        changes_[i][axis] = found = true;
      }
    }
    return found;
  }

  std::optional<Dim> trip_count(Expr limit, Expr go) const {
    const auto known = scope_.known().sizes(limit.value());
    if (!known || !never_stops_ || scope_.known().sizes(go.value()) != Shape{1})
      return std::nullopt;
    return max(known->front(), 0);
  }

  Scope& scope_;
  Values first_;
  /// Symbols from this one on belong to the body.
  std::int64_t first_symbol_;
  /// For each axis of each carried value.
  std::vector<std::vector<bool>> changes_;
  Region body_;
  bool never_stops_ = false;
};

}  // namespace

Values build_branch(Scope& scope, ir::Value* condition, const LowerBranch& lower) {
  const auto known = scope.known().sizes(condition);
  if (known && is_constant(*known)) return lower_inline(scope, known->front() != 0, lower);
  // Where sizes decide, each side says so, and a device then plans only the one that is taken.
  const LowerBranch guarded = [&](Scope& side, bool taken) {
    if (known) {
      const Dim is_false = equal(known->front(), 0);
      side.builder().require(taken ? 1 - is_false : is_false, "these sizes take the other branch");
    }
    return lower(side, taken);
  };
  Side if_true = lower_side(scope, true, {}, guarded);
  Side if_false = lower_side(scope, false, if_true.region.captured, guarded);
  if (if_true.fault && if_false.fault) throw Error(*if_true.fault);
  if (!if_true.fault && !if_false.fault) return join_sides(scope, condition, if_true, if_false);

  const bool valid = !if_true.fault;
  const Dim taken = scope.known().read({scope.builder(), condition})[0];
  const Error& fault = valid ? *if_false.fault : *if_true.fault;
  scope.builder().require(equal(taken, valid),
                          fmt::format("the branch taken is invalid: {}", fault.what()));
  return lower_inline(scope, valid, lower);
}

Values build_loop(Scope& scope, Expr limit, Expr go, const Values& carried,
                  const LowerBody& lower) {
  return LoopBuilder(scope, carried).build(limit, go, lower);
}

Exprs repeat(Scope& scope, const Dim& trips, const Exprs& carried, const LowerStep& step) {
  return repeat_in_scope(scope, trips, carried, [&](Scope& body, Expr trip, const Exprs& own) {
    const auto inner = [&](Expr outer) { return trip.wrap(body.capture(outer.value())); };
    return values_of(step(trip, own, inner));
  });
}

Exprs repeat_in_scope(Scope& scope, const Dim& trips, const Exprs& carried,
                      const std::function<Values(Scope& body, Expr trip, Exprs carried)>& step) {
  ir::Builder& builder = scope.builder();
  const auto lower = [&](Scope& body, const Values& inputs) {
    const Exprs own = wrap_all(body.builder(), inputs);
    Values outputs = step(body, own[0], {own.begin() + 2, own.end()});
    outputs.insert(outputs.begin(), inputs[1]);
    return outputs;
  };
  return wrap_all(builder, build_loop(scope, {builder, builder.size_scalar(trips)},
                                      {builder, builder.integer_scalar(DType::kBool, 1)},
                                      values_of(carried), lower));
}

Exprs wrap_all(ir::Builder& builder, const Values& values) {
  Exprs exprs;
  for (ir::Value* value : values) exprs.emplace_back(builder, value);
  return exprs;
}

}  // namespace ingot::onnx
