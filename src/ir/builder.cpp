// The builder's sizes, elementwise operations, views and data movement.
#include "ir/builder.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"

namespace ingot::ir {
namespace {

void check_axis(int axis, const Value* x) {
  if (axis < 0 || axis >= x->rank()) {
    fail(ErrorCode::kInvalidNode, "axis {} is outside a tensor of shape {}", axis,
         ingot::to_text(x->shape));
  }
}

void check_same_type(const Value* a, const Value* b, const char* what) {
  if (a->dtype != b->dtype) {
    fail(ErrorCode::kInvalidNode, "{} are {} and {}, but must share one type", what,
         name_of(a->dtype), name_of(b->dtype));
  }
}

void check_per_axis(std::size_t count, const Value* x, const char* what) {
  if (count != x->shape.size()) {
    fail(ErrorCode::kInvalidNode, "{} {} were given for a tensor of shape {}; expected {}", count,
         what, ingot::to_text(x->shape), x->rank());
  }
}

bool all_equal(const std::vector<Dim>& dims, const Dim& value) {
  return std::ranges::count(dims, value) == std::ssize(dims);
}

/// Whether either being 1 makes the other 1 too, so that neither is ever repeated.
bool are_one_together(const Dim& a, const Dim& b) { return equal(a, 1) == equal(b, 1); }

/// Loads each of the operands from `first` on, and then applies `last` to them all.
Program program_over(const std::vector<Value*>& operands, int first, Instruction last) {
  Program program;
  for (int slot = first; slot < operands.size(); ++slot) {
    last.args.push_back(slot - first);
    program.push_back({.op = Op::kLoad, .type = held_type(operands[slot]->dtype), .slot = slot});
  }
  program.push_back(std::move(last));
  return program;
}

}  // namespace

Builder::Builder(Graph& graph) : graph_(&graph), before_(graph.nodes.end()) {}

Builder::Builder(Graph& graph, Graph::Position before) : graph_(&graph), before_(before) {
  if (before != graph.nodes.end()) origins_ = before->origins;
}

void Builder::set_origins(std::vector<Origin> origins) { origins_ = std::move(origins); }

Node& Builder::add(Primitive primitive, std::vector<Value*> inputs, std::vector<Type> output_types,
                   Program program) {
  Node& node = graph_->insert(before_, std::move(primitive), std::move(inputs),
                              std::move(output_types), std::move(program));
  node.origins = origins_;
  return node;
}

Value* Builder::add_one(Primitive primitive, std::vector<Value*> inputs, Type type,
                        Program program) {
  return add(std::move(primitive), std::move(inputs), {std::move(type)}, std::move(program))
      .output();
}

void Builder::require(const Dim& condition, std::string message, std::vector<Dim> shown) {
  const Dim fails = equal(condition, 0);
  if (fails == 0) return;
  Require require{condition, std::move(message), std::move(shown)};
  if (fails == 1) fail(ErrorCode::kInvalidNode, "{}", failure_text(require, {}));
  add(std::move(require), {}, {});
}

Dim Builder::require_equal(const Dim& a, const Dim& b, const std::string& what) {
  if (a == b) return a;
  require(equal(a, b), what + " must be equal, but are {} and {}", {a, b});
  const auto complexity = [](const Dim& dim) {
    if (dim.is_constant()) return std::pair<int, std::size_t>{0, 0};
    if (const auto symbol = dim.as_symbol()) return std::pair<int, std::size_t>{1, symbol->id};
    return std::pair<int, std::size_t>{2, dim.text().size()};
  };
  return complexity(b) < complexity(a) ? b : a;
}

Value* Builder::require_shape(Value* x, const Shape& shape, const std::string& what) {
  if (x->shape == shape) return x;
  const std::string subject =
      fmt::format("{} ({} and {})", what, ingot::to_text(x->shape), ingot::to_text(shape));
  if (x->shape.size() != shape.size()) fail(ErrorCode::kInvalidNode, "{} must be equal", subject);
  for (int axis = 0; axis < x->rank(); ++axis) require_equal(x->shape[axis], shape[axis], subject);
  return relabel(x, shape);
}

Shape Builder::broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result(std::max(a.size(), b.size()));
  for (std::size_t back = 1; back <= result.size(); ++back) {
    const Dim x = back <= a.size() ? a[a.size() - back] : 1;
    const Dim y = back <= b.size() ? b[b.size() - back] : 1;
    Dim& size = result[result.size() - back];
    size = broadcast_size(x, y);
    if (x == y || x == 1 || y == 1) continue;
    const std::string subject =
        fmt::format("the sizes along axis {} of {} and {}", result.size() - back, ingot::to_text(a),
                    ingot::to_text(b));
    if (!is_constant({x, y}) && are_one_together(x, y)) {
      size = require_equal(x, y, subject);
      continue;
    }
    // An axis that was cut to the other's length, as a mask is, never makes that one repeat.
    if (!x.is_constant() && !y.is_constant() && (min(x, y) == x || min(x, y) == y)) {
      size = max(x, y);
      require(equal(x, y) + equal(min(x, y), 1),
              subject + " must be equal or 1 to broadcast, but are {} and {}", {x, y});
      continue;
    }
    require(equal(x, y) + equal(x, 1) + equal(y, 1),
            subject + " must be equal or 1 to broadcast, but are {} and {}", {x, y});
    if (equal(x, 1) == 0) size = x;
    if (equal(y, 1) == 0) size = y;
  }
  return result;
}

