#include "cpu/patterns.h"

#include <algorithm>
#include <cmath>

#include "cpu/simd/compound.h"

namespace ingot::cpu {
namespace {

using ir::Instruction;
using ir::Op;

bool is_zero_point(float zero) { return zero == std::trunc(zero) && std::abs(zero) <= 255; }

/// Walks from an instruction back towards its sources.
class Cursor {
 public:
  Cursor(const ir::Program& program, int index) : program_(program), index_(index) {}

  const Instruction& here() const { return program_[index_]; }
  int index() const { return index_; }
  Cursor argument(int i) const { return {program_, here().args[i]}; }

  bool skip(Op op) {
    if (here().op != op) return false;
    index_ = here().args[0];
    return true;
  }

  /// The second argument, if this is an `op` on floats and that is a finite literal.
  std::optional<float> literal_of(Op op) const {
    if (here().op != op || here().type != DType::kFloat32) return std::nullopt;
    const Instruction& literal = argument(1).here();
    if (literal.op != Op::kLiteral || !std::isfinite(literal.real)) return std::nullopt;
    return static_cast<float>(literal.real);
  }

  float skip_literal(Op op, float otherwise) {
    const std::optional<float> literal = literal_of(op);
    if (literal) skip(op);
    return literal.value_or(otherwise);
  }

  /// Steps over a cast of bytes to float32.
  bool skip_widening() {
    return here().op == Op::kCast && here().type == DType::kFloat32 &&
           is_byte(argument(0).here().type) && skip(Op::kCast);
  }

  /// Steps over `bytes(round(x) + zero point)`.
  std::optional<ByteRange> skip_rounding() {
    const DType type = here().type;
    if (!is_byte(type) || !skip(Op::kCast)) return std::nullopt;
    const float zero = skip_literal(Op::kAdd, 0);
    if (!is_zero_point(zero) || !skip(Op::kRound)) return std::nullopt;
    const float least = is_signed(type) ? -128 : 0;
    return ByteRange{least - zero, least + 255 - zero, zero};
  }

 private:
  static bool is_byte(DType type) { return type == DType::kUint8 || type == DType::kInt8; }

  const ir::Program& program_;
  int index_;
};

bool match_result(Cursor term, Requantize& numbers) {
  numbers.divides = term.literal_of(Op::kDiv).has_value();
  numbers.scale = term.skip_literal(numbers.divides ? Op::kDiv : Op::kMul, 1);
  const float zero = term.skip_literal(Op::kSub, 0);
  numbers.inner.reset();
  if (term.skip_widening()) {
    numbers.inner = term.skip_rounding();
    if (!numbers.inner || numbers.inner->zero != zero || numbers.divides) return false;
  }
  return term.here().op == Op::kResult && (numbers.inner || zero == 0);
}

bool match_residual(Cursor term, RequantizeMatch& match) {
  match.numbers.residual_scale = term.skip_literal(Op::kMul, 1);
  match.numbers.residual_zero = term.skip_literal(Op::kSub, 0);
  if (!is_zero_point(match.numbers.residual_zero) || !term.skip_widening() ||
      term.here().op != Op::kLoad)
    return false;
  match.residual = term.here();
  match.numbers.residual_is_signed = is_signed(term.here().type);
  return true;
}

using Arguments = std::vector<int>;

/// Empty unless it is a * b + c.
Arguments as_scale_and_shift(const Cursor& sum) {
  if (sum.here().op != Op::kAdd || sum.argument(0).here().op != Op::kMul) return {};
  Arguments args = sum.argument(0).here().args;
  args.push_back(sum.argument(1).index());
  return args;
}

std::optional<Compound> match_gated(int x, Cursor gate, const CompoundKernels& kernels) {
  if (gate.here().op == Op::kSigmoid && gate.here().args[0] == x) return {{kernels.swish, {x}}};
  if (gate.skip_literal(Op::kMin, 0) != 1 || gate.skip_literal(Op::kMax, 1) != 0)
    return std::nullopt;
  const Arguments args = as_scale_and_shift(gate);
  if (args.empty() || args[0] != x) return std::nullopt;
  return {{kernels.hard_swish, args}};
}

TileOp power_kernel(float exponent, const CompoundKernels& kernels) {
  if (exponent == 2) return kernels.square;
  if (exponent == 3) return kernels.cube;
  if (exponent == 0.5F) return kernels.root;
  return exponent != std::trunc(exponent) ? kernels.fractional_power : nullptr;
}

}  // namespace

std::optional<Compound> match_compound(const ir::Program& program, int index, Target target) {
  const CompoundKernels& kernels = compound_kernels(target);
  const Cursor last(program, index);
  const Arguments& args = last.here().args;
  if (last.here().type != DType::kFloat32) return std::nullopt;
  if (const std::optional<float> exponent = last.literal_of(Op::kPow)) {
    if (const TileOp power = power_kernel(*exponent, kernels)) return {{power, args}};
  }
  if (last.literal_of(Op::kMin) && last.argument(0).literal_of(Op::kMax)) {
    const Arguments& inner = last.argument(0).here().args;
    return {{kernels.clamp, {inner[0], inner[1], args[1]}}};
  }
  for (int side = 0; side < 2 && last.here().op == Op::kMul; ++side) {
    if (auto gated = match_gated(args[side], last.argument(1 - side), kernels)) return gated;
  }
  const Arguments terms = as_scale_and_shift(last);
  // A product that ends a compound of its own is better left whole.
  if (terms.empty() || match_compound(program, args[0], target)) return std::nullopt;
  return {{kernels.scale_and_shift, terms}};
}

std::optional<Requantize> match_rounding(const ir::Program& program) {
  Requantize numbers;
  const bool matches = match_result({program, static_cast<int>(program.size()) - 1}, numbers);
  return matches && numbers.inner && numbers.scale != 0 ? std::optional(numbers) : std::nullopt;
}

std::optional<RequantizeMatch> match_requantize(const ir::Program& program) {
  Cursor cursor(program, static_cast<int>(program.size()) - 1);
  const std::optional<ByteRange> outer = cursor.skip_rounding();
  if (!outer) return std::nullopt;
  RequantizeMatch match{{.outer = *outer}};
  ByteRange& range = match.numbers.outer;
  range.least = std::clamp(cursor.skip_literal(Op::kMax, range.least), range.least, range.most);
  match.numbers.offset = cursor.skip_literal(Op::kAdd, 0);
  if (match_result(cursor, match.numbers)) return match;
  for (int side = 0; side < 2 && cursor.here().op == Op::kAdd; ++side) {
    if (match_result(cursor.argument(side), match.numbers) &&
        match_residual(cursor.argument(1 - side), match))
      return match;
  }
  return std::nullopt;
}

}  // namespace ingot::cpu
