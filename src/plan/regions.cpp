#include "plan/regions.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include "base/elements.h"
#include "base/fail.h"
#include "ir/builder.h"

namespace ingot::plan {
namespace {

using ir::Op;
using ir::Value;
using Values = std::vector<Value*>;

/// The most elements that a block sets aside for what a run may never use, where sizes are fixed.
constexpr std::int64_t kMostSpareElements = 1 << 24;
/// A loop with no modest limit runs in rounds of this much, and the host waits once for each.
constexpr std::int64_t kMostTripsInRound = 256;
constexpr std::int64_t kMostElementsInRound = 1 << 16;

bool is_single(const Value* value) { return element_count(value->shape) == 1; }

/// Whether conditions have one element, and each result the shape that the node's output expects.
bool keeps_shapes(const ir::Node& node, const ir::Graph& region) {
  const auto* loop = node.as<ir::Loop>();
  if (!region.input_symbols.empty() || !is_single(node.inputs[0])) return false;
  if (loop != nullptr && !(is_single(node.inputs[1]) && is_single(region.outputs[0]))) return false;
  for (int i = 0; i < std::ssize(node.outputs); ++i) {
    Shape shape = node.output(i)->shape;
    if (loop != nullptr && i >= loop->carried_count) {
      shape.erase(shape.begin());
    } else if (loop != nullptr && node.inputs[2 + i]->shape != shape) {
      return false;
    }
    if (region.outputs[loop != nullptr ? 1 + i : i]->shape != shape) return false;
  }
  return true;
}

/// The count of elements where one symbol is `special`, and all the others are `usual`.
double count_at(const Shape& shape, std::int64_t usual, int symbol = -1, std::int64_t special = 0) {
  double count = 1;
  for (Dim size : shape) {
    for (const Symbol& each : size.symbols()) {
      const std::int64_t value = each.id == symbol ? special : usual;
      size = size.substitute(each.id, std::clamp(value, each.bounds.least, each.bounds.most));
    }
    count *= static_cast<double>(std::max<std::int64_t>(size.value(), 1));
  }
  return count;
}

/// Whether some input grows about as fast as the shape does, whichever symbol grows.
bool grows_like_an_input(const Shape& shape, const ir::Node& node) try {
  constexpr std::int64_t kUsual = 1024;
  const std::vector<Symbol> symbols = element_count(shape).symbols();
  const auto growth = [](const Shape& of, const Symbol& symbol) {
    return count_at(of, kUsual, symbol.id, 16 * kUsual) / count_at(of, kUsual);
  };
  return std::ranges::any_of(node.inputs, [&](const Value* input) {
    return std::ranges::all_of(symbols, [&](const Symbol& symbol) {
      return growth(shape, symbol) <= 2 * growth(input->shape, symbol);
    });
  });
} catch (const Error&) {
  return false;  // a size overflowed, or was divided by zero
}

std::vector<Dim> conditions_of(const ir::Graph& region) {
  std::vector<Dim> conditions;
  for (const ir::Node& node : region.nodes) {
    if (const auto* require = node.as<ir::Require>()) conditions.push_back(require->condition);
  }
  return conditions;
}

/// A block has memory for both branches unless the sizes rule one out, so the one not taken must
/// not outgrow what it is given.
bool has_modest_branches(const ir::Node& node) {
  const std::vector<ir::Graph*> sides = regions_of(node);
  const std::vector<Dim> first = conditions_of(*sides[0]);
  const auto excludes_first = [&](const Dim& second) {
    return std::ranges::contains(first, 1 - second);
  };
  if (std::ranges::any_of(conditions_of(*sides[1]), excludes_first)) return true;
  for (const ir::Graph* side : sides) {
    for (const ir::Node& inner : side->nodes) {
      for (const auto& value : inner.outputs) {
        if (!grows_like_an_input(value->shape, node)) return false;
      }
    }
  }
  return true;
}

/// Whether all its sizes are known on entry, and nothing in it is the host's to compute.
bool is_self_contained(const ir::Graph* region) {
  return region->input_symbols.empty() &&
         std::ranges::all_of(region->nodes, [](const ir::Node& node) {
           return node.defines.empty() && !node.is<ir::Opaque>() &&
                  std::ranges::all_of(regions_of(node), is_self_contained);
         });
}

Values outputs_of(const ir::Node& node) {
  return node.outputs | std::views::transform(&std::unique_ptr<Value>::get) |
         std::ranges::to<Values>();
}

/// Has the node's results cut from the corners of `larger`, once `sizes` gives its symbols.
void replace(ir::Builder& builder, ir::Node& node, const Values& larger, Value* sizes) {
  builder.add(ir::ReadSizes{}, {sizes}, {}).defines = node.defines;
  for (const auto& [old, whole] : std::views::zip(outputs_of(node), larger)) {
    const ir::Slice corner{Shape(old->rank(), 0), Shape(old->rank(), 1)};
    Value* part =
        whole->shape == old->shape ? whole : builder.add(corner, {whole}, {old->type()}).output();
    part->name = old->name;
    builder.graph().replace_uses(old, part);
  }
  builder.graph().erase(node.position);
}

// Branches whose results differ in shape.

Value* padded(ir::Graph& side, Value* x, const Shape& shape) {
  if (x->shape == shape) return x;
  ir::Program program;
  ir::Instruction fetch{Op::kFetchOrZero, ir::held_type(x->dtype)};
  for (int axis = 0; axis < x->rank(); ++axis) {
    program.push_back({.op = Op::kIndex, .type = DType::kInt64, .slot = axis});
    fetch.args.push_back(axis);
  }
  program.push_back(std::move(fetch));
  return ir::Builder(side).add(ir::Map{}, {x}, {{x->dtype, shape}}, std::move(program)).output();
}

/// The value of each symbol that the If defines, by its condition.
Value* sizes_taken(ir::Builder& builder, const ir::Node& node) {
  const ir::If& sides = *node.as<ir::If>();
  ir::Program program = {{Op::kLoad, DType::kBool}, {Op::kIndex, DType::kInt64}};
  const auto add = [&](ir::Instruction instruction) {
    program.push_back(std::move(instruction));
    return static_cast<int>(program.size()) - 1;
  };
  const auto size = [&](const Dim& dim) {
    return add({.op = Op::kSize, .type = DType::kInt64, .size = dim});
  };
  int result = size(0);
  for (int i = 0; i < std::ssize(node.outputs); ++i) {
    for (int axis = 0; axis < node.output(i)->rank(); ++axis) {
      const auto symbol = std::ranges::find(node.defines, node.output(i)->shape[axis],
                                            [](const Symbol& each) { return Dim(each); });
      if (symbol == node.defines.end()) continue;
      const int taken = add({Op::kSelect,
                             DType::kInt64,
                             {0, size(sides.if_true->outputs[i]->shape[axis]),
                              size(sides.if_false->outputs[i]->shape[axis])}});
      const int here = add({Op::kEqual, DType::kBool, {1, size(symbol - node.defines.begin())}});
      result = add({Op::kSelect, DType::kInt64, {here, taken, result}});
    }
  }
  return builder
      .add(ir::Map{}, {builder.reshape(node.inputs[0], {1})},
           {{DType::kInt64, {std::ssize(node.defines)}}}, std::move(program))
      .output();
}

void bound_branches(ir::Graph& graph, ir::Node& node) {
  const ir::If sides{clone(*node.as<ir::If>()->if_true), clone(*node.as<ir::If>()->if_false)};
  // The shapes of a branch that holds for only some sizes may mean nothing at others.
  if (!conditions_of(*sides.if_true).empty() || !conditions_of(*sides.if_false).empty()) return;
  std::vector<ir::Type> types;
  for (auto&& [first, second] : std::views::zip(sides.if_true->outputs, sides.if_false->outputs)) {
    Shape& shape = types.emplace_back(first->type()).shape;
    for (auto&& [size, other] : std::views::zip(shape, second->shape)) size = max(size, other);
    const bool is_modest =
        count_at(shape, 1) <= 4 * (count_at(first->shape, 1) + count_at(second->shape, 1));
    if (first->dtype == DType::kString || !is_modest || !grows_like_an_input(shape, node)) return;
    first = padded(*sides.if_true, first, shape);
    second = padded(*sides.if_false, second, shape);
  }
  ir::Builder builder(graph, node.position);
  Value* sizes = sizes_taken(builder, node);
  replace(builder, node, outputs_of(builder.add(sides, node.inputs, types)), sizes);
}

// Loops that stack the values of an unknown number of trips.

/// The value of a scalar that depends on no data.
std::optional<Dim> known_size(const Value* value) {
  const ir::Node* node = value->producer;
  if (node == nullptr) return std::nullopt;
  if (const auto* constant = node->as<ir::Constant>()) {
    return to_integers(constant->source->load())[0];
  }
  const auto only_casts = [](const ir::Instruction& step) {
    return step.op == Op::kCast && step.type == DType::kInt64;
  };
  if (!node->is<ir::Map>() || !std::ranges::all_of(node->program | std::views::drop(1), only_casts))
    return std::nullopt;
  const ir::Instruction& source = node->program[0];
  if (source.op == Op::kLiteral && is_integer(source.type)) return source.integer;
  return source.op == Op::kSize ? std::optional(source.size) : std::nullopt;
}

/// Rewrites one Loop, whose inputs and results it keeps in their order, but for the number of the
/// last trip, which is carried after the others.
class LoopBounder {
 public:
  LoopBounder(ir::Graph& graph, ir::Node& node)
      : node_(node), loop_(*node.as<ir::Loop>()), builder_(graph, node.position) {}

