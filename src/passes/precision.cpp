// Chooses which float32 values are stored in 16 bits. Programs compute in float32 either way.
#include "passes/precision.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "passes/overflow.h"
#include "passes/rules.h"
#include "passes/views.h"

namespace ingot::passes {
namespace {

/// A spectrum and its filter bank.
constexpr int kMostFrontEndProducts = 2;
constexpr double kLeastNormalFloat16 = 0x1p-14;

/// How many of the node's first inputs are factors, which must be of one type.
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

bool is_elementwise(const Node& node) { return node.is<ir::Map>() || moves_data(node); }

bool summarises(const Node& node) { return node.is<ir::Reduce>() || node.is<ir::Softmax>(); }

/// Nodes that read and write any float type, whatever the others are.
bool converts(const Node& node) {
  return node.is<ir::Map>() || node.is<ir::Pool>() || summarises(node) ||
         (has_epilogue(node.primitive) && !node.is<ir::QuantizedMatMul>());
}

/// Whether the program turns a small error in an operand into a large one.
bool is_sensitive(std::span<const ir::Instruction> program) {
  return std::ranges::any_of(program, [&](const ir::Instruction& step) {
    if (step.op == Op::kCast) return is_float(program[step.args[0]].type) && !is_float(step.type);
    return step.op == Op::kSin || step.op == Op::kCos || step.op == Op::kTan ||
           step.op == Op::kLog || (step.op >= Op::kFloor && step.op <= Op::kRound);
  });
}

/// Without the rounding, the zero point and the cast with which a quantiser ends.
std::span<const ir::Instruction> before_quantizing(const ir::Program& program) {
  if (program.empty() || program.back().op != Op::kCast) return program;
  int step = program.back().args[0];
  if (program[step].op == Op::kAdd) step = program[step].args[0];
  return std::span(program).first(program[step].op == Op::kRound ? step : program.size() - 1);
}

/// Whether the result is kept from zero by an epsilon that float16 would lose.
bool ends_in_guard(const ir::Program& program) {
  if (program.empty() || (program.back().op != Op::kAdd && program.back().op != Op::kMax)) {
    return false;
  }
  return std::ranges::any_of(program.back().args, [&](int arg) {
    const ir::Instruction& term = program[arg];
    return term.op == Op::kLiteral && term.real > 0 && term.real < kLeastNormalFloat16;
  });
}

/// The model's layer that a message about the node should name.
ir::Origin layer_of(const Node& node, Width cure) {
  for (const ir::Origin& origin : node.origins) {
    const std::string& type = origin.op_type;
    if (cure == Width::kWide && (type == "MatMul" || type == "Gemm" || type == "Conv"))
      return origin;
  }
  return node.origins.empty() ? ir::Origin() : node.origins.back();
}

class Narrower {
 public:
  Narrower(Rewriter& rewriter, DType narrow)
      : rewriter_(rewriter), policy_(rewriter.options().narrowing), narrow_(narrow) {}

  void run() {
    std::vector<Node*> nodes;
    for (Node& node : rewriter_.graph().nodes) {
      if (node.outputs.empty() || !rewriter_.is_constant(node.output())) nodes.push_back(&node);
    }
    for (const auto& input : rewriter_.graph().inputs) traits(input.get()).from_input = true;
    for (const Node* node : nodes) trace_products(*node);
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) choose(**node);
    std::erase_if(nodes, [](const Node* node) { return node->outputs.empty(); });
    if (policy_ && policy_->observe) {
      for (Node* node : nodes) observe(*node);
      return;
    }
    for (Node* node : nodes) retype(*node);
    if (!policy_ || narrow_ != DType::kFloat16) return;
    for (Node* node : nodes) check(*node);
  }

 private:
  /// Of a value together with its views.
  struct Traits {
    bool from_product = false;
    /// The most products on any path to it.
    int products = 0;
    /// By elementwise steps alone, as the state of a stream is carried.
    bool from_input = false;
    bool carried_to_output = false;
    bool is_factor = false;
    /// On the way to a product, by steps that tolerate rounding.
    bool leads_to_product = false;
    bool leads_to_sensitive = false;
    /// By way of wide values alone.
    bool reaches_output = false;
    /// Read by something other than a product.
    bool has_other_use = false;
    bool must_stay_wide = false;
    bool narrow = false;
  };

