// Turns what a caller gives a layer into values of the network.
#include <algorithm>

#include "base/elements.h"
#include "engine/network/access.h"
#include "engine/network/expression.h"
#include "engine/network/nodes.h"

namespace ingot::network {
namespace {

using Kind = Expression::Kind;

int add_array(Definition& network, Tensor array) {
  const std::string name = network.free_name(network.layer_name({}, "Constant"));
  return network.add_constant(weight_of(std::move(array), name));
}

/// Writes sizes as ONNX's shape arithmetic, which the importer reads back as the same expressions.
class SizeWriter {
 public:
  explicit SizeWriter(Definition& network) : network_(network) {}

  int scalar(const Dimension& dimension) {
    const Expression& expression = Expression::of(dimension);
    expression.check_owner(&network_);
    if (const auto found = written_.find(&expression); found != written_.end())
      return found->second;
    const int value = write(expression);
    return written_[&expression] = value;
  }

  int list(const Dimensions& dimensions) {
    Shape sizes;
    for (const Dimension& each : dimensions) sizes.push_back(Expression::of(each).size);
    if (is_constant(sizes)) return add_array(network_, integer_list(evaluate(sizes, {})));
    const int one = add_array(network_, integer_list({1}));
    std::vector<int> parts;
    for (const Dimension& each : dimensions) parts.push_back(op("Reshape", scalar(each), one));
    return network_.op("Concat", parts, {{"axis", std::int64_t{0}}});
  }

 private:
  int number(std::int64_t value) { return add_array(network_, integer_list({value}).reshaped({})); }
  int op(const char* type, int a, int b) { return network_.op(type, {a, b}); }
  int as_integer(int truth) {
    return network_.op("Cast", {truth}, {{"to", static_cast<std::int64_t>(DType::kInt64)}});
  }

  int write(const Expression& expression) {
    if (expression.size.is_constant()) return number(expression.size.value());
    if (expression.kind == Kind::kLeaf) {
      const int shape = network_.op("Shape", {expression.tensor});
      return op("Gather", shape, number(expression.axis));
    }
    const int a = scalar(expression.operands[0]);
    const int b = scalar(expression.operands[1]);
    switch (expression.kind) {
      case Kind::kSum:
        return op("Add", a, b);
      case Kind::kDifference:
        return op("Sub", a, b);
      case Kind::kProduct:
        return op("Mul", a, b);
      case Kind::kMin:
        return op("Min", a, b);
      case Kind::kMax:
        return op("Max", a, b);
      case Kind::kEqual:
        return as_integer(op("Equal", a, b));
      case Kind::kLess:
        return as_integer(op("Less", a, b));
      default:
        return quotient(expression, a, b);
    }
  }

  /// ONNX's Div rounds toward zero, and its Mod takes the divisor's sign.
  int quotient(const Expression& expression, int a, int b) {
    const Dim& divisor = Expression::of(expression.operands[1]).size;
    const bool divisor_is_natural = is_at_most(0, divisor);
    if (!divisor_is_natural) {
      const int sign = network_.op("Where", {op("Less", b, number(0)), number(-1), number(1)});
      a = op("Mul", a, sign);
      b = op("Mul", b, sign);
    }
    if (!is_at_most(1, divisor)) b = op("Max", b, one_unless_zero(b));
    if (expression.kind == Kind::kCeilDiv) a = op("Add", a, op("Sub", b, number(1)));
    const bool is_natural =
        divisor_is_natural && is_at_most(0, Expression::of(expression.operands[0]).size);
    return op("Div", is_natural ? a : op("Sub", a, op("Mod", a, b)), b);
  }

  /// ONNX has no assertion, but an index out of range fails the run.
  int one_unless_zero(int divisor) {
    const int is_zero = as_integer(op("Equal", divisor, number(0)));
    const int checked = op("Gather", add_array(network_, integer_list({0})), is_zero);
    network_.layers.back().name = "division by zero";
    return network_.op("Size", {checked});
  }

  Definition& network_;
  std::unordered_map<const Expression*, int> written_;
};

Tensor integer_like(std::int64_t number, DType dtype) {
  const Tensor tensor = tensor_of_integers(dtype, {}, {&number, 1});
  if (!is_float(dtype) && to_integers(tensor)[0] != number) {
    fail(ErrorCode::kInvalidValue, "{} does not fit in {}", number, name_of(dtype));
  }
  return tensor;
}

}  // namespace

int value_of(Definition& network, const NetworkTensor& tensor) {
  const std::shared_ptr<Definition> owner = Access::network_of(tensor);
  if (owner.get() == &network) return Access::index_of(tensor);
  // Waiting for a second network's lock could deadlock.
  const std::unique_lock lock(owner->mutex, std::try_to_lock);
  fail(ErrorCode::kInvalidValue, "{} belongs to another network",
       lock ? fmt::format("the tensor '{}'", tensor.name()) : "a tensor");
}

int value_of(Definition& network, const Operand& operand, std::optional<DType> like) {
  if (const auto* tensor = std::get_if<NetworkTensor>(&operand)) return value_of(network, *tensor);
  if (const auto* array = std::get_if<Tensor>(&operand)) {
    return add_array(network, host_copy(*array));
  }
  if (const auto* integer = std::get_if<std::int64_t>(&operand)) {
    return add_array(network, integer_like(*integer, like.value_or(DType::kInt64)));
  }
  if (const auto* real = std::get_if<double>(&operand)) {
    const DType dtype = like && is_float(*like) ? *like : DType::kFloat32;
    return add_array(network, tensor_of_doubles(dtype, {}, {real, 1}));
  }
  if (const auto* size = std::get_if<Dimension>(&operand)) {
    const int value = SizeWriter(network).scalar(*size);
    if (like.value_or(DType::kInt64) == DType::kInt64) return value;
    return network.op("Cast", {value}, {{"to", static_cast<std::int64_t>(*like)}});
  }
  if (const auto* sizes = std::get_if<Dimensions>(&operand))
    return SizeWriter(network).list(*sizes);
  return kNone;
}

void check_condition(const Definition& network, int value) {
  const ir::Type type = network.type_of(value);
  if (type.dtype == DType::kBool && element_count(type.shape) == 1) return;
  fail(ErrorCode::kInvalidNode, "the condition '{}' is {}; expected one boolean",
       network.values[value].name, network.type_text(value));
}

}  // namespace ingot::network
