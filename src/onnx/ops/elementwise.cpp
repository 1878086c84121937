// Arithmetic, comparison, logic and casts.
#include <limits>

#include "base/elements.h"
#include "base/narrow_float.h"
#include "onnx/operators.h"
#include "onnx/ops/text.h"

namespace ingot::onnx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <Op Operation>
Outputs unary(Call& call) {
  return apply(Operation, call.input(0));
}

template <Op Operation>
Outputs binary(Call& call) {
  return apply(Operation, call.input(0), call.input(1));
}

template <Op Operation>
Outputs swapped(Call& call) {
  return apply(Operation, call.input(1), call.input(0));
}

Expr fold(Op op, const std::vector<Expr>& operands) {
  Expr result = operands[0];
  for (std::size_t i = 1; i < operands.size(); ++i) result = apply(op, result, operands[i]);
  return result;
}

template <Op Operation>
Outputs variadic(Call& call) {
  return fold(Operation, call.inputs());
}

Outputs mean(Call& call) { return fold(Op::kAdd, call.inputs()) / call.input_count(); }

/// The operand of a value that one operation makes from one operand, or null.
ir::Value* operand_of(const ir::Value* value, Op op, int index = 0) {
  const ir::Node* node = value ? value->producer : nullptr;
  if (!node || !node->is<ir::Map>() || node->program.back().op != op) return nullptr;
  const ir::Instruction& argument = node->program[node->program.back().args[index]];
  return argument.op == Op::kLoad ? node->inputs[argument.slot] : nullptr;
}

const ir::Reduce* reduction_of(const ir::Value* value, ir::Reduce::Kind kind) {
  const auto* reduce = value && value->producer ? value->producer->as<ir::Reduce>() : nullptr;
  return reduce && reduce->kind == kind ? reduce : nullptr;
}

/// In log(sum(exp(x - max(x)))), the largest term is 1. Kept apart, it rounds no others away.
Outputs logarithm(Call& call) {
  using Kind = ir::Reduce::Kind;
  const Expr x = call.input(0);
  const ir::Reduce* sum = reduction_of(x.value(), Kind::kSum);
  ir::Value* gap = sum ? operand_of(x.value()->producer->inputs[0], Op::kExp) : nullptr;
  const ir::Value* top = operand_of(gap, Op::kSub, 1);
  const ir::Reduce* largest = reduction_of(top, Kind::kMax);
  if (!largest || largest->axes != sum->axes ||
      top->producer->inputs[0] != operand_of(gap, Op::kSub)) {
    return apply(Op::kLog, x);
  }
  const Expr below = widened(call.wrap(gap));
  const Expr is_top = equals(below, 0);
  const Expr ties = reduce(cast(is_top, below.dtype()), Kind::kSum, sum->axes) - 1;
  const Expr others = reduce(where(is_top, 0, apply(Op::kExp, below)), Kind::kSum, sum->axes);
  return cast(apply(Op::kLog1p, others + ties), x.dtype());
}

Outputs reciprocal(Call& call) { return 1 / call.floats(0); }

Outputs erf(Call& call) {
  const Expr x = call.input(0);
  return cast(apply(Op::kErf, is_float(x.dtype()) ? x : cast(x, DType::kFloat32)), x.dtype());
}

Outputs mod(Call& call) {
  return apply(call.flag("fmod") ? Op::kRem : Op::kMod, call.input(0), call.input(1));
}

Outputs pow(Call& call) {
  const Expr base = call.input(0);
  const Expr exponent = call.input(1);
  DType dtype = base.dtype();
  if (is_float(dtype) && exponent.dtype() != dtype) dtype = ir::held_type(dtype);
  if (!is_float(dtype) && is_float(exponent.dtype())) dtype = DType::kFloat64;
  return cast(apply(Op::kPow, cast(base, dtype), cast(exponent, dtype)), base.dtype());
}

