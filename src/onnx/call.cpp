#include "onnx/call.h"

#include <algorithm>

#include "base/elements.h"
#include "onnx/operators.h"
#include "onnx/raw_data.h"
#include "onnx/scope.h"

namespace ingot::onnx {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidNode;

/// In the order of AttributeValue.
constexpr std::string_view kAttributeTypeNames[] = {
    "a float",           "an integer",
    "a string",          "a tensor",
    "a graph",           "a type",
    "a list of floats",  "a list of integers",
    "a list of strings", "a list of tensors",
    "a list of graphs",  "a reference outside a function"};
static_assert(std::size(kAttributeTypeNames) == std::variant_size_v<AttributeValue>);

}  // namespace

Call::Call(Scope& scope, const Node& node, std::int64_t opset, std::vector<ir::Value*> inputs)
    : scope_(&scope), node_(&node), opset_(opset), inputs_(std::move(inputs)) {}

ir::Builder& Call::builder() const { return scope_->builder(); }

bool Call::wants_output(int index) const {
  return index < output_count() && !node_->outputs[index].empty();
}

ir::Value* Call::any_input(int index) const {
  if (!has_input(index)) fail(kInvalid, "input {} is required, but is missing", index);
  return inputs_[index];
}

std::optional<Expr> Call::optional_input(int index) const {
  return has_input(index) ? std::optional(input(index)) : std::nullopt;
}

Expr Call::input(int index, int least_rank) const {
  const Expr x = wrap(any_input(index));
  if (scope_->composite(x.value()))
    scope_->check_is_tensor(x.value(), "input '" + node_->inputs[index] + "'");
  if (x.rank() < least_rank) {
    fail(kInvalid, "input '{}' has the shape {}, expected a rank of at least {}",
         node_->inputs[index], to_text(x.shape()), least_rank);
  }
  return x;
}

std::vector<Expr> Call::inputs(int first) const {
  std::vector<Expr> all;
  // An operator that takes any number of inputs takes at least one.
  for (const int index : axis_range(first, std::max(input_count(), 1))) all.push_back(input(index));
  return all;
}

Expr Call::typed_input(int index, int least_rank, bool (*accepts)(DType),
                       const char* expected) const {
  const Expr x = input(index, least_rank);
  if (!accepts(x.dtype())) {
    fail(ErrorCode::kUnsupportedNodeDatatype, "input '{}' is {}, expected {}", node_->inputs[index],
         name_of(x.dtype()), expected);
  }
  return x;
}

Expr Call::floats(int index, int least_rank) const {
  return typed_input(index, least_rank, is_float, "floats");
}

Expr Call::indices(int index) const {
  return cast(typed_input(index, 0, is_integer, "integers"), DType::kInt64);
}

Expr Call::bools(int index) const {
  return typed_input(index, 0, [](DType type) { return type == DType::kBool; }, "bool");
}

std::vector<Dim> Call::sizes(Expr integers) const { return scope_->known().read(integers); }

std::vector<Dim> Call::sizes(int index) const { return sizes(indices(index)); }

Dim Call::size(Expr integer, const std::string& what) const {
  return sizes(as_scalar(integer, what))[0];
}

std::optional<std::vector<Dim>> Call::sizes(std::string_view attribute, int index) const {
  if (has(attribute)) return to_shape(integers(attribute));
  return has_input(index) ? std::optional(sizes(index)) : std::nullopt;
}

std::optional<std::vector<Dim>> Call::known_sizes(Expr integers) const {
  return scope_->known().sizes(integers.value());
}

std::optional<std::vector<double>> Call::known_reals(Expr x) const {
  const std::optional<Tensor> tensor = scope_->known().constant(x.value());
  return tensor ? std::optional(to_doubles(*tensor)) : std::nullopt;
}

Dim Call::not_negative(const Dim& size, const std::string& what) const {
  builder().require(less(-1, size), what + " must not be negative, but is {}", {size});
  // One that comes from shapes must stay the same expression as the axis that it measures.
  return is_read_from_data(size) ? max(size, 0) : size;
}

const AttributeValue* Call::find(std::string_view name) const {
  const auto found = std::ranges::find(node_->attributes, name, &Attribute::name);
  return found == node_->attributes.end() ? nullptr : &found->value;
}

