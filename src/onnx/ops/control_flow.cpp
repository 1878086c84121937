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
  const auto lower = [&](Scope& scope, const Values& own) {
    Values inputs(own.begin() + 2, own.end());
    for (const Expr& list : scanned) {
      inputs.push_back(scope.builder().gather(scope.capture(list.value()), own[0], 0));
    }
    Values outputs = scope.lower(call.graph("body"), inputs, "a scan's body");
    outputs.insert(outputs.begin(), own[1]);
    return outputs;
  };
  std::vector<Expr> outputs =
      wrap_all(call.builder(), build_loop(call.scope(), call.size_scalar(scanned[0].dim(0)),
                                          call.scalar(DType::kBool, 1), values_of(states), lower));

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
     "Results of different ranks must not reach the model's outputs as such."},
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