Value* Builder::constant(std::shared_ptr<const LazyTensor> source) {
  Type type{source->dtype, to_shape(source->shape)};
  return add_one(Constant{std::move(source)}, {}, std::move(type));
}

Value* Builder::constant(Tensor tensor) {
  return constant(std::make_shared<const LazyTensor>(in_memory(std::move(tensor))));
}

Value* Builder::sizes(DType dtype, std::vector<std::int64_t> shape, std::vector<Dim> values) {
  return add_one(Sizes{std::move(values)}, {}, {dtype, to_shape(shape)});
}

std::vector<Dim> Builder::read_sizes(Value* integers, Interval bounds) {
  if (!is_integer(integers->dtype) && integers->dtype != DType::kBool) {
    fail(ErrorCode::kInvalidNode, "sizes must be integers, but are {}", name_of(integers->dtype));
  }
  const std::int64_t count = element_count(integers->shape).value();
  Node& node = add(ReadSizes{}, {integers}, {});
  std::vector<Dim> dims;
  SymbolTable& table = *graph_->symbols;
  for (std::int64_t i = 0; i < count; ++i) {
    node.defines.push_back(table.add(fmt::format("size{}", table.symbols().size()), bounds));
    dims.emplace_back(node.defines.back());
  }
  return dims;
}

Value* Builder::scalar(DType dtype, double value) {
  return add_one(Map{}, {}, {dtype, {}}, {real_literal(dtype, value)});
}

Value* Builder::integer_scalar(DType dtype, std::int64_t value) {
  return add_one(Map{}, {}, {dtype, {}}, {integer_literal(dtype, value)});
}

Value* Builder::size_scalar(const Dim& size) {
  if (size.is_constant()) return integer_scalar(DType::kInt64, size.value());
  return add_one(Map{}, {}, {DType::kInt64, {}},
                 {{.op = Op::kSize, .type = DType::kInt64, .size = size}});
}

Value* Builder::iota(const Dim& length, int axis, int rank) {
  Shape shape(rank, 1);
  shape.at(axis) = length;
  return add_one(Map{}, {}, {DType::kInt64, std::move(shape)},
                 {{.op = Op::kIndex, .type = DType::kInt64, .slot = axis}});
}

Value* Builder::with_rank(Value* x, int rank) {
  if (x->rank() >= rank) return x;
  Shape shape = x->shape;
  shape.insert(shape.begin(), rank - x->rank(), 1);
  return add_one(Reshape{}, {x}, {x->dtype, std::move(shape)});
}

Value* Builder::relabel(Value* x, Shape shape) {
  // A Slice, unlike a Reshape, keeps any strides.
  Slice whole{Shape(x->rank(), 0), Shape(x->rank(), 1)};
  return slice(x, std::move(whole), std::move(shape));
}

Value* Builder::align(Value* x, const Shape& shape) {
  x = with_rank(x, static_cast<int>(shape.size()));
  Shape renamed = x->shape;
  Shape repeated = x->shape;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (x->shape[axis] == 1 || x->shape[axis] == shape[axis]) continue;
    repeated[axis] = shape[axis];
    if (equal(x->shape[axis], 1) == 0 || are_one_together(x->shape[axis], shape[axis])) {
      renamed[axis] = shape[axis];
    }
  }
  x = relabel(x, std::move(renamed));
  return x->shape == repeated ? x : add_one(Broadcast{}, {x}, {x->dtype, std::move(repeated)});
}

