// The boundary layers of conditionals and loops, and their types.
#include <algorithm>

#include "engine/line.h"
#include "engine/network/access.h"
#include "engine/network/expression.h"
#include "onnx/call.h"

namespace ingot {

using network::Control;
using network::Definition;
using network::kNone;
using network::LayerData;
using network::LayerKind;

namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidNode;

/// Its name starts with its owner's.
LayerData boundary(const Definition& network, int control, LayerKind kind,
                   std::vector<int> inputs) {
  LayerData layer{.kind = kind, .inputs = std::move(inputs), .control = control};
  layer.name = network.controls[control].name + "/" + network.layer_name({}, kind_of(layer));
  return layer;
}

void check_unset(const Definition& network, int layer, const char* what) {
  if (layer == kNone) return;
  fail(kInvalid, "it already has a {}, layer '{}'", what, network.layers[layer].name);
}

ir::Type either(Definition& network, int if_true, int if_false) {
  ir::Type type = network.type_of(if_true);
  const ir::Type other = network.type_of(if_false);
  if (type.dtype != other.dtype || type.shape.size() != other.shape.size()) {
    fail(kInvalid,
         "the branches must agree in element type and rank, but '{}' is {} and '{}' is {}",
         network.values[if_true].name, network.type_text(if_true), network.values[if_false].name,
         network.type_text(if_false));
  }
  for (std::size_t axis = 0; axis < type.shape.size(); ++axis) {
    if (type.shape[axis] == other.shape[axis]) continue;
    engine::require_feature(network.line, engine::kUnequalBranches);
    const Interval a = type.shape[axis].bounds();
    const Interval b = other.shape[axis].bounds();
    const std::int64_t least = std::max<std::int64_t>(0, std::min(a.least, b.least));
    type.shape[axis] = network.new_size({least, std::max(a.most, b.most)});
  }
  return type;
}

void check_limit_is_in_time(const Control& loop) {
  if (!loop.trips_are_used) return;
  fail(kInvalid, "an output already has the number of trips in its shape; set the limits first");
}

/// The most trips, if that is known so far and does not depend on data.
std::optional<Dim> trip_limit(const Definition& network, const Control& loop) {
  if (loop.count != kNone) {
    const std::optional<Shape> count = network.known_sizes(network.layers[loop.count].inputs[0]);
    return count ? std::optional(max(count->front(), 0)) : std::nullopt;
  }
  if (loop.iterators.empty()) return std::nullopt;
  const LayerData& first = network.layers[loop.iterators[0]];
  return network.type_of(first.inputs[0]).shape[first.axis];
}

int recurrence_of(const Definition& network, const Control& loop, int value) {
  for (const int index : loop.recurrences) {
    if (network.layers[index].outputs[0] == value) return index;
  }
  for (const int index : loop.recurrences) {
    if (network.layers[index].inputs[1] == value) return index;
  }
  fail(kInvalid, "'{}' has no last value, since it is not one of the loop's recurrences",
       network.values[value].name);
}

/// Outside the loop, a size that varied inside it is another size.
ir::Type last_type(Definition& network, const LayerData& recurrence) {
  ir::Type type = network.type_of(recurrence.outputs[0]);
  const Shape initial = network.type_of(recurrence.inputs[0]).shape;
  for (std::size_t axis = 0; axis < initial.size(); ++axis) {
    if (type.shape[axis] != initial[axis]) type.shape[axis] = network.new_size();
  }
  return type;
}

int add_stack(Definition& network, LayerData layer, const std::optional<Dimension>& length) {
  Control& loop = network.controls[layer.control];
  ir::Type type = network.type_of(layer.inputs[0]);
  layer.axis = onnx::to_axis(layer.axis, static_cast<int>(type.shape.size()) + 1);
  const std::optional<Dim> limit = length ? std::nullopt : trip_limit(network, loop);
  Dim trips;
  if (length) {
    layer.inputs.push_back(value_of(network, Dimensions{*length}));
    trips = network::Expression::of(*length).size;
    if (is_at_most(trips, -1)) fail(kInvalid, "length is {}; expected at least 0", trips.text());
  } else if (limit && loop.condition == kNone) {
    trips = *limit;
  } else {
    trips = network.new_size({0, limit ? limit->bounds().most : Interval::kUnbounded});
  }
  type.shape.insert(type.shape.begin() + layer.axis, trips);
  const int index = network.add_layer(std::move(layer), {type});
  if (limit) loop.trips_are_used = true;
  return index;
}

}  // namespace

IfConditional Network::add_if_conditional(const std::string& name) const {
  return network::edit(*this, [&](Definition& network, int) {
    return IfConditional(network.shared_from_this(), network.add_control({.name = name}));
  });
}

Layer IfConditional::set_condition(const NetworkTensor& condition) const {
  return network::add_boundary(*this, "Condition", [&](Definition& network, int control) {
    check_unset(network, network.controls[control].condition, "condition");
    const int value = value_of(network, condition);
    check_condition(network, value);
    return network.controls[control].condition =
               network.add_layer(boundary(network, control, LayerKind::kCondition, {value}), {});
  });
}

Layer IfConditional::add_input(const NetworkTensor& tensor) const {
  return network::add_boundary(*this, "ConditionalInput", [&](Definition& network, int control) {
    return network.add_alias(
        boundary(network, control, LayerKind::kConditionalInput, {value_of(network, tensor)}));
  });
}

Layer IfConditional::add_output(const NetworkTensor& if_true, const NetworkTensor& if_false) const {
  return network::add_boundary(*this, "ConditionalOutput", [&](Definition& network, int control) {
    const std::vector<int> sides = {value_of(network, if_true), value_of(network, if_false)};
    const int index =
        network.add_layer(boundary(network, control, LayerKind::kConditionalOutput, sides),
                          {either(network, sides[0], sides[1])});
    return network.controls[control].outputs.emplace_back(index);
  });
}

