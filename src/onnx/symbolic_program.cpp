#include "onnx/symbolic_program.h"

#include <bit>
#include <cmath>
#include <utility>

namespace ingot::onnx {
namespace {

using ir::Op;
using Result = std::optional<Ratio>;

/// Narrower types would wrap or round at sizes that do occur.
bool holds_sizes(DType type) {
  return type == DType::kInt64 || type == DType::kInt32 || type == DType::kBool ||
         type == DType::kFloat32 || type == DType::kFloat64;
}

/// Whether a float holds it without rounding. Any other quotient may only be rounded to an integer.
bool is_exact(const Ratio& x) {
  return x.denominator.is_constant() &&
         std::has_single_bit(static_cast<std::uint64_t>(x.denominator.value()));
}

Dim truncated_div(const Dim& a, const Dim& positive) {
  return select(less(a, 0), ceil_div(a, positive), floor_div(a, positive));
}

Result cast(const Ratio& x, DType type) {
  if (type == DType::kBool) return Ratio{1 - equal(x.numerator, 0)};
  if (is_float(type)) return x;
  const Dim whole = truncated_div(x.numerator, x.denominator);
  if (type == DType::kInt32 && whole.is_constant() && !std::in_range<std::int32_t>(whole.value())) {
    return std::nullopt;
  }
  return Ratio{whole};
}

Result unary(Op op, DType type, const Ratio& x) {
  const auto& [top, bottom] = x;
  switch (op) {
    case Op::kCast:
      return cast(x, type);
    case Op::kNeg:
      return Ratio{-top, bottom};
    case Op::kAbs:
      return Ratio{max(top, -top), bottom};
    case Op::kFloor:
      return Ratio{floor_div(top, bottom)};
    case Op::kCeil:
      return Ratio{ceil_div(top, bottom)};
    case Op::kNot:
      return type == DType::kBool ? Result(Ratio{1 - top}) : std::nullopt;
    default:
      return std::nullopt;
  }
}

Result divide_integers(Op op, const Dim& a, const Dim& b) {
  if (b.bounds().least < 0 || b == 0) return std::nullopt;
  // ONNX leaves division by zero undefined, and a size is zero only when there is nothing to
  // divide.
  const std::optional<Dim> exact = exact_div(a, b);
  const Dim divisor = max(b, 1);
  if (op == Op::kMod) return Ratio{exact ? 0 : floor_mod(a, divisor)};
  const Dim quotient = exact ? *exact : truncated_div(a, divisor);
  return Ratio{op == Op::kDiv ? quotient : a - quotient * b};
}

Result logical(Op op, const Dim& a, const Dim& b) {
  if (op == Op::kAnd) return Ratio{min(a, b)};
  return Ratio{op == Op::kOr ? max(a, b) : 1 - equal(a, b)};
}

Result run_instruction(const ir::Instruction& step, const ir::Program& program,
                       const std::vector<Ratio>& earlier) {
  const auto arg = [&](int index) -> const Ratio& { return earlier[step.args[index]]; };
  if (step.op == Op::kLiteral) {
    return is_float(step.type) ? exact_ratio(step.real) : Ratio{step.integer};
  }
  if (step.op == Op::kSize) return Ratio{step.size};
  if (step.op == Op::kSelect) {
    return Ratio{select(arg(0).numerator, arg(1).numerator, arg(2).numerator),
                 select(arg(0).numerator, arg(1).denominator, arg(2).denominator)};
  }
  if (step.args.size() == 1) return unary(step.op, step.type, arg(0));
  if (step.args.size() != 2) return std::nullopt;
  return combine_symbolically(step.op, program[step.args[0]].type, arg(0), arg(1));
}

}  // namespace

std::optional<Ratio> exact_ratio(double value) {
  constexpr double kLargestInteger = 1 << 24;
  constexpr double kLargestNumerator = 1 << 8;
  for (std::int64_t denominator = 1; denominator <= 1024; denominator *= 2) {
    const double largest = denominator == 1 ? kLargestInteger : kLargestNumerator;
    const double numerator = value * static_cast<double>(denominator);
    if (numerator == std::floor(numerator) && std::abs(numerator) <= largest) {
      return Ratio{static_cast<std::int64_t>(numerator), denominator};
    }
  }
  return std::nullopt;
}

Result combine_symbolically(Op op, DType type, const Ratio& a, const Ratio& b) {
  if (!holds_sizes(type) || !is_exact(a) || !is_exact(b)) return std::nullopt;
  const Dim common = a.denominator * b.denominator;
  const Dim left = a.numerator * b.denominator;
  const Dim right = b.numerator * a.denominator;
  switch (op) {
    case Op::kAdd:
      return Ratio{left + right, common};
    case Op::kSub:
      return Ratio{left - right, common};
    case Op::kMul:
      return Ratio{a.numerator * b.numerator, common};
    case Op::kMin:
      return Ratio{min(left, right), common};
    case Op::kMax:
      return Ratio{max(left, right), common};
    case Op::kEqual:
      return Ratio{equal(left, right)};
    case Op::kLess:
      return Ratio{less(left, right)};
    case Op::kLessEqual:
      return Ratio{1 - less(right, left)};
    case Op::kDiv:
    case Op::kMod:
    case Op::kRem:
      if (!is_float(type)) return divide_integers(op, left, right);
      return op == Op::kDiv && right.bounds().least > 0 ? Result({left, right}) : std::nullopt;
    case Op::kAnd:
    case Op::kOr:
    case Op::kXor:
      return type == DType::kBool ? logical(op, left, right) : std::nullopt;
    default:
      return std::nullopt;
  }
}

Result run_symbolically(const ir::Program& program, std::span<const Ratio> operands,
                        std::span<const std::int64_t> position) {
  std::vector<Ratio> results;
  for (const ir::Instruction& step : program) {
    if (!holds_sizes(step.type) || step.op == Op::kFetch || step.op == Op::kFetchOrZero) {
      return std::nullopt;
    }
    const Result result = step.op == Op::kLoad    ? operands[step.slot]
                          : step.op == Op::kIndex ? Ratio{position[step.slot]}
                                                  : run_instruction(step, program, results);
    if (!result) return std::nullopt;
    results.push_back(*result);
  }
  return results.back();
}

}  // namespace ingot::onnx
