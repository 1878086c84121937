// Sequences and optionals. Neither reaches a device: see Composite.
#include "onnx/ops/sequence.h"

#include <algorithm>

#include "onnx/operators.h"
#include "onnx/regions.h"

namespace ingot::onnx {
namespace {

using Kind = Composite::Kind;

constexpr ErrorCode kInvalid = ErrorCode::kInvalidNode;
/// A longer sequence is kept ragged, so that it does not cost a node per element.
constexpr std::int64_t kLongestList = 4096;

const Composite& sequence_input(const Call& call, int index) {
  const Composite* sequence = call.scope().composite(call.any_input(index));
  if (!sequence || sequence->kind == Kind::kNothing)
    fail(kInvalid, "input {} must be a sequence", index);
  return *sequence;
}

Expr list_of(const Call& call, DType dtype, const Values& elements) {
  for (const ir::Value* element : elements) {
    if (element->dtype == dtype) continue;
    fail(kInvalid, "a sequence of {} cannot hold {}", name_of(dtype), name_of(element->dtype));
  }
  return call.wrap(call.scope().make_composite(Kind::kList, dtype, elements));
}

struct Ragged {
  Expr elements;
  Expr shapes;

  const Dim& count() const { return shapes.dim(0); }
  int rank() const { return static_cast<int>(shapes.dim(1).value()); }
};

Ragged ragged(const Call& call, const Composite& sequence, int rank_if_empty = 0) {
  const Values parts = ragged_parts(call.scope(), sequence, rank_if_empty);
  return {call.wrap(parts[0]), call.wrap(parts[1])};
}

Expr sequence_of(Scope& scope, const Ragged& sequence) {
  return sequence.elements.wrap(scope.make_composite(
      Kind::kRagged, sequence.elements.dtype(), values_of({sequence.elements, sequence.shapes})));
}

Ragged single(Expr x) {
  return {flatten(x, 0, x.rank()),
          x.wrap(x.builder().sizes(DType::kInt64, {1, x.rank()}, x.shape()))};
}

Ragged concatenated(const std::vector<Ragged>& parts) {
  Exprs elements;
  Exprs shapes;
  for (const Ragged& part : parts) {
    if (part.rank() != parts[0].rank()) {
      fail(ErrorCode::kUnsupportedNodeShape,
           "a sequence whose length or positions are dynamic must hold one rank, not {} and {}",
           parts[0].rank(), part.rank());
    }
    elements.push_back(part.elements);
    shapes.push_back(part.shapes);
  }
  return {concat(elements, 0), concat(shapes, 0)};
}

/// Where the element at `position` starts.
Dim offset_of(Scope& scope, const Ragged& sequence, const Dim& position) {
  if (position == 0) return 0;
  if (position == sequence.count()) return sequence.elements.dim(0);
  const Expr sizes =
      reduce(slice(sequence.shapes, 0, 0, position), ir::Reduce::Kind::kProduct, {1});
  return max(scope.known().read(reduce(sizes, ir::Reduce::Kind::kSum, {0}))[0], 0);
}

Ragged part_of(Scope& scope, const Ragged& sequence, const Dim& first, const Dim& last) {
  const Dim start = offset_of(scope, sequence, first);
  return {slice(sequence.elements, 0, start, max(offset_of(scope, sequence, last) - start, 0)),
          slice(sequence.shapes, 0, first, max(last - first, 0))};
}

Expr element_at(Scope& scope, const Ragged& sequence, const Dim& position) {
  Shape shape = scope.known().read(pick(sequence.shapes, 0, position));
  for (Dim& size : shape) size = max(size, 0);
  return reshape(
      slice(sequence.elements, 0, offset_of(scope, sequence, position), element_count(shape)),
      shape);
}

Dim length_of(const Composite& sequence) {
  return sequence.kind == Kind::kList ? std::ssize(sequence.parts) : sequence.parts[1]->shape[0];
}

/// From the input, or else the last of the `places` there are in a sequence of `length`.
Dim position_from(const Call& call, int index, const Dim& length, const Dim& places) {
  const Dim given =
      call.has_input(index) ? call.size(call.indices(index), "the position") : places - 1;
  call.builder().require(less(-length - 1, given) * less(given, places),
                         "position {} is outside a sequence of {}", {given, length});
  return call.has_input(index) ? max(select(less(given, 0), given + length, given), 0) : given;
}

Outputs sequence_empty(Call& call) {
  return list_of(call, call.dtype("dtype", DType::kFloat32), {});
}

Outputs sequence_construct(Call& call) {
  return list_of(call, call.input(0).dtype(), values_of(call.inputs()));
}

Outputs sequence_length(Call& call) { return call.size_scalar(length_of(sequence_input(call, 0))); }

Outputs sequence_at(Call& call) {
  const Composite& sequence = sequence_input(call, 0);
  call.input(1);
  const Dim position = position_from(call, 1, length_of(sequence), length_of(sequence));
  if (sequence.kind == Kind::kList && position.is_constant())
    return call.wrap(sequence.parts[position.value()]);
  // A list of equal shapes keeps them.
  const auto is_alike = [&](const ir::Value* part) {
    return part->shape == sequence.parts[0]->shape;
  };
  if (sequence.kind == Kind::kList && !sequence.parts.empty() &&
      std::ranges::all_of(sequence.parts, is_alike)) {
    const Shape stacked = join({{length_of(sequence)}, sequence.parts[0]->shape});
    return pick(reshape(ragged(call, sequence).elements, stacked), 0, position);
  }
  return element_at(call.scope(), ragged(call, sequence), position);
}

Outputs sequence_insert(Call& call) {
  const Composite& sequence = sequence_input(call, 0);
  const Expr x = call.input(1);
  const Dim length = length_of(sequence);
  const Dim position = position_from(call, 2, length, length + 1);
  if (sequence.kind == Kind::kList && position.is_constant()) {
    Values elements = sequence.parts;
    elements.insert(elements.begin() + position.value(), x.value());
    return list_of(call, sequence.dtype, elements);
  }
  Scope& scope = call.scope();
  const Ragged old = ragged(call, sequence, x.rank());
  if (position == length) return sequence_of(scope, concatenated({old, single(x)}));
  return sequence_of(scope, concatenated({part_of(scope, old, 0, position), single(x),
                                          part_of(scope, old, position, length)}));
}

Outputs sequence_erase(Call& call) {
  const Composite& sequence = sequence_input(call, 0);
  const Dim length = length_of(sequence);
  const Dim position = position_from(call, 1, length, length);
  if (sequence.kind == Kind::kList && position.is_constant()) {
    Values elements = sequence.parts;
    elements.erase(elements.begin() + position.value());
    return list_of(call, sequence.dtype, elements);
  }
  Scope& scope = call.scope();
  const Ragged old = ragged(call, sequence);
  return sequence_of(scope, concatenated({part_of(scope, old, 0, position),
                                          part_of(scope, old, position + 1, length)}));
}

/// Where each element of [outer, length, inner] is once the middle axis is cut at `ends`, which is
/// [1, pieces], and the pieces are laid end to end.
Expr place_in_pieces(const Call& call, Expr ends, const Dim& outer, const Dim& length,
                     const Dim& inner) {
  const Expr at = call.iota(length, 0, 2);
  const Expr start = reduce(where(ends <= at, ends, 0), ir::Reduce::Kind::kMax, {1});
  const Expr end = reduce(where(ends > at, ends, length), ir::Reduce::Kind::kMin, {1});
  return (start * outer + call.iota(outer, 0, 3) * (end - start) + at - start) * inner +
         call.iota(inner, 2, 3);
}

/// Pieces of the lengths in a tensor, whose number is not known.
Expr split_raggedly(const Call& call, Expr x, int axis, Expr lengths, bool keeps_axis) {
  const Dim outer = element_count(x.dims(0, axis));
  const Dim inner = element_count(x.dims(axis + 1, x.rank()));
  const Expr ends = unsqueeze(call.wrap(call.builder().cumsum(lengths.value())), 0);
  const Expr place = place_in_pieces(call, ends, outer, x.dim(axis), inner);
  const Expr elements = call.wrap(call.builder().scatter(
      flatten(x, 0, x.rank()).value(), reshape(x, {outer, x.dim(axis), inner}).value(),
      {place.value()}, ir::Combine::kReplace));

  const Shape shape = keeps_axis ? x.shape() : join({x.dims(0, axis), x.dims(axis + 1, x.rank())});
  Expr shapes = call.wrap(call.builder().sizes(DType::kInt64, {1, std::ssize(shape)}, shape));
  if (keeps_axis) shapes = where(equals(positions(shapes, 1), axis), unsqueeze(lengths, 1), shapes);
  return sequence_of(call.scope(),
                     {elements, broadcast(shapes, {lengths.dim(0), std::ssize(shape)})});
}

Outputs split_to_sequence(Call& call) {
  const Expr x = call.input(0);
  const int axis = to_axis(call.integer("axis", 0), x.rank());
  const bool keeps_axis = call.has_input(1) || call.flag("keepdims", true);
  Expr lengths = call.has_input(1) ? call.indices(1) : call.size_scalar(1);
  Shape listed;
  if (lengths.rank() == 0) {
    const Dim each = call.size(lengths, "split");
    call.builder().require(less(0, each), "split is {}, expected at least 1", {each});
    const Dim count = ceil_div(x.dim(axis), max(each, 1));
    if (!count.is_constant() || count.value() > kLongestList) {
      return split_raggedly(call, x, axis, minimum(x.dim(axis) - call.iota(count) * each, each),
                            keeps_axis);
    }
    for (std::int64_t i = 0; i < count.value(); ++i)
      listed.push_back(min(x.dim(axis) - each * i, each));
  } else if (is_constant(lengths.shape())) {
    listed = call.sizes(lengths);
  } else {
    const Expr total =
        reduce(where(lengths < 0, x.dim(axis) + 1, lengths), ir::Reduce::Kind::kSum, {0});
    call.builder().require_equal(call.size(total, "split"), x.dim(axis),
                                 "the sum of the parts and the size of the axis");
    return split_raggedly(call, x, axis, lengths, keeps_axis);
  }
  Exprs pieces = split_into(call, x, axis, listed);
  for (Expr& piece : pieces) piece = keeps_axis ? piece : squeeze(piece, {axis});
  return list_of(call, x.dtype(), values_of(pieces));
}

Expr concat_raggedly(const Call& call, const Ragged& sequence, int axis, bool is_new_axis) {
  using Reduction = ir::Reduce::Kind;
  call.builder().require(sequence.count(), "the sequence is empty");
  Shape shape = call.sizes(pick(sequence.shapes, 0, 0));
  for (Dim& size : shape) size = max(size, 0);
  const Expr is_joined = equals(positions(sequence.shapes, 1), is_new_axis ? -1 : axis);
  const Expr differs =
      cast(!(is_joined | equals(sequence.shapes, slice(sequence.shapes, 0, 0, 1))), DType::kInt64);
  call.builder().require(equal(call.size(reduce(differs, Reduction::kSum, {0, 1}), "a count"), 0),
                         "the sequence's shapes differ along other axes than the one to join");
  if (is_new_axis)
    return move_axis(reshape(sequence.elements, join({{sequence.count()}, shape})), 0, axis);

  const Expr ends =
      unsqueeze(call.wrap(call.builder().cumsum(pick(sequence.shapes, 1, axis).value())), 0);
  const Dim total = max(call.size(slice(ends, 1, sequence.count() - 1, 1), "a size"), 0);
  const Dim outer = element_count({shape.begin(), shape.begin() + axis});
  const Dim inner = element_count({shape.begin() + axis + 1, shape.end()});
  shape[axis] = total;
  return reshape(fetch(sequence.elements, {place_in_pieces(call, ends, outer, total, inner)}),
                 shape);
}

Outputs concat_from_sequence(Call& call) {
  const Composite& sequence = sequence_input(call, 0);
  const std::optional<int> rank = element_rank(sequence);
  if (!rank) fail(kInvalid, "the sequence is empty");
  const bool is_new_axis = call.flag("new_axis");
  const int axis = to_axis(call.integer("axis"), *rank + is_new_axis);
  if (sequence.kind == Kind::kRagged)
    return concat_raggedly(call, ragged(call, sequence), axis, is_new_axis);
  Exprs parts = wrap_all(call.builder(), sequence.parts);
  for (Expr& part : parts) {
    check_length("the shape of an element", part.rank(), *rank);
    if (is_new_axis) part = unsqueeze(part, axis);
  }
  return concat(parts, axis);
}

/// The body's results at one position.
Values map_once(const Call& call, Scope& scope, const Dim& position) {
  Values inputs;
  for (const int index : axis_range(0, call.input_count())) {
    ir::Value* given = scope.capture(call.any_input(index));
    const Composite* sequence = scope.composite(given);
    if (sequence && sequence->kind == Kind::kList && position.is_constant()) {
      given = sequence->parts[position.value()];
    } else if (sequence) {
      const Exprs parts = wrap_all(scope.builder(), ragged_parts(scope, *sequence, 0));
      given = element_at(scope, {parts[0], parts[1]}, position).value();
    }
    inputs.push_back(given);
  }
  Values results = scope.lower(call.graph("body"), inputs, "a map's body");
  for (const ir::Value* result : results) scope.check_is_tensor(result, "a mapped element");
  return results;
}

/// Each trip appends to sequences that start empty. A first look at the body finds their types.
Exprs map_in_a_loop(const Call& call, const Dim& length) {
  const auto position_of = [](Scope& scope, ir::Value* trip) {
    return max(scope.known().read({scope.builder(), trip})[0], 0);
  };
  Region trial = call.scope().new_region();
  Scope probe(call.scope(), &trial);
  Values empty;
  for (const ir::Value* result :
       map_once(call, probe, position_of(probe, trial.graph->add_input({DType::kInt64, {}})))) {
    empty.push_back(call.zeros(result->dtype, {0}).value());
    empty.push_back(call.zeros(DType::kInt64, {0, result->rank()}).value());
  }
  const auto append = [&](Scope& scope, const Values& inputs) {
    const Exprs carried = wrap_all(scope.builder(), inputs);
    Values outputs = {inputs[1]};
    for (ir::Value* result : map_once(call, scope, position_of(scope, inputs[0]))) {
      const Ragged old{carried[outputs.size() + 1], carried[outputs.size() + 2]};
      const Ragged longer = concatenated({old, single({scope.builder(), result})});
      outputs.insert(outputs.end(), {longer.elements.value(), longer.shapes.value()});
    }
    return outputs;
  };
  const Exprs parts =
      wrap_all(call.builder(), build_loop(call.scope(), call.size_scalar(length),
                                          call.scalar(DType::kBool, 1), empty, append));
  Exprs sequences;
  for (std::size_t i = 0; i < parts.size(); i += 2) {
    sequences.push_back(sequence_of(call.scope(), {parts[i], parts[i + 1]}));
  }
  return sequences;
}

Outputs sequence_map(Call& call) {
  const Dim length = length_of(sequence_input(call, 0));
  for (const int index : axis_range(1, call.input_count())) {
    if (!call.scope().composite(call.any_input(index))) continue;
    call.builder().require_equal(length_of(sequence_input(call, index)), length,
                                 "the sequences' lengths");
  }
  if (sequence_input(call, 0).kind == Kind::kRagged || length == 0)
    return map_in_a_loop(call, length);

  std::vector<Values> columns(call.graph("body").outputs.size());
  for (std::int64_t position = 0; position < length.value(); ++position) {
    Scope scope(call.scope(), nullptr);
    const Values results = map_once(call, scope, position);
    for (std::size_t i = 0; i < results.size(); ++i) columns[i].push_back(results[i]);
  }
  Exprs lists;
  for (const Values& column : columns) lists.push_back(list_of(call, column[0]->dtype, column));
  return lists;
}

bool holds_something(const Call& call) {
  if (!call.has_input(0)) return false;
  const Composite* composite = call.scope().composite(call.any_input(0));
  return !composite || composite->kind != Kind::kNothing;
}

Outputs optional(Call& call) {
  return call.wrap(call.has_input(0)
                       ? call.any_input(0)
                       : call.scope().make_composite(Kind::kNothing, DType::kFloat32, {}));
}

Outputs optional_has_element(Call& call) {
  return call.scalar(DType::kBool, holds_something(call));
}

Outputs optional_get_element(Call& call) {
  if (!holds_something(call)) fail(kInvalid, "the optional is empty");
  return call.wrap(call.any_input(0));
}

constexpr Operator kOperators[] = {
    {"ConcatFromSequence", 11, 1, "axis new_axis", concat_from_sequence},
    {"Optional", 15, 1, "type", optional},
    {"OptionalGetElement", 15, 1, "", optional_get_element},
    {"OptionalHasElement", 15, 1, "", optional_has_element},
    {"SequenceAt", 11, 2, "", sequence_at},
    {"SequenceConstruct", 11, Operator::kAnyCount, "", sequence_construct},
    {"SequenceEmpty", 11, 0, "dtype", sequence_empty},
    {"SequenceErase", 11, 2, "", sequence_erase},
    {"SequenceInsert", 11, 3, "", sequence_insert},
    {"SequenceLength", 11, 1, "", sequence_length},
    {"SequenceMap", 17, Operator::kAnyCount, "body", sequence_map},
    {"SplitToSequence", 11, 2, "axis keepdims", split_to_sequence},
};

}  // namespace

Values ragged_parts(Scope& scope, const Composite& sequence, int rank) {
  if (sequence.kind == Kind::kRagged) return sequence.parts;
  if (sequence.kind == Kind::kNothing) fail(kInvalid, "expected a sequence, not an empty optional");
  ir::Builder& builder = scope.builder();
  if (sequence.parts.empty()) {
    return {builder.constant(Tensor(sequence.dtype, {0})),
            builder.constant(Tensor(DType::kInt64, {0, rank}))};
  }
  std::vector<Ragged> singles;
  for (ir::Value* element : sequence.parts) singles.push_back(single({builder, element}));
  const Ragged all = concatenated(singles);
  return values_of({all.elements, all.shapes});
}

ir::Value* checked_sequence(Scope& scope, const Values& parts, const std::string& name) {
  using Reduction = ir::Reduce::Kind;
  const Ragged sequence{{scope.builder(), parts[0]}, {scope.builder(), parts[1]}};
  const Dim& count = sequence.elements.dim(0);
  const Expr sizes = reduce(sequence.shapes, Reduction::kProduct, {1});
  const Expr negatives = reduce(cast(sequence.shapes < 0, DType::kInt64), Reduction::kSum, {0, 1});
  const Expr is_right = equals(reduce(sizes, Reduction::kSum, {0}), count) & equals(negatives, 0);
  scope.builder().require(scope.known().read(cast(is_right, DType::kInt64))[0],
                          "the shapes of '" + name + "' do not describe its {} elements", {count});
  return sequence_of(scope, sequence).value();
}

std::optional<int> element_rank(const Composite& sequence) {
  if (sequence.kind == Kind::kRagged) return sequence.parts[1]->shape[1].value();
  return sequence.parts.empty() ? std::nullopt : std::optional(sequence.parts[0]->rank());
}

Family sequence_operators() { return {"Sequences and optionals", kOperators}; }

}  // namespace ingot::onnx