template <class T>
T Call::attribute(std::string_view name, std::optional<T> fallback) const {
  const AttributeValue* value = find(name);
  if (!value && fallback) return *fallback;
  if (!value) fail(kInvalid, "the attribute '{}' is required, but is missing", name);
  if (const T* typed = std::get_if<T>(value)) return *typed;
  fail(kInvalid, "the attribute '{}' is {}, expected {}", name, kAttributeTypeNames[value->index()],
       kAttributeTypeNames[AttributeValue(T{}).index()]);
}

std::int64_t Call::integer(std::string_view name, std::optional<std::int64_t> fallback) const {
  return attribute(name, fallback);
}

bool Call::flag(std::string_view name, bool fallback) const { return integer(name, fallback) != 0; }

float Call::real(std::string_view name, std::optional<float> fallback) const {
  return attribute(name, fallback);
}

std::string Call::text(std::string_view name) const { return attribute<std::string>(name); }

std::string Call::choice(std::string_view name,
                         std::initializer_list<std::string_view> allowed) const {
  if (!has(name)) return std::string(*allowed.begin());
  std::string given = text(name);
  if (std::ranges::count(allowed, given) != 0) return given;
  std::string expected;
  for (const std::string_view option : allowed) {
    expected += fmt::format("{}{}", expected.empty() ? "" : ", ", option);
  }
  fail(ErrorCode::kUnsupportedNodeAttr, "the attribute '{}' is '{}', expected one of: {}", name,
       given, expected);
}

Call::Integers Call::integers(std::string_view name, std::optional<Integers> fallback) const {
  return attribute(name, std::move(fallback));
}

std::vector<float> Call::reals(std::string_view name) const {
  return attribute<std::vector<float>>(name);
}

std::vector<std::string> Call::texts(std::string_view name) const {
  return attribute<std::vector<std::string>>(name);
}

DType Call::dtype(std::string_view name, std::optional<DType> fallback) const {
  return fallback && !has(name) ? *fallback : dtype_of(integer(name));
}

TensorPtr Call::tensor(std::string_view name) const { return attribute<TensorPtr>(name); }

const Graph& Call::graph(std::string_view name) const { return *attribute<GraphPtr>(name); }

std::vector<Expr> Call::invoke(const std::string& op_type,
                               const std::vector<std::optional<Expr>>& inputs,
                               std::vector<Attribute> attributes, int output_count) const {
  Node node{op_type, {}, std::vector<std::string>(output_count, "result"), std::move(attributes)};
  std::vector<ir::Value*> values;
  for (const std::optional<Expr>& input : inputs) {
    values.push_back(input ? input->value() : nullptr);
    node.inputs.push_back(input ? input->value()->name : "");
  }
  Call call(*scope_, node, kNewestOpset, std::move(values));
  return find_operator("", op_type)->lower(call).values;
}

std::vector<Expr> Call::on_host(ir::Opaque function, const std::vector<Expr>& inputs,
                                std::vector<ir::Type> outputs, std::vector<Symbol> defines) const {
  ir::Node& node = builder().add(std::move(function), values_of(inputs), std::move(outputs));
  node.defines = std::move(defines);
  std::vector<Expr> results;
  for (const auto& output : node.outputs) results.push_back(wrap(output.get()));
  return results;
}

Dim Call::new_size(std::vector<Symbol>& defines, const Dim& most) const {
  return scope_->new_size(defines, {0, most.bounds().most});
}

Expr Call::scalar(DType dtype, double value) const {
  return wrap(is_float(dtype) ? builder().scalar(dtype, value)
                              : builder().integer_scalar(dtype, static_cast<std::int64_t>(value)));
}

Expr Call::list(const std::vector<float>& values) const {
  const Tensor tensor(DType::kFloat32, {std::ssize(values)}, std::as_bytes(std::span(values)));
  return wrap(builder().constant(tensor));
}

Expr Call::zeros(DType dtype, Shape shape) const {
  return broadcast(scalar(dtype, 0), std::move(shape));
}

Expr Call::size_scalar(const Dim& size) const { return wrap(builder().size_scalar(size)); }

Expr Call::iota(const Dim& length, int axis, int rank) const {
  return wrap(builder().iota(length, axis, rank));
}

