// Branches and loops, whose graphs become regions.
#include <algorithm>
#include <functional>

#include "onnx/operators.h"
#include "onnx/ops/sequence.h"
#include "onnx/regions.h"

namespace ingot::onnx {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidNode;

Outputs conditional(Call& call) {
  const std::size_t count = call.graph("then_branch").outputs.size();
  if (const std::size_t other = call.graph("else_branch").outputs.size(); other != count) {
    fail(kInvalid, "its branches must have as many outputs, but have {} and {}", count, other);
  }
  const std::optional<bool> assumed = call.scope().assumption_for(call.node());
  const Expr condition =
      assumed ? call.scalar(DType::kBool, *assumed) : as_scalar(call.bools(0), "the condition");
  const auto lower = [&](Scope& scope, bool taken) {
    const char* name = taken ? "then_branch" : "else_branch";
    return scope.lower(call.graph(name), {}, name);
  };
  return wrap_all(call.builder(), build_branch(call.scope(), condition.value(), lower));
}

/// Maps (trip, go, carried...) to (go, carried..., to be stacked...).
Values lower_body(const Call& call, Scope& scope, Values inputs) {
  const Graph& body = call.graph("body");
  ir::Value* const going = inputs[1];
  // Some exporters declare the two scalars as lists of one.
  for (std::size_t i = 0; i < 2 && i < body.inputs.size(); ++i) {
    const auto& declared = body.inputs[i].type.shape;
    if (declared && declared->size() == 1) inputs[i] = scope.builder().reshape(inputs[i], {1});
  }
  Values outputs = scope.lower(body, inputs, "a loop's body");
  if (outputs.size() + 1 < inputs.size() || outputs[0]->dtype != DType::kBool ||
      scope.composite(outputs[0])) {
    fail(ErrorCode::kInvalidGraph, "its body must give a bool condition and {} carried values",
         inputs.size() - 2);
  }
  outputs[0] =
      call.has_input(1) ? as_scalar({scope.builder(), outputs[0]}, "the condition").value() : going;
  return outputs;
}

/// A loop carries only tensors, so it carries a sequence as its two ragged parts.
class Carried {
 public:
  /// The rank of an empty sequence's elements comes from a first look at the body.
  explicit Carried(const Call& call) : call_(call) {
    Scope& scope = call.scope();
    for (const int index : axis_range(2, call.input_count()))
      first_.push_back(call.any_input(index));
    Values next;
    for (std::size_t i = 0; i < first_.size(); ++i) {
      const Composite* sequence = scope.composite(first_[i]);
      if (sequence && !element_rank(*sequence)) {
        if (next.empty()) next = first_trip();
        sequence = scope.composite(next[i + 1]);
        if (!sequence)
          fail(ErrorCode::kUnsupportedNodeInput, "carried value {} becomes a tensor", i);
      }
      ranks_.push_back(sequence ? std::optional(element_rank(*sequence).value_or(0))
                                : std::nullopt);
    }
  }

  const Values& first() const { return first_; }

  /// Replaces each sequence among the carried values, which start at `start`, by its parts.
  Values to_tensors(Scope& scope, const Values& values, int start) const {
    Values tensors;
    for (int i = -start; i + start < std::ssize(values); ++i) {
      ir::Value* value = values[i + start];
      const Composite* sequence = scope.composite(value);
      if (is_sequence(i) != (sequence != nullptr)) {
        fail(ErrorCode::kUnsupportedNodeInput, "'{}' cannot change between a tensor and a sequence",
             value->name);
      }
      for (ir::Value* part : sequence ? ragged_parts(scope, *sequence, *ranks_[i]) : Values{value})
        tensors.push_back(part);
    }
    return tensors;
  }

  Values from_tensors(Scope& scope, const Values& tensors, int start) const {
    Values values;
    for (std::size_t next = 0; next < tensors.size(); ++next) {
      ir::Value* value = tensors[next];
      if (is_sequence(static_cast<int>(values.size()) - start)) {
        value =
            scope.make_composite(Composite::Kind::kRagged, value->dtype, {value, tensors[++next]});
      }
      values.push_back(value);
    }
    return values;
  }

 private:
  bool is_sequence(int i) const { return i >= 0 && i < std::ssize(ranks_) && ranks_[i]; }

  Values first_trip() const {
    Region trial = call_.scope().new_region();
    Scope scope(call_.scope(), &trial);
    Values inputs = {trial.graph->add_input({DType::kInt64, {}}),
                     trial.graph->add_input({DType::kBool, {}})};
    for (ir::Value* value : first_) inputs.push_back(scope.capture(value));
    return lower_body(call_, scope, inputs);
  }