  void run() {
    Values inputs = node_.inputs;
    inputs.insert(inputs.begin() + 2 + carried(), builder_.integer_scalar(DType::kInt64, -1));
    const std::optional<Dim> limit = modest_limit();
    Values results =
        limit ? add_loop(builder_, clone(*loop_.body), inputs, max(*limit, 0)) : add_rounds(inputs);
    Value* trips = plus_one(builder_, results[carried()]);
    results.erase(results.begin() + carried());
    replace(builder_, node_, results, builder_.broadcast(trips, {std::ssize(node_.defines)}));
  }

 private:
  int carried() const { return loop_.carried_count; }
  std::span<Value* const> stacked() const {
    return std::span(loop_.body->outputs).subspan(1 + carried());
  }

  static Value* plus_one(ir::Builder& builder, Value* x) {
    return builder.apply(Op::kAdd, {x, builder.integer_scalar(DType::kInt64, 1)});
  }

  std::optional<Dim> modest_limit() const {
    const std::optional<Dim> limit = known_size(node_.inputs[0]);
    // Only a size that is read from data can be negative, and it is often the largest integer.
    const auto is_data = [](const Symbol& symbol) { return symbol.bounds.least < 0; };
    if (!limit || std::ranges::any_of(limit->symbols(), is_data)) return std::nullopt;
    double each = 0;
    for (const Value* value : stacked()) each += count_at(value->shape, 1);
    return count_at({*limit}, 1) * each <= kMostSpareElements ? limit : std::nullopt;
  }

