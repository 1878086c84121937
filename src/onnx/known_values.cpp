#include "onnx/known_values.h"

#include <algorithm>

#include "base/elements.h"
#include "base/fail.h"
#include "eval/eval.h"
#include "onnx/model.h"

namespace ingot::onnx {
namespace {

/// Enough for the amounts of a Pad.
constexpr std::int64_t kMaxElements = std::int64_t{2} * kMaxRank;
/// Enough for a Split into many parts.
constexpr std::int64_t kMaxReadElements = 1 << 16;

using Ratios = std::vector<Ratio>;

bool has_at_most(const ir::Value& value, std::int64_t limit) {
  std::int64_t count = 1;
  for (const Dim& size : value.shape) {
    if (!size.is_constant() || size.value() > limit || (count *= size.value()) > limit)
      return false;
  }
  return true;
}

bool is_small(const ir::Value& value) {
  return value.dtype != DType::kString && has_at_most(value, kMaxElements);
}

bool is_size_type(DType type) {
  return type == DType::kInt64 || type == DType::kInt32 || type == DType::kBool;
}

bool may_be_known(const ir::Value& value) {
  const ir::Node* node = value.producer;
  return node && is_small(value) && !node->is<ir::If>() && !node->is<ir::Loop>() &&
         !node->is<ir::Opaque>();
}

std::vector<std::int64_t> shape_of(const ir::Value& value) { return evaluate(value.shape, {}); }

std::optional<Ratios> ratios_of(const Known& known) {
  if (!known.tensor.defined()) return known.ratios;
  Ratios ratios;
  if (!is_float(known.tensor.dtype())) {
    for (const std::int64_t value : to_integers(known.tensor)) ratios.push_back({value});
    return ratios;
  }
  for (const double value : to_doubles(known.tensor)) {
    const std::optional<Ratio> ratio = exact_ratio(value);
    if (!ratio) return std::nullopt;
    ratios.push_back(*ratio);
  }
  return ratios;
}

Known known_of(Ratios ratios, const ir::Value& value) {
  std::vector<std::int64_t> integers;
  for (const auto& [numerator, denominator] : ratios) {
    if (!numerator.is_constant() || denominator != 1) return {{}, std::move(ratios)};
    integers.push_back(numerator.value());
  }
  return {tensor_of_integers(value.dtype, shape_of(value), integers), {}};
}

std::vector<std::int64_t> position_at(std::int64_t index, const Shape& shape) {
  std::vector<std::int64_t> position(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis].value()) {
    position[axis] = index % shape[axis].value();
  }
  return position;
}

/// Axes of size 1 are repeated.
std::int64_t index_at(const std::vector<std::int64_t>& position, const Shape& shape) {
  std::int64_t index = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    index = index * shape[axis].value() + (shape[axis] == 1 ? 0 : position[axis]);
  }
  return index;
}

std::optional<Ratios> run_map(const ir::Node& node, const std::vector<Ratios>& inputs) {
  for (int slot = 0; slot < std::ssize(inputs); ++slot) {
    if (ir::is_fetched(node.program, slot)) return std::nullopt;
  }
  const Shape& shape = node.output()->shape;
  Ratios results(element_count(shape).value());
  for (std::int64_t index = 0; index < std::ssize(results); ++index) {
    const std::vector<std::int64_t> position = position_at(index, shape);
    Ratios operands(inputs.size());
    for (std::size_t slot = 0; slot < inputs.size(); ++slot) {
      operands[slot] = inputs[slot][index_at(position, node.inputs[slot]->shape)];
    }
    const std::optional<Ratio> result = run_symbolically(node.program, operands, position);
    if (!result) return std::nullopt;
    results[index] = *result;
  }
  return results;
}

std::optional<Ratios> run_reduce(const ir::Node& node, const Ratios& input) {
  using Kind = ir::Reduce::Kind;
  const Kind kind = node.as<ir::Reduce>()->kind;
  if (input.empty() || kind == Kind::kMean || kind == Kind::kArgMin || kind == Kind::kArgMax ||
      element_count(node.output()->shape) != 1) {
    return std::nullopt;
  }
  const Op op = kind == Kind::kSum       ? Op::kAdd
                : kind == Kind::kProduct ? Op::kMul
                : kind == Kind::kMin     ? Op::kMin
                                         : Op::kMax;
  std::optional<Ratio> total = input[0];
  for (std::size_t i = 1; total && i < input.size(); ++i) {
    total = combine_symbolically(op, node.output()->dtype, *total, input[i]);
  }
  return total ? std::optional(Ratios{*total}) : std::nullopt;
}