Shape Builder::align_all(std::vector<Value*>& operands) {
  Shape shape;
  for (const Value* operand : operands) shape = broadcast_shapes(shape, operand->shape);
  for (Value*& operand : operands) operand = align(operand, shape);
  return shape;
}

Value* Builder::apply(Op op, std::vector<Value*> operands) {
  std::vector<DType> types;
  for (const Value* operand : operands) types.push_back(operand->dtype);
  const DType dtype = result_type(op, types);
  Shape shape = align_all(operands);
  Program program = program_over(operands, 0, {.op = op, .type = held_type(dtype)});
  return add_one(Map{}, std::move(operands), {dtype, std::move(shape)}, std::move(program));
}

Value* Builder::cast(Value* x, DType dtype) {
  if (x->dtype == dtype) return x;
  return add_one(Map{}, {x}, {dtype, x->shape},
                 program_over({x}, 0, {.op = Op::kCast, .type = dtype}));
}

Value* Builder::fetch(Value* data, std::vector<Value*> positions, Op op) {
  check_per_axis(positions.size(), data, "positions");
  for (Value*& position : positions) position = cast(position, DType::kInt64);
  Shape shape = align_all(positions);
  positions.insert(positions.begin(), data);
  Program program = program_over(positions, 1, {.op = op, .type = held_type(data->dtype)});
  return add_one(Map{}, std::move(positions), {data->dtype, std::move(shape)}, std::move(program));
}

Value* Builder::reshape(Value* x, Shape shape) {
  if (x->shape == shape) return x;
  const auto sizes_text = [&] {
    return fmt::format("{} and {}", ingot::to_text(x->shape), ingot::to_text(shape));
  };
  for (const Dim& size : shape) {
    if (size.bounds().least >= 0 || std::ranges::count(x->shape, size) > 0) continue;
    require(less(-1, size), "a size must not be negative, but is {}", {size});
  }
  const Dim given = element_count(x->shape);
  const Dim wanted = element_count(shape);
  if (given != wanted)
    require_equal(given, wanted, "to reshape, the element counts of " + sizes_text());
  return add_one(Reshape{}, {x}, {x->dtype, std::move(shape)});
}

