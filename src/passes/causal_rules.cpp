// Recognises an attention's bias as a causal mask, whether it is stored or computed.
#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "eval/eval.h"
#include "passes/formula.h"
#include "passes/rules.h"
#include "passes/views.h"

namespace ingot::passes {
namespace {

/// per_query * query + per_key * key + constant.
struct Affine {
  std::int64_t per_query = 0;
  std::int64_t per_key = 0;
  Dim constant = 0;
};
/// By axis; nothing where it is not affine, as along the batch.
using Position = std::vector<std::optional<Affine>>;

std::optional<Affine> combine(Op op, const std::optional<Affine>& a,
                              const std::optional<Affine>& b) {
  constexpr std::int64_t kLimit = 1 << 30;
  const auto is_small = [](const Affine& x) {
    return x.constant.known_factor() < kLimit && x.constant.bounds().least < kLimit;
  };
  if (!a || !b || !is_small(*a) || !is_small(*b)) return std::nullopt;
  const std::int64_t sign = op == Op::kAdd ? 1 : -1;
  return Affine{a->per_query + sign * b->per_query, a->per_key + sign * b->per_key,
                a->constant + b->constant * sign};
}

Axes long_axes(const Shape& shape) {
  Axes axes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

Position before_view(const Node& view, const Position& at) {
  const Shape& from = view.inputs[0]->shape;
  const Shape& to = view.output()->shape;
  Position source(from.size());
  if (view.is<ir::Reshape>()) {
    for (const AxisGroup& group : match_axes(from, to).value_or(std::vector<AxisGroup>{})) {
      if (group.from.size() == 1 && group.to.size() == 1) source[group.from[0]] = at[group.to[0]];
    }
    return source;
  }
  for (int axis = 0; axis < at.size(); ++axis) {
    if (const auto* transpose = view.as<ir::Transpose>()) {
      source[transpose->permutation[axis]] = at[axis];
    } else if (const auto* slice = view.as<ir::Slice>()) {
      if (slice->steps[axis] != 1) continue;
      source[axis] = combine(Op::kAdd, at[axis], Affine{.constant = slice->starts[axis]});
    } else if (from[axis] == to[axis]) {
      source[axis] = at[axis];
    }
  }
  return source;
}

/// A matrix that holds `below` up to a diagonal, and `above` past it.
struct Triangle {
  std::int64_t diagonal = 0;
  double below = 0;
  double above = 0;
};

std::optional<Triangle> triangle_in(const std::vector<double>& values, std::int64_t columns) {
  const auto edge = std::find_if(values.begin(), values.begin() + columns,
                                 [&](double x) { return x != values[0]; });
  if (edge == values.begin() + columns) return std::nullopt;
  const Triangle triangle{edge - values.begin() - 1, values[0], *edge};
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    const bool is_below = i % columns <= i / columns + triangle.diagonal;
    if (values[i] != (is_below ? triangle.below : triangle.above)) return std::nullopt;
  }
  return triangle;
}

/// Works out a bias on one side of the first diagonal that it finds in it: for the keys up to
/// query + offset, or for those past it. What it cannot follow stays unknown.
class MaskReader {
 public:
  MaskReader(Rewriter& rewriter, bool visible) : rewriter_(rewriter), visible_(visible) {}

  std::optional<double> read(Value* bias) {
    const int result = term_at(bias, {{}, {}, Affine{1, 0}, Affine{0, 1}}).index;
    if (formula_[result].op != Op::kLiteral) return std::nullopt;
    return formula_[result].real;
  }
  const std::optional<Dim>& offset() const { return offset_; }

 private:
  struct Term {
    int index = 0;
    std::optional<Affine> affine;
  };

  Term unknown(DType dtype, std::optional<Affine> affine = {}) {
    return {formula_.add({.op = Op::kResult, .type = ir::held_type(dtype), .integer = ++unknowns_}),
            std::move(affine)};
  }

  /// Whether x <= 0 on this side, if the diagonal decides that.
  std::optional<bool> is_at_most_zero(const std::optional<Affine>& x) {
    if (!x || std::abs(x->per_key) != 1 || x->per_query != -x->per_key) return std::nullopt;
    const bool when_visible = x->per_key == 1;
    const Dim offset = when_visible ? -x->constant : x->constant - 1;
    if (!offset_) offset_ = offset;
    return offset == *offset_ ? std::optional(when_visible == visible_) : std::nullopt;
  }

  bool reads_data(const Value* value) {
    const Options& options = rewriter_.options();
    if (!options.is_data) return false;
    const Node& node = *value->producer;
    if (const auto* constant = node.as<ir::Constant>()) return options.is_data(*constant->source);
    return --budget_ < 0 ||
           std::ranges::any_of(node.inputs, [&](const Value* input) { return reads_data(input); });
  }