/// How many of the first inputs a node only moves the elements of; the others are positions.
std::size_t moved_input_count(const ir::Node& node) {
  if (ir::is_view(node.primitive) || node.is<ir::Gather>()) return 1;
  if (node.is<ir::Concat>() || node.is<ir::Pad>()) return node.inputs.size();
  const auto* scatter = node.as<ir::Scatter>();
  return scatter && scatter->combine == ir::Combine::kReplace ? 2 : 0;
}

/// Has the reference evaluator move the elements' numbers.
std::optional<Ratios> run_movement(const ir::Node& node, const std::vector<const Known*>& known,
                                   const std::vector<Ratios>& inputs) {
  ir::Graph scratch;
  std::vector<ir::Value*> values;
  std::vector<Tensor> tensors;
  Ratios pool;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Tensor tensor = known[i]->tensor;
    if (i < moved_input_count(node)) {
      tensor = Tensor(DType::kInt64, shape_of(*node.inputs[i]));
      std::int64_t next = std::ssize(pool);
      for (std::int64_t& number : elements<std::int64_t>(tensor)) number = next++;
      pool.insert(pool.end(), inputs[i].begin(), inputs[i].end());
    }
    if (!tensor.defined()) return std::nullopt;
    values.push_back(scratch.add_input({tensor.dtype(), node.inputs[i]->shape}));
    tensors.push_back(tensor);
  }
  const ir::Node& mover = scratch.insert(scratch.nodes.end(), node.primitive, values,
                                         {{DType::kInt64, node.output()->shape}});
  SymbolValues no_symbols;
  Ratios results;
  for (const std::int64_t number : to_integers(eval::run_node(mover, tensors, no_symbols)[0])) {
    results.push_back(pool[number]);
  }
  return results;
}

std::optional<Ratios> run_on_ratios(const ir::Node& node, const std::vector<const Known*>& known,
                                    bool mentions_symbols) {
  if (const auto* sizes = node.as<ir::Sizes>()) {
    Ratios ratios;
    for (const Dim& size : sizes->values) ratios.push_back({size});
    return ratios;
  }
  std::vector<Ratios> inputs;
  for (const Known* input : known) {
    std::optional<Ratios> ratios = ratios_of(*input);
    if (!ratios) return std::nullopt;
    inputs.push_back(std::move(*ratios));
  }
  if (node.is<ir::Map>()) return run_map(node, inputs);
  if (node.is<ir::Reduce>()) return run_reduce(node, inputs[0]);
  if (mentions_symbols || moved_input_count(node) == 0) return std::nullopt;
  return run_movement(node, known, inputs);
}

/// Visits the value after those that it may be computed from. `visit` must add each to `done`.
template <class Map, class Visit>
void visit_inputs_first(const ir::Value* value, const Map& done, const Visit& visit) {
  for (std::vector pending = {value}; !pending.empty();) {
    const ir::Value* next = pending.back();
    const std::size_t waiting = pending.size();
    if (!done.contains(next) && may_be_known(*next)) {
      for (const ir::Value* input : next->producer->inputs) {
        if (!done.contains(input)) pending.push_back(input);
      }
    }
    if (pending.size() > waiting) continue;
    if (!done.contains(next)) visit(next);
    pending.pop_back();
  }
}

std::vector<Dim> dims_in(const Tensor& tensor) { return to_shape(to_integers(tensor)); }

}  // namespace

void KnownValues::evaluate(const ir::Node& node) {
  std::vector<const Known*> inputs;
  std::vector<Tensor> tensors;
  for (const ir::Value* input : node.inputs) {
    inputs.push_back(&*known_.at(input));
    if (inputs.back()->tensor.defined()) tensors.push_back(inputs.back()->tensor);
  }
  const bool mentions_symbols = !is_constant(ir::dims_of(node));
  if (tensors.size() == inputs.size() && !mentions_symbols) {
    SymbolValues no_symbols;
    const std::vector<Tensor> results = eval::run_node(node, tensors, no_symbols);
    for (int i = 0; i < std::ssize(results); ++i) known_[node.output(i)] = Known{results[i], {}};
  } else if (std::optional<Ratios> ratios = run_on_ratios(node, inputs, mentions_symbols)) {
    known_[node.output()] = known_of(std::move(*ratios), *node.output());
  }
}

