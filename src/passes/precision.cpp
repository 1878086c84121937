// Chooses which float32 values are stored in 16 bits. Programs compute in float32 either way.
#include <algorithm>
#include <unordered_map>

#include "passes/rules.h"
#include "passes/views.h"

namespace ingot::passes {
namespace {

/// How many of the node's first inputs are factors, which must be narrow and of one type.
int factor_count(const Node& node) {
  if (node.is<ir::Attention>()) return 3;
  if (node.is<ir::Recurrent>()) return 2;
  const bool is_product = own_input_count(node.primitive) == 2;
  return is_product ? 2 : 0;
}

/// Nodes whose float inputs have the type of their output.
bool moves_data(const Node& node) {
  return node.is<ir::Concat>() || node.is<ir::Pad>() || node.is<ir::Gather>();
}

bool summarises(const Node& node) { return node.is<ir::Reduce>() || node.is<ir::Softmax>(); }

/// Nodes that read and write any float type, whatever the others are.
bool converts(const Node& node) {
  return node.is<ir::Map>() || node.is<ir::Pool>() || summarises(node) ||
         (has_epilogue(node.primitive) && !node.is<ir::QuantizedMatMul>());
}

/// Whether the program turns a small error in an operand into a large one.
bool is_sensitive(const ir::Program& program) {
  return std::ranges::any_of(program, [&](const ir::Instruction& step) {
    if (step.op == Op::kCast) return is_float(program[step.args[0]].type) && !is_float(step.type);
    return step.op == Op::kSin || step.op == Op::kCos || step.op == Op::kTan ||
           step.op == Op::kLog || (step.op >= Op::kFloor && step.op <= Op::kRound);
  });
}

class Narrower {
 public:
  Narrower(Rewriter& rewriter, DType narrow) : rewriter_(rewriter), narrow_(narrow) {}

  void run() {
    std::list<Node>& nodes = rewriter_.graph().nodes;
    for (const Node& node : nodes) trace_products(node);
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) choose(*node);
    for (Node& node : nodes) retype(node);
  }

 private:
  /// Of a value together with its views.
  struct Traits {
    bool from_product = false;
    bool is_factor = false;
    /// On the way to a product, by steps that tolerate rounding.
    bool leads_to_product = false;
    /// Read by something other than a product.
    bool has_other_use = false;
    bool must_stay_wide = false;
    bool narrow = false;
  };

  Traits& traits(const Value* value) {
    const auto base = bases_.find(value);
    return traits_[base == bases_.end() ? value : base->second];
  }

  bool is_run(const Node& node) {
    return node.outputs.empty() || !rewriter_.is_constant(node.output());
  }

  void trace_products(const Node& node) {
    if (node.outputs.empty() || !is_run(node)) return;
    if (is_view(node.primitive)) {
      const auto base = bases_.find(node.inputs[0]);
      bases_.emplace(node.output(), base == bases_.end() ? node.inputs[0] : base->second);
      return;
    }
    // Statistics start afresh: a variance does not fit in the range of its activations.
    const bool inherits =
        !node.is<ir::Reduce>() && std::ranges::any_of(node.inputs, [&](const Value* input) {
          return is_float(input->dtype) && traits(input).from_product;
        });
    traits(node.output()).from_product = factor_count(node) > 0 || inherits;
  }

  /// Runs backwards, so that every use of the node's output has had its say.
  void choose(const Node& node) {
    if (is_view(node.primitive) || !is_run(node)) return;
    const int factors = factor_count(node);
    Traits output;
    if ((converts(node) || moves_data(node) || factors > 0) &&
        node.output()->dtype == DType::kFloat32) {
      Traits& own = traits(node.output());
      const bool is_activation = own.from_product && own.leads_to_product;
      const bool only_factor = own.is_factor && (!own.has_other_use || node.is<ir::Normalize>());
      own.narrow = !own.must_stay_wide && (is_activation || only_factor);
      output = own;
    }
    const bool tolerant = !summarises(node) && !is_sensitive(node.program);
    for (int slot = 0; slot < node.inputs.size(); ++slot) {
      Traits& input = traits(node.inputs[slot]);
      if (slot < factors) {
        input.is_factor = input.leads_to_product = true;
      } else if (converts(node) || (moves_data(node) && output.narrow)) {
        input.has_other_use |= factors == 0;
        input.leads_to_product |=
            (tolerant && output.leads_to_product) || (slot == 0 && node.is<ir::Normalize>());
      } else {
        input.must_stay_wide = true;
      }
    }
  }

  Value* narrow_copy(Value* value) {
    if (value->dtype != DType::kFloat32) return value;
    return repeated(rewriter_, rewriter_.build().cast(before_broadcast(value), narrow_),
                    value->shape);
  }

  void retype(Node& node) {
    if (node.outputs.empty() || !is_run(node)) return;
    const bool narrow = traits(node.output()).narrow;
    if (narrow) node.output()->dtype = narrow_;
    const std::size_t count = narrow && moves_data(node) ? node.inputs.size() : factor_count(node);
    if (count == 0) return;
    rewriter_.move_to(node);
    std::vector<Value*> inputs = node.inputs;
    for (std::size_t slot = 0; slot < count; ++slot) inputs[slot] = narrow_copy(inputs[slot]);
    rewriter_.graph().set_inputs(node, std::move(inputs));
  }

  Rewriter& rewriter_;
  DType narrow_;
  std::unordered_map<const Value*, const Value*> bases_;
  std::unordered_map<const Value*, Traits> traits_;
};

}  // namespace

void narrow_storage(Rewriter& rewriter, DType narrow) { Narrower(rewriter, narrow).run(); }

}  // namespace ingot::passes