Outputs bit_shift(Call& call) {
  const Expr x = call.input(0);
  const Expr count = call.input(1);
  call.text("direction");
  if (call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT") return apply(Op::kShiftLeft, x, count);
  if (!is_signed(x.dtype())) return apply(Op::kShiftRight, x, count);
  // A negative number shifts in ones, even past its width.
  return where(x < 0, !apply(Op::kShiftRight, !x, count), apply(Op::kShiftRight, x, count));
}

Outputs is_inf(Call& call) {
  const Expr x = widened(call.floats(0));
  Expr found = call.zeros(DType::kBool, x.shape());
  if (call.flag("detect_positive", true)) found = found | equals(x, kInfinity);
  if (call.flag("detect_negative", true)) found = found | equals(x, -kInfinity);
  return found;
}

Outputs clip(Call& call) {
  Expr x = call.input(0);
  if (call.has("min")) x = maximum(x, call.real("min"));
  if (call.has_input(1)) x = maximum(x, as_scalar(call.input(1), "min"));
  if (call.has("max")) x = minimum(x, call.real("max"));
  if (call.has_input(2)) x = minimum(x, as_scalar(call.input(2), "max"));
  return x;
}

Outputs select(Call& call) { return where(call.bools(0), call.input(1), call.input(2)); }

Outputs equality(Call& call) {
  return call.input(0).dtype() == DType::kString ? equal_strings(call)
                                                 : equals(call.input(0), call.input(1));
}

/// To float8_e8m0fnu, which holds the powers of two.
Expr to_power_of_two(const Call& call, Expr given) {
  constexpr DType kPower = DType::kFloat8E8m0fnu;
  const double most = largest_finite(kPower);
  Expr x = cast(given, DType::kFloat64);
  x = call.flag("saturate", true) ? clamp(x, 1 / most, most)
                                  : where((x < 1 / most) | (x > most), 0, x);
  const std::string mode = call.choice("round_mode", {"up", "down", "nearest"});
  const Expr near = cast(cast(x, kPower), DType::kFloat64);
  if (mode == "nearest") return cast(near, kPower);
  return cast(mode == "up" ? where(near < x, near * 2, near) : where(near > x, near / 2, near),
              kPower);
}

/// ONNX leaves a float undefined that does not fit. Its reference gives zero.
Expr to_few_bits(Expr x, DType to) {
  const Expr whole = cast(x, DType::kInt32);
  const Expr narrow = cast(whole, to);
  return where(equals(cast(narrow, DType::kInt32), whole), narrow, 0);
}

Expr convert(const Call& call, DType to) {
  Expr x = call.input(0);
  if (x.dtype() == to) return x;
  if (x.dtype() == DType::kString || to == DType::kString) return cast_strings(call, x, to);
  if (to == DType::kFloat8E8m0fnu) return to_power_of_two(call, x);
  if (is_float(x.dtype()) && is_integer(to) && bit_width(to) < 8) return to_few_bits(x, to);
  if (is_float(to) && size_of(to) == 1 && call.flag("saturate", true)) {
    const Expr wide = x.dtype() == DType::kFloat64 ? x : cast(x, DType::kFloat32);
    x = clamp(wide, -largest_finite(to), largest_finite(to));
    // Until opset 24, the types without a negative zero did not saturate infinities.
    if (call.opset() < 24 && (to == DType::kFloat8E4m3fnuz || to == DType::kFloat8E5m2fnuz)) {
      x = where(equals(apply(Op::kAbs, wide), kInfinity), wide, x);
    }
  }
  return cast(x, to);
}

Outputs cast_to(Call& call) { return convert(call, call.dtype("to")); }

Outputs cast_like(Call& call) { return convert(call, call.input(1).dtype()); }

Outputs identity(Call& call) { return call.wrap(call.any_input(0)); }

Outputs dropout(Call& call) {
  const std::vector<double> zero = {0};
  if (call.has_input(2) && call.known_reals(call.input(2)) != zero) {
    const Expr ratio = call.has_input(1) ? call.floats(1) : call.scalar(DType::kFloat32, 0.5);
    const Expr drops = cast(call.bools(2) & (ratio > 0), DType::kInt64);
    call.builder().require(equal(call.size(drops, "training_mode"), 0),
                           "training mode is not supported");
  }
  const Expr x = call.input(0);
  return {x, broadcast(call.scalar(call.opset() < 10 ? x.dtype() : DType::kBool, 1), x.shape())};
}

constexpr int kAny = Operator::kAnyCount;
constexpr std::string_view kCastLimits = "On the host, to or from strings.";

constexpr Operator kOperators[] = {
    {"Abs", 1, 1, "", unary<Op::kAbs>},
    {"Acos", 7, 1, "", unary<Op::kAcos>},
    {"Acosh", 9, 1, "", unary<Op::kAcosh>},
    {"Add", 1, 2, "", binary<Op::kAdd>},
    {"And", 1, 2, "", binary<Op::kAnd>},
    {"Asin", 7, 1, "", unary<Op::kAsin>},
    {"Asinh", 9, 1, "", unary<Op::kAsinh>},
    {"Atan", 7, 1, "", unary<Op::kAtan>},
    {"Atanh", 9, 1, "", unary<Op::kAtanh>},
    {"BitShift", 11, 2, "direction", bit_shift},
    {"BitwiseAnd", 18, 2, "", binary<Op::kAnd>},
    {"BitwiseNot", 18, 1, "", unary<Op::kNot>},
    {"BitwiseOr", 18, 2, "", binary<Op::kOr>},
    {"BitwiseXor", 18, 2, "", binary<Op::kXor>},
    {"Cast", 6, 1, "to saturate round_mode", cast_to, kCastLimits},
    {"CastLike", 15, 2, "saturate round_mode", cast_like, kCastLimits},
    {"Ceil", 1, 1, "", unary<Op::kCeil>},
    {"Clip", 1, 3, "min max", clip},
    {"Cos", 7, 1, "", unary<Op::kCos>},
    {"Cosh", 9, 1, "", unary<Op::kCosh>},
    {"Div", 1, 2, "", binary<Op::kDiv>},
    {"Dropout", 1, 3, "ratio seed is_test", dropout, "Not in training mode."},
    {"Equal", 1, 2, "", equality},
    {"Erf", 9, 1, "", erf},
    {"Exp", 1, 1, "", unary<Op::kExp>},
    {"Expm1", 29, 1, "", unary<Op::kExpm1>},
    {"Floor", 1, 1, "", unary<Op::kFloor>},
    {"Greater", 1, 2, "", swapped<Op::kLess>},
    {"GreaterOrEqual", 12, 2, "", swapped<Op::kLessEqual>},
    {"Identity", 1, 1, "", identity},
    {"IsInf", 10, 1, "detect_negative detect_positive", is_inf},
    {"IsNaN", 9, 1, "", unary<Op::kIsNan>},
    {"Less", 1, 2, "", binary<Op::kLess>},
    {"LessOrEqual", 12, 2, "", binary<Op::kLessEqual>},
    {"Log", 1, 1, "", logarithm},
    {"Log1p", 29, 1, "", unary<Op::kLog1p>},
    {"Max", 1, kAny, "", variadic<Op::kMax>},
    {"Mean", 1, kAny, "", mean},
    {"Min", 1, kAny, "", variadic<Op::kMin>},
    {"Mod", 10, 2, "fmod", mod},
    {"Mul", 1, 2, "", binary<Op::kMul>},
    {"Neg", 1, 1, "", unary<Op::kNeg>},
    {"Not", 1, 1, "", unary<Op::kNot>},
    {"Or", 1, 2, "", binary<Op::kOr>},
    {"Pow", 1, 2, "", pow},
    {"Reciprocal", 1, 1, "", reciprocal},
    {"Round", 11, 1, "", unary<Op::kRound>},
    {"Sign", 9, 1, "", unary<Op::kSign>},
    {"Sin", 7, 1, "", unary<Op::kSin>},
    {"Sinh", 9, 1, "", unary<Op::kSinh>},
    {"Sqrt", 1, 1, "", unary<Op::kSqrt>},
    {"Sub", 1, 2, "", binary<Op::kSub>},
    {"Sum", 1, kAny, "", variadic<Op::kAdd>},
    {"Tan", 7, 1, "", unary<Op::kTan>},
    {"Where", 9, 3, "", select},
    {"Xor", 1, 2, "", binary<Op::kXor>},
};

}  // namespace

Family elementwise_operators() { return {"Elementwise", kOperators}; }

}  // namespace ingot::onnx