  const Call& call_;
  Values first_;
  /// Of a sequence's elements; nothing for a tensor.
  std::vector<std::optional<int>> ranks_;
};

Outputs loop(Call& call) {
  if (!call.has_input(0) && !call.has_input(1)) {
    fail(kInvalid, "it has neither a trip count nor a condition, and would never end");
  }
  const Expr limit = call.has_input(0) ? as_scalar(call.indices(0), "the trip count")
                                       : call.size_scalar(Interval::kUnbounded);
  const Expr go =
      call.has_input(1) ? as_scalar(call.bools(1), "the condition") : call.scalar(DType::kBool, 1);
  const Carried carried(call);
  const auto lower = [&](Scope& body, const Values& inputs) {
    return carried.to_tensors(body, lower_body(call, body, carried.from_tensors(body, inputs, 2)),
                              1);
  };
  Scope& scope = call.scope();
  const Values results =
      build_loop(scope, limit, go, carried.to_tensors(scope, carried.first(), 0), lower);
  return wrap_all(call.builder(), carried.from_tensors(scope, results, 0));
}

Call::Integers scan_setting(const Call& call, std::string_view name, std::size_t count) {
  Call::Integers values = call.integers(name, Call::Integers(count, 0));
  check_length(name, values.size(), count);
  return values;
}

/// Takes the states, then the lists, and returns the last states, then the stacks.
Exprs scan_lists(const Call& call, Scope& outer, Exprs states, int list_count) {
  Exprs lists(states.end() - list_count, states.end());
  states.erase(states.end() - list_count, states.end());
  Call::Integers axes = scan_setting(call, "scan_input_axes", lists.size());
  Call::Integers reversed =
      scan_setting(call, call.opset() < 9 ? "directions" : "scan_input_directions", lists.size());
  for (std::size_t i = 0; i < lists.size(); ++i) {
    lists[i] = move_axis(lists[i], to_axis(axes[i], lists[i].rank()), 0);
    if (reversed[i] != 0) lists[i] = flip(lists[i], 0);
    outer.builder().require_equal(lists[i].dim(0), lists[0].dim(0), "the scanned lengths");
  }
  const auto lower = [&](Scope& scope, Expr trip, Exprs inputs) {
    for (const Expr& list : lists) {
      inputs.push_back(gather(trip.wrap(scope.capture(list.value())), trip, 0));
    }
    return scope.lower(call.graph("body"), values_of(inputs), "a scan's body");
  };
  Exprs outputs = repeat_in_scope(outer, lists[0].dim(0), states, lower);

  const std::size_t count = outputs.size() - states.size();
  axes = scan_setting(call, "scan_output_axes", count);
  reversed = scan_setting(call, "scan_output_directions", count);
  for (std::size_t i = 0; i < count; ++i) {
    Expr& stack = outputs[states.size() + i];
    stack = move_axis(reversed[i] != 0 ? flip(stack, 0) : stack, 0, to_axis(axes[i], stack.rank()));
  }
  return outputs;
}

/// In opset 8, every input and output has a batch axis first.
Exprs scan_each_row(const Call& call, const Exprs& inputs, int list_count) {
  if (call.has_input(0)) {
    fail(ErrorCode::kUnsupportedNodeInput, "sequence_lens is not supported; use opset 9 or later");
  }
  for (const int index : axis_range(1, call.input_count())) {
    call.builder().require_equal(call.input(index, 1).dim(0), inputs[0].dim(0), "the batch sizes");
  }
  const auto lower = [&](Scope& scope, Expr row, Exprs rows) {
    for (const Expr& input : inputs) {
      rows.push_back(gather(row.wrap(scope.capture(input.value())), row, 0));
    }
    return values_of(scan_lists(call, scope, rows, list_count));
  };
  return repeat_in_scope(call.scope(), inputs[0].dim(0), {}, lower);
}

Outputs scan(Call& call) {
  const bool is_batched = call.opset() < 9;
  if (call.has("directions") && !is_batched) {
    fail(kInvalid, "the attribute 'directions' is scan_input_directions from opset 9");
  }
  const Exprs inputs = call.inputs(is_batched ? 1 : 0);
  const std::int64_t list_count = call.integer("num_scan_inputs");
  if (list_count < 1 || list_count > std::ssize(inputs)) {
    fail(kInvalid, "num_scan_inputs is {}, expected 1 to {}", list_count, inputs.size());
  }
  return is_batched ? scan_each_row(call, inputs, static_cast<int>(list_count))
                    : scan_lists(call, call.scope(), inputs, static_cast<int>(list_count));
}

constexpr Operator kOperators[] = {
    {"If", 1, 1, "then_branch else_branch", conditional,
     "Results of different ranks must not reach the model's outputs as such."},
    {"Loop", 1, Operator::kAnyCount, "body", loop,
     "A carried value may change size, but not rank."},
    {"Scan", 8, Operator::kAnyCount,
     "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     scan, "In opset 8, without `sequence_lens`."},
};

}  // namespace

Family control_flow_operators() { return {"Control flow", kOperators}; }

}  // namespace ingot::onnx