  /// Makes the body carry one more value, after `count` others.
  static void carry(ir::Graph& body, int count, Value* next) {
    body.add_input(next->type());
    std::rotate(body.inputs.begin() + 2 + count, body.inputs.end() - 1, body.inputs.end());
    body.outputs.insert(body.outputs.begin() + 1 + count, next);
  }

  /// Its stacks have `rows` each.
  static Values add_node(ir::Builder& builder, const ir::Loop& loop, const Values& inputs,
                         const Dim& rows) {
    std::vector<ir::Type> types;
    for (const Value* result : loop.body->outputs | std::views::drop(1)) {
      Shape& shape = types.emplace_back(result->type()).shape;
      if (std::ssize(types) > loop.carried_count) shape.insert(shape.begin(), rows);
    }
    return outputs_of(builder.add(loop, inputs, std::move(types)));
  }

  Values add_loop(ir::Builder& builder, const std::shared_ptr<ir::Graph>& body,
                  const Values& inputs, const Dim& rows) const {
    carry(*body, carried(), body->inputs[0].get());
    return add_node(builder, {body, carried() + 1}, inputs, rows);
  }

  /// Runs the loop for at most `rows` trips from `first`. Its condition follows the last trip.
  Values add_round(ir::Builder& builder, Values inputs, Value* first, const Dim& rows) const {
    const std::shared_ptr<ir::Graph> body = clone(*loop_.body);
    ir::Builder start(*body, body->nodes.begin());
    start.set_origins(node_.origins);
    Value* offset = body->add_input(first->type());
    Value* trip = start.apply(Op::kAdd, {body->add_input(first->type()), offset});
    body->replace_uses(body->inputs[0].get(), trip);
    body->inputs[0] = std::move(body->inputs.back());
    body->inputs.pop_back();
    carry(*body, carried(), trip);
    carry(*body, carried() + 1, body->outputs[0]);

    Value* remaining = builder.apply(Op::kSub, {inputs[0], first});
    inputs[0] = builder.apply(Op::kMin, {remaining, builder.size_scalar(rows)});
    inputs.insert(inputs.begin() + 3 + carried(), inputs[1]);
    inputs.push_back(first);
    return add_node(builder, {body, carried() + 2}, inputs, rows);
  }