  Term stored_term(const Value* matrix, const Axes& axes, const Position& at) {
    constexpr std::int64_t kMostElements = 1 << 22;
    const bool readable = element_count(matrix->shape).value() <= kMostElements &&
                          element_count(matrix->shape) != 0 && !reads_data(matrix) &&
                          matrix->dtype != DType::kString;
    const std::optional<Tensor> tensor = readable ? eval::try_constant(*matrix) : std::nullopt;
    const auto triangle =
        tensor ? triangle_in(to_doubles(*tensor), tensor->dim(axes[1])) : std::nullopt;
    if (!triangle) return unknown(matrix->dtype);
    const std::optional<bool> is_below =
        is_at_most_zero(combine(Op::kSub, combine(Op::kSub, at[axes[1]], at[axes[0]]),
                                Affine{.constant = triangle->diagonal}));
    if (!is_below) return unknown(matrix->dtype);
    return {formula_.add(
        ir::real_literal(matrix->dtype, *is_below ? triangle->below : triangle->above))};
  }

  Term computed_term(ir::Instruction step, const std::vector<Term>& terms) {
    const bool is_position = step.type == DType::kInt64;
    if (step.op == Op::kSize) return unknown(step.type, Affine{.constant = step.size});
    if (step.op == Op::kLiteral && is_position)
      return {formula_.add(step), Affine{.constant = step.integer}};
    if (reads_operand(step.op)) return unknown(step.type);
    if (step.args.size() == 2) {
      const std::optional<Affine>& a = terms[step.args[0]].affine;
      const std::optional<Affine>& b = terms[step.args[1]].affine;
      if (is_position && (step.op == Op::kAdd || step.op == Op::kSub)) {
        return unknown(step.type, combine(step.op, a, b));
      }
      if (step.op == Op::kLess || step.op == Op::kLessEqual) {
        const Affine gap{.constant = step.op == Op::kLess ? 1 : 0};
        if (const auto holds = is_at_most_zero(combine(Op::kAdd, combine(Op::kSub, a, b), gap))) {
          return {formula_.add(ir::integer_literal(DType::kBool, *holds ? 1 : 0))};
        }
      }
    }
    for (int& arg : step.args) arg = terms[arg].index;
    return {formula_.add(std::move(step))};
  }

  Term term_at(const Value* value, Position at) {
    const Node* node = value->producer;
    if (!node || --budget_ < 0) return unknown(value->dtype);
    // An axis of one may be repeated, and is then read at zero.
    for (int axis = 0; axis < at.size(); ++axis) {
      if (value->shape[axis] == 1) at[axis] = Affine();
    }
    if (is_view(node->primitive)) return term_at(node->inputs[0], before_view(*node, at));
    if (const Axes axes = long_axes(value->shape);
        axes.size() == 2 && rewriter_.is_constant(value)) {
      return stored_term(value, axes, at);
    }
    if (!node->is<ir::Map>()) return unknown(value->dtype);
    std::vector<Term> terms;
    for (const ir::Instruction& step : node->program) {
      terms.push_back(step.op == Op::kLoad    ? term_at(node->inputs[step.slot], at)
                      : step.op == Op::kIndex ? unknown(step.type, at[step.slot])
                                              : computed_term(step, terms));
    }
    return terms.back();
  }

  Rewriter& rewriter_;
  bool visible_;
  Formula formula_{Shape()};
  std::optional<Dim> offset_;
  int unknowns_ = 0;
  int budget_ = 64;
};

Value* find_causal_mask(Rewriter& rewriter, Node& node) {
  constexpr double kHidden = -1e9;
  const auto* given = node.as<ir::Attention>();
  if (!given || given->causal || node.inputs.size() < 4) return nullptr;
  MaskReader future(rewriter, false);
  const std::optional<double> fill = future.read(node.inputs[3]);
  if (!fill || !(*fill <= kHidden) || !future.offset() || !is_at_most(0, *future.offset())) {
    return nullptr;
  }
  std::vector<Value*> inputs = node.inputs;
  if (MaskReader(rewriter, true).read(inputs[3]) == 0) {
    inputs.pop_back();
  } else if (!std::isinf(*fill)) {
    // Where padding hides a whole row, a finite fill lets it see the future too.
    return nullptr;
  }
  ir::Attention attention = *given;
  attention.causal = true;
  attention.causal_offset = *future.offset();
  return rewriter.add(attention, std::move(inputs), node.output()->type());
}

}  // namespace

RuleTable causal_rules() {
  static constexpr Rule kRules[] = {find_causal_mask};
  return kRules;
}

}  // namespace ingot::passes
