#include "cpu/requantize.h"

#include <cmath>

namespace ingot::cpu {
namespace {

using ir::Instruction;
using ir::Op;

/// Walks from an instruction back towards its sources.
class Cursor {
 public:
  Cursor(const ir::Program& program, int index) : program_(program), index_(index) {}

  const Instruction& here() const { return program_[index_]; }
  Cursor argument(int i) const { return {program_, here().args[i]}; }

  bool skip(Op op) {
    if (here().op != op) return false;
    index_ = here().args[0];
    return true;
  }

  /// Steps over an operation with a finite literal, and returns that.
  float skip_literal(Op op, float otherwise) {
    if (here().op != op || here().type != DType::kFloat32) return otherwise;
    const Instruction& literal = argument(1).here();
    if (literal.op != Op::kLiteral || !std::isfinite(literal.real)) return otherwise;
    skip(op);
    return static_cast<float>(literal.real);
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
    if (zero != std::trunc(zero) || std::abs(zero) > 255 || !skip(Op::kRound)) return std::nullopt;
    const float least = is_signed(type) ? -128 : 0;
    return ByteRange{least - zero, least + 255 - zero, zero};
  }

 private:
  static bool is_byte(DType type) { return type == DType::kUint8 || type == DType::kInt8; }

  const ir::Program& program_;
  int index_;
};

bool match_result(Cursor term, Requantize& numbers) {
  numbers.scale = term.skip_literal(Op::kMul, 1);
  numbers.inner.reset();
  if (term.skip_widening()) {
    numbers.inner = term.skip_rounding();
    if (!numbers.inner) return false;
  }
  return term.here().op == Op::kResult;
}

bool match_residual(Cursor term, RequantizeMatch& match) {
  match.numbers.residual_scale = term.skip_literal(Op::kMul, 1);
  if (!term.skip_widening() || term.here().op != Op::kLoad) return false;
  match.residual = term.here();
  match.numbers.residual_is_signed = is_signed(term.here().type);
  return true;
}

}  // namespace

std::optional<RequantizeMatch> match_requantize(const ir::Program& program) {
  Cursor cursor(program, static_cast<int>(program.size()) - 1);
  const std::optional<ByteRange> outer = cursor.skip_rounding();
  if (!outer) return std::nullopt;
  RequantizeMatch match{{.outer = *outer}};
  match.numbers.least = cursor.skip_literal(Op::kMax, match.numbers.least);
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