bool is_read_from_data(const Dim& size) {
  return std::ranges::any_of(size.symbols(),
                             [](const Symbol& symbol) { return symbol.bounds.least < 0; });
}

int to_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    fail(kInvalid, "axis {} is out of range for a tensor of rank {}", axis, rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> to_axes(const std::vector<std::int64_t>& axes, int rank) {
  std::vector<int> result;
  for (const std::int64_t given : axes) {
    const int axis = to_axis(given, rank);
    if (std::ranges::count(result, axis) != 0) {
      fail(kInvalid, "axis {} is given twice in {}", axis, to_text(axes));
    }
    result.push_back(axis);
  }
  return result;
}

std::vector<Dim> axis_flags(const Call& call, const std::vector<Dim>& axes, int rank) {
  if (is_constant(axes)) to_axes(evaluate(axes, {}), rank);
  if (rank > kMaxRank) fail(kInvalid, "{} axes are over the limit of {}", rank, kMaxRank);
  std::vector<Dim> flags(rank, 0);
  Dim found = 0;
  for (const int axis : axis_range(0, rank)) {
    for (const Dim& given : axes)
      flags[axis] = max(flags[axis], equal(given, axis) + equal(given, axis - rank));
    found = found + flags[axis];
  }
  call.builder().require(equal(found, std::ssize(axes)),
                         "the axes must be distinct and in range for a tensor of rank {}", {rank});
  return flags;
}

Shape without_axes(const Shape& shape, const std::vector<Dim>& flags, std::size_t count) {
  if (count > shape.size())
    fail(kInvalid, "{} axes are given for a tensor of rank {}", count, shape.size());
  Shape kept(shape.size() - count, 0);
  Dim place = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    for (std::int64_t i = 0; i < std::ssize(kept); ++i) {
      kept[i] = select(flags[axis], kept[i], select(equal(place, i), shape[axis], kept[i]));
    }
    place = place + 1 - flags[axis];
  }
  return kept;
}

Shape around_axis(const Call& call, const Shape& shape, const Dim& axis) {
  const std::vector<Dim> flags = axis_flags(call, {axis}, static_cast<int>(shape.size()));
  Shape parts(3, 1);
  Dim is_past = 0;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    parts[0] = parts[0] * select(is_past + flags[i], 1, shape[i]);
    parts[1] = select(flags[i], shape[i], parts[1]);
    parts[2] = parts[2] * select(is_past, shape[i], 1);
    is_past = is_past + flags[i];
  }
  return parts;
}

std::vector<Expr> split_into(const Call& call, Expr x, int axis, const std::vector<Dim>& lengths) {
  Shape starts = {0};
  for (const Dim& length : lengths) {
    starts.push_back(starts.back() + call.not_negative(length, "the length of a part"));
  }
  call.builder().require_equal(starts.back(), x.dim(axis),
                               "the sum of the parts and the size of the axis");
  std::vector<Expr> parts;
  for (std::size_t i = 0; i < lengths.size(); ++i)
    parts.push_back(slice(x, axis, starts[i], max(lengths[i], 0)));
  return parts;
}

void check_length(std::string_view what, std::size_t given, std::size_t expected) {
  if (given != expected) fail(kInvalid, "{} has {} entries, expected {}", what, given, expected);
}

Expr fitting(Expr operand, Expr x) {
  const Shape shape = x.builder().broadcast_shapes(x.shape(), operand.shape());
  return shape == x.shape() ? operand : broadcast(operand, x.shape());
}

void require_shape(Expr x, const Shape& expected, const std::string& what) {
  const auto differs = [](const Dim& a, const Dim& b) { return equal(a, b) == 0; };
  bool is_wrong = x.shape().size() != expected.size();
  for (int axis = 0; !is_wrong && axis < x.rank(); ++axis) {
    is_wrong = differs(x.dim(axis), expected[axis]);
  }
  if (is_wrong) {
    fail(kInvalid, "{} has the shape {}, expected {}", what, to_text(x.shape()), to_text(expected));
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    x.builder().require(equal(x.dim(axis), expected[axis]),
                        fmt::format("axis {} of {} is {{}}, expected {{}}", axis, what),
                        {x.dim(axis), expected[axis]});
  }
}

}  // namespace ingot::onnx