  Traits& traits(const Value* value) {
    const auto base = bases_.find(value);
    return traits_[base == bases_.end() ? value : base->second];
  }

  void trace_products(const Node& node) {
    if (node.outputs.empty()) return;
    if (is_view(node.primitive)) {
      const auto base = bases_.find(node.inputs[0]);
      bases_.emplace(node.output(), base == bases_.end() ? node.inputs[0] : base->second);
      return;
    }
    const int factors = factor_count(node);
    Traits own{.from_product = factors > 0, .products = factors > 0 ? 1 : 0};
    for (int slot = 0; slot < node.inputs.size(); ++slot) {
      const Traits& input = traits(node.inputs[slot]);
      own.products = std::max(own.products, input.products + (slot < factors ? 1 : 0));
      if (!is_float(node.inputs[slot]->dtype)) continue;
      // Statistics start afresh: a variance does not fit in the range of its activations.
      own.from_product |= input.from_product && !node.is<ir::Reduce>();
      own.from_input |= input.from_input && is_carried(node, slot);
    }
    traits(node.output()) = own;
    for (const auto& output : node.outputs) traits(output.get()).products = own.products;
  }

  static bool is_carried(const Node& node, int slot) {
    return is_elementwise(node) ||
           (has_epilogue(node.primitive) && slot >= own_input_count(node.primitive));
  }

  Width width_of(const Node& node, const Traits& own) const {
    // Positions on their way to sines, and a spectrum on its way to a logarithm.
    const bool is_front_end = own_input_count(node.primitive) == 2 &&
                              own.products <= kMostFrontEndProducts &&
                              (own.leads_to_sensitive || is_sensitive(node.program));
    if (is_front_end) return Width::kWide;
    const bool is_state = own.from_input && own.carried_to_output;
    Width width = is_state || ends_in_guard(node.program) ? Width::kWideResult : Width::kAny;
    for (const ir::Origin& origin : node.origins) {
      if (policy_ && policy_->width_of) width = std::max(width, policy_->width_of(origin));
    }
    return width;
  }

  /// Decides the node's own width, and returns the traits of its result.
  Traits choose_result(const Node& node) {
    // The graph's outputs are the inputs of its last node.
    const bool is_exit = &node == &rewriter_.graph().nodes.back();
    if (node.outputs.empty()) return {.carried_to_output = is_exit, .reaches_output = true};
    Traits& own = traits(node.output());
    for (const auto& output : node.outputs)
      own.reaches_output |= traits(output.get()).reaches_output;
    const Width width = width_of(node, own);
    if (width == Width::kWide) wide_.insert(&node);
    if ((converts(node) || moves_data(node) || factor_count(node) > 0) &&
        node.output()->dtype == DType::kFloat32 && width == Width::kAny) {
      const bool is_activation = own.from_product && own.leads_to_product;
      const bool only_factor = own.is_factor && (!own.has_other_use || node.is<ir::Normalize>());
      own.narrow = !own.must_stay_wide && (is_activation || only_factor);
    }
    return own;
  }

  /// Runs backwards, so that every use of the node's output has had its say.
  void choose(const Node& node) {
    if (is_view(node.primitive)) return;
    const Traits output = choose_result(node);
    const bool wide = wide_.contains(&node);
    const int factors = factor_count(node);
    // A factor in 8 bits has lost more than 16 would.
    const bool quantizes = output.leads_to_product && size_of(node.output()->dtype) == 1 &&
                           node.output()->dtype != DType::kBool;
    const bool sensitive = is_sensitive(quantizes ? before_quantizing(node.program) : node.program);
    const bool tolerant = !summarises(node) && !sensitive;
    for (int slot = 0; slot < node.inputs.size(); ++slot) {
      Traits& input = traits(node.inputs[slot]);
      input.reaches_output |= output.reaches_output && !output.narrow && (wide || slot >= factors);
      input.carried_to_output |=
          output.carried_to_output && (node.outputs.empty() || is_carried(node, slot));
      input.leads_to_sensitive |= (sensitive || output.leads_to_sensitive) &&
                                  (wide || is_carried(node, slot) || node.is<ir::Reduce>());
      if (!wide && slot < factors) {
        input.is_factor = input.leads_to_product = true;
      } else if (!wide && (converts(node) || (moves_data(node) && output.narrow))) {
        input.has_other_use |= factors == 0;
        input.leads_to_product |=
            (tolerant && output.leads_to_product) || (slot == 0 && node.is<ir::Normalize>());
      } else {
        input.must_stay_wide = true;
      }
    }
  }

