// The scalar program that computes one element of a Map, or finishes one element of a product.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ingot/dtype.h"
#include "shape/dim.h"

namespace ingot::ir {

/// Arguments share one type, which is also the result's, unless stated. Integers wrap.
enum class Op : std::uint8_t {
  // Sources.
  kLoad,     ///< The element of node input `slot` at the output's position, axes of 1 repeated.
  kResult,   ///< In an epilogue, the element that the primitive itself computed.
  kLiteral,  ///< `real` for a float type, else `integer`.
  kIndex,    ///< The output's position along axis `slot`; int64.
  kSize,     ///< The value of `size`; int64.
  kFetch,    ///< Node input `slot` at the position in `args`, an int64 per axis. Outside, the run
             ///< fails. Negative positions are outside.
  kFetchOrZero,  ///< The same, but zero outside.
  // One argument.
  kCast,  ///< To `type`. Floats truncate to integers and saturate; NaN gives zero.
  kNeg,
  kAbs,
  kSign,
  kNot,  ///< Logical for bool, bitwise for integers, like kAnd, kOr and kXor.
  kFloor,
  kCeil,
  kRound,  ///< Ties to even.
  kSqrt,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kTanh,
  kAsinh,
  kAcosh,
  kAtanh,
  kErf,
  kSigmoid,
  kGelu,    ///< The erf form.
  kIsNan,   ///< Gives bool.
  kFinite,  ///< The float itself. If it is infinite or NaN, the run fails with `kOverflowText`.
  // Two arguments.
  kAdd,
  kSub,
  kMul,
  kDiv,  ///< Integers truncate; dividing one by zero gives zero, as in kMod and kRem.
  kMod,  ///< Takes the divisor's sign.
  kRem,  ///< Takes the dividend's sign.
  kPow,
  kMin,  ///< NaN if either is, like kMax.
  kMax,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,  ///< A count outside the type's width gives zero.
  kShiftRight,
  kEqual,  ///< The comparisons give bool.
  kLess,
  kLessEqual,
  // Three arguments.
  kSelect,  ///< A bool, then the results for true and for false. Both sides are computed.
};

/// Floats narrower than 32 bits are held as float32, and only kCast rounds to them. A source
/// converts from whichever float type its operand is stored in, and the last instruction's value
/// is converted to the output's. So storage can be narrowed without touching a program.
struct Instruction {
  Op op = Op::kLiteral;
  DType type = DType::kFloat32;
  /// Earlier instructions, by index.
  std::vector<int> args = {};
  int slot = 0;
  double real = 0;
  std::int64_t integer = 0;
  Dim size = 0;

  /// Compares `real` bit for bit: 0 and -0 differ, and NaN equals itself.
  bool operator==(const Instruction& other) const;
};

/// The last instruction is the result. An empty epilogue leaves the primitive's result as it is.
using Program = std::vector<Instruction>;

extern const char* const kOverflowText;

/// float32 for the narrower floats, else the type itself. Only a kCast has a narrow float `type`.
DType held_type(DType type);
/// How many arguments the operation takes; -1 for the fetches, which take one per axis.
int arity_of(Op op);
/// Whether the instruction's `slot` is one of the node's inputs.
bool reads_operand(Op op);
/// Of an operation other than a source or kCast. Throws if it cannot take such arguments.
DType result_type(Op op, const std::vector<DType>& arguments);
/// `value`, as `type` would store it.
Instruction real_literal(DType type, double value);
Instruction integer_literal(DType type, std::int64_t value);

std::string name_of(Op op);
/// One line: "max(result + in2, 0)".
std::string to_text(const Program& program);
/// Whether input `slot` is read at computed positions, so that its shape is free of the output's.
/// A slot is either fetched or loaded, never both.
bool is_fetched(const Program& program, int slot);
/// Whether the program has a kIndex, which ties it to the output's axes.
bool uses_position(const Program& program);

}  // namespace ingot::ir