LoopOutput parse_loop_output(std::string_view name) {
  if (name == "last") return LoopOutput::kLast;
  if (name == "concatenate") return LoopOutput::kConcatenate;
  if (name == "reverse") return LoopOutput::kReverse;
  fail(ErrorCode::kInvalidValue, "unknown loop output '{}'; expected last, concatenate or reverse",
       name);
}

Loop Network::add_loop(const std::string& name) const {
  return network::edit(*this, [&](Definition& network, int) {
    return Loop(network.shared_from_this(), network.add_control({.is_loop = true, .name = name}));
  });
}

Layer Loop::set_count(const Operand& count) const {
  return network::add_boundary(*this, "TripLimit", [&](Definition& network, int control) {
    Control& loop = network.controls[control];
    check_unset(network, loop.count, "count");
    check_limit_is_in_time(loop);
    const int value = value_of(network, count);
    if (value == kNone || !is_integer(network.type_of(value).dtype) ||
        element_count(network.type_of(value).shape) != 1) {
      fail(kInvalid, "the count is {}; expected one integer",
           value == kNone ? "missing" : network.type_text(value));
    }
    return loop.count =
               network.add_layer(boundary(network, control, LayerKind::kTripLimit, {value}), {});
  });
}

Layer Loop::set_while(const NetworkTensor& condition) const {
  return network::add_boundary(*this, "TripLimit", [&](Definition& network, int control) {
    Control& loop = network.controls[control];
    check_unset(network, loop.condition, "condition");
    check_limit_is_in_time(loop);
    const int value = value_of(network, condition);
    check_condition(network, value);
    return loop.condition =
               network.add_layer(boundary(network, control, LayerKind::kTripLimit, {value}), {});
  });
}

Layer Loop::add_iterator(const NetworkTensor& tensor, int axis, bool reverse) const {
  return network::add_boundary(*this, "Iterator", [&](Definition& network, int control) {
    LayerData layer = boundary(network, control, LayerKind::kIterator, {value_of(network, tensor)});
    ir::Type type = network.type_of(layer.inputs[0]);
    layer.axis = onnx::to_axis(axis, static_cast<int>(type.shape.size()));
    layer.reverse = reverse;
    type.shape.erase(type.shape.begin() + layer.axis);
    const int index = network.add_layer(std::move(layer), {type});
    return network.controls[control].iterators.emplace_back(index);
  });
}

Recurrence Loop::add_recurrence(const Operand& initial,
                                const std::vector<int>& varying_axes) const {
  const auto add = [&](Definition& network, int control) {
    const int value = value_of(network, initial);
    if (value == kNone) fail(kInvalid, "the initial value is missing");
    ir::Type type = network.type_of(value);
    for (const int axis : varying_axes) {
      engine::require_feature(network.line, engine::kVaryingRecurrences);
      type.shape[onnx::to_axis(axis, static_cast<int>(type.shape.size()))] = network.new_size();
    }
    const int index = network.add_layer(
        boundary(network, control, LayerKind::kRecurrence, {value, kNone}), {type});
    return network.controls[control].recurrences.emplace_back(index);
  };
  const Layer layer = network::add_boundary(*this, "Recurrence", add);
  return {network::Access::network_of(layer), network::Access::index_of(layer)};
}

void Recurrence::set_next(const NetworkTensor& next) const {
  network::edit(*this, [&](Definition& network, int index) {
    try {
      LayerData& layer = network.layers[index];
      if (layer.inputs[1] != kNone) fail(kInvalid, "it already has a next value");
      const int value = value_of(network, next);
      const ir::Type given = network.type_of(value);
      const ir::Type carried = network.type_of(layer.outputs[0]);
      const Shape initial = network.type_of(layer.inputs[0]).shape;
      if (given.dtype != carried.dtype || given.shape.size() != carried.shape.size()) {
        fail(kInvalid, "the next value is {}; expected the element type and rank of {}",
             network.type_text(value), network.type_text(layer.outputs[0]));
      }
      for (std::size_t axis = 0; axis < initial.size(); ++axis) {
        if (carried.shape[axis] != initial[axis] || given.shape[axis] == initial[axis]) continue;
        engine::require_feature(network.line, engine::kVaryingRecurrences);
        fail(kInvalid, "the next value is {}; expected {}, unless axis {} is among varying_axes",
             network.type_text(value), network.type_text(layer.outputs[0]), axis);
      }
      layer.inputs[1] = value;
    } catch (const Error& error) {
      throw network.at_layer(error, index);
    }
  });
}

Layer Loop::add_output(const NetworkTensor& tensor, LoopOutput kind, int axis,
                       const std::optional<Dimension>& length) const {
  return network::add_boundary(*this, "LoopOutput", [&](Definition& network, int control) {
    Control& loop = network.controls[control];
    LayerData layer =
        boundary(network, control, LayerKind::kLoopOutput, {value_of(network, tensor)});
    layer.axis = axis;
    layer.reverse = kind == LoopOutput::kReverse;
    if (kind != LoopOutput::kLast) {
      return loop.outputs.emplace_back(add_stack(network, std::move(layer), length));
    }
    if (axis != 0 || length) fail(kInvalid, "a last value takes no axis and no length");
    layer.recurrence = recurrence_of(network, loop, layer.inputs[0]);
    const ir::Type type = last_type(network, network.layers[layer.recurrence]);
    return loop.outputs.emplace_back(network.add_layer(std::move(layer), {type}));
  });
}

}  // namespace ingot