  /// An outer loop, which the host drives, stacks the stacks of each round.
  Values add_rounds(Values inputs) {
    Dim each = 0;
    for (const Value* value : stacked()) each = each + element_count(value->shape);
    const Dim rows = min(max(floor_div(kMostElementsInRound, max(each, 1)), 1), kMostTripsInRound);

    const auto round = std::make_shared<ir::Graph>(builder_.graph().symbols);
    inputs.push_back(inputs[0]);
    Values own;
    for (const Value* input : inputs) own.push_back(round->add_input(input->type()));
    Value* limit = own[0] = own.back();
    own.pop_back();
    ir::Builder builder(*round);
    builder.set_origins(node_.origins);
    Values results = add_round(builder, own, plus_one(builder, own[2 + carried()]), rows);
    Value* has_more = builder.apply(Op::kLess, {plus_one(builder, results[carried()]), limit});
    Value* go = builder.apply(Op::kAnd, {results[carried() + 1], has_more});
    results.erase(results.begin() + carried() + 1);
    results.insert(results.begin(), go);
    round->outputs = results;

    const Symbol rounds = round->symbols->add("rounds");
    results = add_node(builder_, {round, carried() + 1}, inputs, Dim(rounds));
    results[0]->producer->defines = {rounds};
    for (Value*& stack : results | std::views::drop(carried() + 1)) {
      Shape shape(stack->shape.begin() + 1, stack->shape.end());
      shape[0] = shape[0] * Dim(rounds);
      stack = builder_.add(ir::Reshape{}, {stack}, {{stack->dtype, shape}}).output();
    }
    return results;
  }

  ir::Node& node_;
  const ir::Loop& loop_;
  ir::Builder builder_;
};

/// Whether the symbols that it defines are the lengths of its stacks, and it is otherwise settled.
bool has_only_open_lengths(const ir::Node& node, const ir::Loop& loop) {
  const auto is_scalar = [](const Value* value) { return value->rank() == 0; };
  const auto is_text = [](const auto& value) { return value->dtype == DType::kString; };
  return keeps_shapes(node, *loop.body) && std::ranges::none_of(node.outputs, is_text) &&
         std::ranges::all_of(Values{node.inputs[0], node.inputs[1], loop.body->inputs[0].get(),
                                    loop.body->inputs[1].get(), loop.body->outputs[0]},
                             is_scalar);
}

}  // namespace

bool has_settled_sizes(const ir::Node& node) {
  const auto keeps = [&](const ir::Graph* region) { return keeps_shapes(node, *region); };
  return node.defines.empty() && std::ranges::all_of(regions_of(node), keeps) &&
         (node.is<ir::Loop>() || has_modest_branches(node));
}

void bound_regions(ir::Graph& graph) {
  for (auto next = graph.nodes.begin(); next != graph.nodes.end();) {
    ir::Node& node = *next++;
    const std::vector<ir::Graph*> regions = regions_of(node);
    for (ir::Graph* region : regions) bound_regions(*region);
    if (regions.empty() || node.defines.empty() || !std::ranges::all_of(regions, is_self_contained))
      continue;
    if (const auto* loop = node.as<ir::Loop>()) {
      if (has_only_open_lengths(node, *loop)) LoopBounder(graph, node).run();
    } else if (is_single(node.inputs[0]) && has_modest_branches(node)) {
      bound_branches(graph, node);
    }
  }
}

}  // namespace ingot::plan