  /// How many of the node's first inputs it reads in 16 bits, whatever they are stored in.
  std::size_t narrowed_count(const Node& node) {
    if (moves_data(node) && traits(node.output()).narrow) return node.inputs.size();
    return wide_.contains(&node) ? 0 : factor_count(node);
  }

  void observe(Node& node) {
    if (is_view(node.primitive)) return;
    rewriter_.move_to(*std::next(node.position));
    const auto watch = [&](Value* value, Width cure) {
      if (value->dtype != DType::kFloat32) return;
      add_range_probe(rewriter_, before_broadcast(value),
                      [report = policy_->observe, layer = layer_of(node, cure),
                       cure](double largest) { report(layer, cure, largest); });
    };
    if (traits(node.output()).narrow) watch(node.output(), Width::kWideResult);
    if (moves_data(node)) return;
    for (std::size_t slot = 0; slot < narrowed_count(node); ++slot) {
      watch(node.inputs[slot], Width::kWide);
    }
  }

  /// The same view of the 16-bit value that this one only widens, or null.
  Value* before_widening(Value* value) {
    const Node* node = value->producer;
    if (!node || node->inputs.size() != 1 || rewriter_.is_constant(value)) return nullptr;
    Value* source = node->inputs[0];
    if (is_view(node->primitive)) {
      source = before_widening(source);
      return source ? rewriter_.add(node->primitive, {source}, {narrow_, value->shape}) : nullptr;
    }
    const auto keeps = [](const ir::Instruction& step) {
      return (step.op == Op::kLoad || step.op == Op::kCast) && step.type == DType::kFloat32;
    };
    const bool widens = node->is<ir::Map>() && std::ranges::all_of(node->program, keeps) &&
                        source->dtype == narrow_ && !traits(source).narrow &&
                        source->shape == value->shape;
    return widens ? source : nullptr;
  }

  Value* narrow_copy(Value* value) {
    if (Value* stored = before_widening(value)) return stored;
    if (value->dtype != DType::kFloat32) return value;
    Value* copy =
        repeated(rewriter_, rewriter_.build().cast(before_broadcast(value), narrow_), value->shape);
    traits(copy).narrow = true;
    return copy;
  }

  void retype(Node& node) {
    if (traits(node.output()).narrow) node.output()->dtype = narrow_;
    const std::size_t count = narrowed_count(node);
    if (count == 0) return;
    rewriter_.move_to(node);
    std::vector<Value*> inputs = node.inputs;
    for (std::size_t slot = 0; slot < count; ++slot) inputs[slot] = narrow_copy(inputs[slot]);
    rewriter_.graph().set_inputs(node, std::move(inputs));
  }

  /// Infinity and NaN spread, so it is enough to look where values become wide for the last time.
  void check(Node& node) {
    const Traits& own = traits(node.output());
    if (is_view(node.primitive) || own.narrow || !own.reaches_output) return;
    std::vector<bool> narrowed;
    for (const Value* input : node.inputs) narrowed.push_back(traits(input).narrow);
    if (std::ranges::count(narrowed, true) > 0) add_overflow_check(rewriter_, node, narrowed);
  }

  Rewriter& rewriter_;
  const NarrowingPolicy* policy_;
  DType narrow_;
  std::unordered_map<const Value*, const Value*> bases_;
  std::unordered_map<const Value*, Traits> traits_;
  std::unordered_set<const Node*> wide_;
};

}  // namespace

void narrow_storage(Rewriter& rewriter, DType narrow) { Narrower(rewriter, narrow).run(); }

}  // namespace ingot::passes
