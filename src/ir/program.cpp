#include "ir/program.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/elements.h"
#include "base/fail.h"
#include "base/narrow_float.h"

namespace ingot::ir {
namespace {

constexpr std::array kOpNames = {
    "load", "result",     "literal",     "index",  "size",   "fetch",      "fetch_or_zero", "cast",
    "neg",  "abs",        "sign",        "not",    "floor",  "ceil",       "round",         "sqrt",
    "exp",  "expm1",      "log",         "log1p",  "sin",    "cos",        "tan",           "asin",
    "acos", "atan",       "sinh",        "cosh",   "tanh",   "asinh",      "acosh",         "atanh",
    "erf",  "sigmoid",    "gelu",        "is_nan", "finite", "add",        "sub",           "mul",
    "div",  "mod",        "rem",         "pow",    "min",    "max",        "and",           "or",
    "xor",  "shift_left", "shift_right", "equal",  "less",   "less_equal", "select"};
static_assert(kOpNames.size() == static_cast<std::size_t>(Op::kSelect) + 1);

const char* infix_of(Op op) {
  static constexpr std::pair<Op, const char*> kSigns[] = {
      {Op::kAdd, "+"},    {Op::kSub, "-"},  {Op::kMul, "*"},       {Op::kDiv, "/"},
      {Op::kEqual, "=="}, {Op::kLess, "<"}, {Op::kLessEqual, "<="}};
  for (const auto& [candidate, sign] : kSigns) {
    if (candidate == op) return sign;
  }
  return nullptr;
}

bool accepts(Op op, DType type) {
  if (op == Op::kEqual || op == Op::kSelect) return true;
  if (type == DType::kString) return false;
  if ((op >= Op::kSqrt && op <= Op::kGelu) || op == Op::kFinite) return is_float(type);
  if (op == Op::kNot || (op >= Op::kAnd && op <= Op::kShiftRight)) return !is_float(type);
  return true;
}

std::string instruction_text(const Program& program, const Instruction& instruction,
                             const std::vector<std::string>& texts) {
  if (const char* sign = infix_of(instruction.op)) {
    const auto side = [&](int index) {
      const bool nested =
          infix_of(program[index].op) && texts[index].find(' ') != std::string::npos;
      return nested ? "(" + texts[index] + ")" : texts[index];
    };
    return fmt::format("{} {} {}", side(instruction.args[0]), sign, side(instruction.args[1]));
  }
  std::string args;
  for (const int arg : instruction.args) args += (args.empty() ? "" : ", ") + texts[arg];
  switch (instruction.op) {
    case Op::kLoad:
      return fmt::format("in{}", instruction.slot);
    case Op::kResult:
      return "result";
    case Op::kLiteral:
      return is_float(instruction.type) ? fmt::format("{:.7g}", instruction.real)
                                        : std::to_string(instruction.integer);
    case Op::kIndex:
      return fmt::format("i{}", instruction.slot);
    case Op::kSize:
      return fmt::format("size({})", instruction.size.text());
    case Op::kFetch:
      return fmt::format("in{}[{}]", instruction.slot, args);
    case Op::kFetchOrZero:
      return fmt::format("in{}?[{}]", instruction.slot, args);
    case Op::kCast:
      return fmt::format("{}({})", name_of(instruction.type), args);
    default:
      return fmt::format("{}({})", name_of(instruction.op), args);
  }
}

}  // namespace

const char* const kOverflowText =
    "a value overflowed float16 on its way here, or an input holds NaN or infinity. Build with "
    "--samples DIR (samples=) to keep the layers that overflow in float32, name them with "
    "--keep-fp32, or use --precision bf16";

bool Instruction::operator==(const Instruction& other) const {
  return op == other.op && type == other.type && slot == other.slot && integer == other.integer &&
         std::bit_cast<std::uint64_t>(real) == std::bit_cast<std::uint64_t>(other.real) &&
         args == other.args && size == other.size;
}

DType held_type(DType type) { return is_narrow_float(type) ? DType::kFloat32 : type; }

int arity_of(Op op) {
  if (op == Op::kFetch || op == Op::kFetchOrZero) return -1;
  if (op < Op::kCast) return 0;
  if (op < Op::kAdd) return 1;
  return op < Op::kSelect ? 2 : 3;
}

bool reads_operand(Op op) { return op == Op::kLoad || arity_of(op) < 0; }

DType result_type(Op op, const std::vector<DType>& arguments) {
  if (op <= Op::kCast || arity_of(op) != static_cast<int>(arguments.size())) {
    fail(ErrorCode::kInvalidNode, "'{}' cannot be applied to {} operands", name_of(op),
         arguments.size());
  }
  if (op == Op::kSelect && arguments[0] != DType::kBool) {
    fail(ErrorCode::kInvalidNode, "the condition is {}, but must be bool", name_of(arguments[0]));
  }
  const DType type = arguments.back();
  if (const DType first = arguments[op == Op::kSelect ? 1 : 0]; first != type) {
    fail(ErrorCode::kInvalidNode, "the operands of '{}' are {} and {}, but must share one type",
         name_of(op), name_of(first), name_of(type));
  }
  if (!accepts(op, type)) {
    fail(ErrorCode::kUnsupportedNodeDatatype, "'{}' is not defined for {}", name_of(op),
         name_of(type));
  }
  const bool compares = op == Op::kIsNan || (op >= Op::kEqual && op <= Op::kLessEqual);
  return compares ? DType::kBool : type;
}

Instruction real_literal(DType type, double value) {
  const Tensor stored = tensor_of_doubles(type, {}, {&value, 1});
  if (is_float(type)) return {.type = held_type(type), .real = to_doubles(stored)[0]};
  return {.type = type, .integer = to_integers(stored)[0]};
}

Instruction integer_literal(DType type, std::int64_t value) {
  if (type == DType::kInt64) return {.type = type, .integer = value};
  if (is_float(type)) return real_literal(type, static_cast<double>(value));
  return {.type = type, .integer = to_integers(tensor_of_integers(type, {}, {&value, 1}))[0]};
}

std::string name_of(Op op) { return kOpNames.at(static_cast<std::size_t>(op)); }

std::string to_text(const Program& program) {
  std::vector<int> uses(program.size());
  for (const Instruction& instruction : program) {
    for (const int arg : instruction.args) ++uses[arg];
  }
  std::string bindings;
  std::vector<std::string> texts;
  for (std::size_t i = 0; i < program.size(); ++i) {
    std::string text = instruction_text(program, program[i], texts);
    if (uses[i] > 1 && !program[i].args.empty()) {
      bindings += fmt::format("t{} = {}; ", i, text);
      text = fmt::format("t{}", i);
    }
    texts.push_back(std::move(text));
  }
  return program.empty() ? "result" : bindings + texts.back();
}

bool is_fetched(const Program& program, int slot) {
  return std::ranges::any_of(program, [&](const Instruction& instruction) {
    return arity_of(instruction.op) < 0 && instruction.slot == slot;
  });
}

bool uses_position(const Program& program) {
  return std::ranges::find(program, Op::kIndex, &Instruction::op) != program.end();
}

}  // namespace ingot::ir