Value* Builder::transpose(Value* x, std::vector<int> permutation) {
  std::vector<int> axes(x->rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (permutation == axes) return x;
  if (!std::ranges::is_permutation(permutation, axes)) {
    fail(ErrorCode::kInvalidNode, "{} is not a permutation of the {} axes of {}",
         ingot::to_text(Shape(permutation.begin(), permutation.end())), x->rank(),
         ingot::to_text(x->shape));
  }
  Shape shape;
  for (const int axis : permutation) shape.push_back(x->shape[axis]);
  return add_one(Transpose{std::move(permutation)}, {x}, {x->dtype, std::move(shape)});
}

Value* Builder::slice(Value* x, Slice slice, Shape shape) {
  check_per_axis(slice.starts.size(), x, "starts");
  check_per_axis(slice.steps.size(), x, "steps");
  check_per_axis(shape.size(), x, "lengths");
  if (shape == x->shape && all_equal(slice.starts, 0) && all_equal(slice.steps, 1)) return x;
  return add_one(std::move(slice), {x}, {x->dtype, std::move(shape)});
}

Value* Builder::slice_axis(Value* x, int axis, const Dim& start, const Dim& length,
                           const Dim& step) {
  check_axis(axis, x);
  Slice window{Shape(x->rank(), 0), Shape(x->rank(), 1)};
  Shape shape = x->shape;
  window.starts[axis] = start;
  window.steps[axis] = step;
  shape[axis] = length;
  return slice(x, std::move(window), std::move(shape));
}

Value* Builder::broadcast(Value* x, Shape shape) {
  if (x->shape == shape) return x;
  const auto subject = [&, given = x->shape] {
    return fmt::format("{} cannot broadcast to {}", ingot::to_text(given), ingot::to_text(shape));
  };
  if (x->shape.size() > shape.size()) fail(ErrorCode::kInvalidNode, "{}", subject());
  x = with_rank(x, static_cast<int>(shape.size()));
  for (int axis = 0; axis < x->rank(); ++axis) {
    const Dim& size = x->shape[axis];
    if (size == shape[axis]) continue;
    require(less(-1, shape[axis]), "a size must not be negative, but is {}", {shape[axis]});
    if (size == 1) continue;
    require(equal(size, shape[axis]) + equal(size, 1), subject() + ": {} is neither 1 nor {}",
            {size, shape[axis]});
  }
  x = align(x, shape);
  return x->shape == shape ? x : add_one(Broadcast{}, {x}, {x->dtype, std::move(shape)});
}

Value* Builder::concat(std::vector<Value*> parts, int axis) {
  if (parts.empty()) fail(ErrorCode::kInvalidNode, "there is nothing to concatenate");
  check_axis(axis, parts[0]);
  Shape shape = parts[0]->shape;
  Dim total = 0;
  for (const Value* part : parts) {
    check_same_type(parts[0], part, "the concatenated tensors");
    if (part->shape.size() != shape.size()) {
      fail(ErrorCode::kInvalidNode, "tensors of shapes {} and {} cannot be concatenated",
           ingot::to_text(parts[0]->shape), ingot::to_text(part->shape));
    }
    total = total + part->shape[axis];
    for (int other = 0; other < part->rank(); ++other) {
      if (other == axis || shape[other] == part->shape[other]) continue;
      shape[other] = require_equal(shape[other], part->shape[other],
                                   fmt::format("the concatenated sizes along axis {}", other));
    }
  }
  if (parts.size() == 1) return parts[0];
  for (Value*& part : parts) {
    shape[axis] = part->shape[axis];
    part = relabel(part, shape);
  }
  shape[axis] = total;
  const DType dtype = parts[0]->dtype;
  return add_one(Concat{axis}, std::move(parts), {dtype, std::move(shape)});
}

Value* Builder::pad(Value* x, Value* fill, Pad amounts) {
  check_per_axis(amounts.before.size(), x, "leading pads");
  check_per_axis(amounts.after.size(), x, "trailing pads");
  check_same_type(x, fill, "the padded tensor and the fill");
  if (all_equal(amounts.before, 0) && all_equal(amounts.after, 0)) return x;
  Shape shape = x->shape;
  for (int axis = 0; axis < x->rank(); ++axis) {
    for (const Dim& amount : {amounts.before[axis], amounts.after[axis]}) {
      require(less(-1, amount), "padding must not be negative, but is {}", {amount});
      shape[axis] = shape[axis] + amount;
    }
  }
  return add_one(std::move(amounts), {x, reshape(fill, {})}, {x->dtype, std::move(shape)});
}

Value* Builder::gather(Value* data, Value* indices, int axis) {
  check_axis(axis, data);
  if (!is_integer(indices->dtype)) {
    fail(ErrorCode::kInvalidNode, "indices must be integers, but are {}", name_of(indices->dtype));
  }
  Shape shape = data->shape;
  shape.insert(shape.erase(shape.begin() + axis), indices->shape.begin(), indices->shape.end());
  return add_one(Gather{axis}, {data, indices}, {data->dtype, std::move(shape)});
}

Value* Builder::scatter(Value* data, Value* updates, std::vector<Value*> positions,
                        Combine combine) {
  check_per_axis(positions.size(), data, "positions");
  check_same_type(data, updates, "the data and the updates");
  std::vector<Value*> inputs{data, updates};
  for (Value* position : positions) {
    inputs.push_back(broadcast(cast(position, DType::kInt64), updates->shape));
  }
  return add_one(Scatter{combine}, std::move(inputs), data->type());
}

Value* Builder::reduce(Value* x, Reduce reduce) {
  std::ranges::sort(reduce.axes);
  reduce.axes.erase(std::unique(reduce.axes.begin(), reduce.axes.end()), reduce.axes.end());
  Type type = x->type();
  for (const int axis : reduce.axes) {
    check_axis(axis, x);
    type.shape[axis] = 1;
  }
  if (reduce.kind >= Reduce::Kind::kArgMin) {
    if (reduce.axes.size() != 1) {
      fail(ErrorCode::kInvalidNode, "the position of an extreme is found along 1 axis, not {}",
           reduce.axes.size());
    }
    type.dtype = DType::kInt64;
  }
  return reduce.axes.empty() ? x : add_one(std::move(reduce), {x}, std::move(type));
}

}  // namespace ingot::ir