bool KnownValues::is_derivable(const ir::Value* value) {
  visit_inputs_first(value, derivable_, [&](const ir::Value* next) {
    derivable_[next] = may_be_known(*next) &&
                       std::ranges::all_of(next->producer->inputs,
                                           [&](auto* input) { return derivable_.at(input); });
  });
  return derivable_.at(value);
}

const std::optional<Known>& KnownValues::find(const ir::Value* value) {
  // No weight is read for nothing, since a weight that was read cannot be refitted.
  if (!is_derivable(value)) return known_[value];
  visit_inputs_first(value, known_, [&](const ir::Value* next) {
    if (std::ranges::all_of(next->producer->inputs,
                            [&](auto* input) { return known_.at(input).has_value(); })) {
      evaluate(*next->producer);
    }
    known_.try_emplace(next);
  });
  return known_.at(value);
}

std::optional<Tensor> KnownValues::constant(const ir::Value* value) {
  const std::optional<Known>& known = find(value);
  if (known && known->tensor.defined()) return known->tensor;
  // It may come from a larger constant.
  return known || !has_at_most(*value, kMaxReadElements) ? std::nullopt
                                                         : eval::try_constant(*value);
}

std::optional<std::vector<Dim>> KnownValues::sizes(const ir::Value* value) {
  if (!is_size_type(value->dtype)) return std::nullopt;
  const std::optional<Known>& known = find(value);
  if (!known) return std::nullopt;
  if (known->tensor.defined()) return dims_in(known->tensor);
  std::vector<Dim> sizes;
  for (const Ratio& ratio : known->ratios) sizes.push_back(ratio.numerator);
  return sizes;
}

std::vector<Dim> KnownValues::read(Expr integers) {
  if (!has_at_most(*integers.value(), kMaxReadElements)) {
    fail(ErrorCode::kUnsupportedNodeDynamic,
         "a list of sizes has the shape {}, but its length must be fixed, and at most {}",
         to_text(integers.shape()), kMaxReadElements);
  }
  return read_parts(cast(integers, DType::kInt64), 0);
}

/// Looks through Concat and Reshape, so that the known parts of a shape stay known.
std::vector<Dim> KnownValues::read_parts(Expr integers, int depth) {
  constexpr int kMaxDepth = 4;
  const ir::Value* value = integers.value();
  if (const auto known = sizes(value)) return *known;
  if (const auto earlier = read_.find(value); earlier != read_.end()) return earlier->second;

  std::vector<Dim> dims;
  const ir::Node* node = value->producer;
  const auto is_listed = [](const ir::Value* part) { return is_constant(part->shape); };
  if (node && depth < kMaxDepth && std::ranges::all_of(node->inputs, is_listed) &&
      (node->is<ir::Reshape>() || (node->is<ir::Concat>() && node->as<ir::Concat>()->axis == 0))) {
    for (ir::Value* part : node->inputs) {
      for (const Dim& dim : read_parts(integers.wrap(part), depth + 1)) dims.push_back(dim);
    }
  } else if (const std::optional<Tensor> tensor = constant(value)) {
    dims = dims_in(*tensor);
  } else if (element_count(value->shape) != 0) {
    const Expr clamped = clamp(integers, -kLargestSize, kLargestSize);
    dims = integers.builder().read_sizes(clamped.value(), {-kLargestSize, kLargestSize});
  }
  return read_[value] = dims;
}

ir::Value* KnownValues::materialize(const ir::Value* value, ir::Builder& builder) {
  if (const auto* constant = value->producer ? value->producer->as<ir::Constant>() : nullptr) {
    return builder.constant(constant->source);
  }
  std::optional<std::vector<Dim>> dims = sizes(value);
  if (!dims) return nullptr;
  if (is_constant(*dims)) return builder.constant(find(value)->tensor);
  return builder.sizes(value->dtype, shape_of(*value), std::move(*dims));
}

}  // namespace ingot::onnx
