#include "passes/formula.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "eval/eval.h"

namespace ingot::passes {
namespace {

using ir::Instruction;

void shift_slots(ir::Program& program, int by) {
  for (Instruction& instruction : program) {
    if (reads_operand(instruction.op)) instruction.slot += by;
  }
}

/// Writes "result + bias" however the model ordered it, so that like layers share a kernel.
void put_result_first(ir::Program& program) {
  std::vector<bool> from_result;
  for (Instruction& step : program) {
    const bool commutes = step.op == Op::kAdd || step.op == Op::kMul;
    if (commutes && !from_result[step.args[0]] && from_result[step.args[1]]) {
      std::swap(step.args[0], step.args[1]);
    }
    from_result.push_back(
        step.op == Op::kResult ||
        std::ranges::any_of(step.args, [&](int arg) -> bool { return from_result[arg]; }));
  }
}

/// The reference evaluator does the arithmetic, so that folding cannot disagree with it.
Instruction fold(Instruction instruction, const ir::Program& program) {
  ir::Program scalar;
  for (int& arg : instruction.args) {
    scalar.push_back(program[arg]);
    arg = static_cast<int>(scalar.size()) - 1;
  }
  const DType type = ir::held_type(instruction.type);
  scalar.push_back(std::move(instruction));
  ir::Graph graph;
  const Node& map = graph.insert(graph.nodes.end(), ir::Map{}, {}, {{type, {}}}, std::move(scalar));
  SymbolValues no_symbols;
  const Tensor result = eval::run_node(map, {}, no_symbols)[0];
  if (is_float(type)) return {.type = type, .real = to_doubles(result)[0]};
  return {.type = type, .integer = to_integers(result)[0]};
}

/// Ranges are kept only while they are far from where int64 wraps.
bool is_small(const Dim& dim) {
  constexpr std::int64_t kLimit = std::int64_t{1} << 30;
  return dim.known_factor() < kLimit && dim.bounds().least < kLimit && dim.bounds().most > -kLimit;
}

}  // namespace

bool has_op(const ir::Program& program, Op op) {
  return std::ranges::find(program, op, &Instruction::op) != program.end();
}

Expression expression_of(const Node& node) {
  const int own = own_input_count(node.primitive);
  Expression expression{
      node.program, {node.inputs.begin() + own, node.inputs.end()}, node.output()->shape};
  shift_slots(expression.program, -own);
  if (expression.program.empty()) {
    expression.program.push_back({.op = Op::kResult, .type = ir::held_type(node.output()->dtype)});
  }
  return expression;
}

Value* add_map(Rewriter& rewriter, Expression expression, DType dtype) {
  if (expression.program.back().op == Op::kLoad) {
    Value* copied = expression.operands[expression.program.back().slot];
    if (copied->dtype == dtype && copied->shape == expression.shape) return copied;
  }
  return rewriter.add(ir::Map{}, std::move(expression.operands),
                      {dtype, std::move(expression.shape)}, std::move(expression.program));
}

Value* add_with_epilogue(Rewriter& rewriter, const Node& host, Expression epilogue, DType dtype) {
  const int own = own_input_count(host.primitive);
  if (epilogue.program.back().op == Op::kResult) epilogue.program.clear();
  put_result_first(epilogue.program);
  shift_slots(epilogue.program, own);
  epilogue.operands.insert(epilogue.operands.begin(), host.inputs.begin(),
                           host.inputs.begin() + own);
  return rewriter.add(host.primitive, std::move(epilogue.operands),
                      {dtype, std::move(epilogue.shape)}, std::move(epilogue.program));
}

int Formula::slot_of(Value* operand, bool fetched) {
  const std::pair entry{operand, fetched};
  const auto slot = std::ranges::find(operands_, entry) - operands_.begin();
  if (slot == std::ssize(operands_)) operands_.push_back(entry);
  return static_cast<int>(slot);
}

int Formula::intern(Instruction instruction) {
  const auto is_same = [&](const Instruction& known) {
    return known.op == instruction.op && known == instruction;
  };
  const auto index = std::ranges::find_if(program_, is_same) - program_.begin();
  if (index == std::ssize(program_)) {
    std::optional<Range> range = range_of(instruction);
    if (range && !(is_small(range->least) && is_small(range->most))) range.reset();
    ranges_.push_back(std::move(range));
    program_.push_back(std::move(instruction));
  }
  return static_cast<int>(index);
}

int Formula::add(Instruction instruction) {
  const std::optional<int> simpler = simplify(instruction);
  return simpler ? *simpler : intern(std::move(instruction));
}

int Formula::load(Value* operand) {
  return intern(
      {.op = Op::kLoad, .type = ir::held_type(operand->dtype), .slot = slot_of(operand, false)});
}

int Formula::fetch(Op op, Value* operand, std::vector<int> position) {
  bool in_place = operand->shape.size() == shape_.size();
  for (int axis = 0; in_place && axis < operand->rank(); ++axis) {
    const Instruction& at = program_[position[axis]];
    const Dim& length = operand->shape[axis];
    in_place = length == 1 ? is_literal(position[axis], 0)
                           : at.op == Op::kIndex && at.slot == axis && length == shape_[axis];
  }
  if (in_place) return load(operand);
  return intern({.op = op,
                 .type = ir::held_type(operand->dtype),
                 .args = std::move(position),
                 .slot = slot_of(operand, true)});
}

int Formula::index(int axis) {
  return add({.op = Op::kIndex, .type = DType::kInt64, .slot = axis});
}

std::vector<int> Formula::position() {
  std::vector<int> indices;
  for (int axis = 0; axis < shape_.size(); ++axis) indices.push_back(index(axis));
  return indices;
}

int Formula::size(const Dim& size) {
  if (size.is_constant()) return intern({.type = DType::kInt64, .integer = size.value()});
  return intern({.op = Op::kSize, .type = DType::kInt64, .size = size});
}

int Formula::truth(bool value) { return intern({.type = DType::kBool, .integer = value ? 1 : 0}); }

int Formula::apply(Op op, std::vector<int> args) {
  std::vector<DType> types;
  for (const int arg : args) types.push_back(ir::held_type(program_[arg].type));
  return add({.op = op, .type = result_type(op, types), .args = std::move(args)});
}

int Formula::cast(int arg, DType dtype) {
  return add({.op = Op::kCast, .type = dtype, .args = {arg}});
}

int Formula::is_inside(const std::vector<int>& position, const Shape& shape) {
  int inside = truth(true);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    inside = apply(Op::kAnd, {inside, apply(Op::kLessEqual, {size(0), position[axis]})});
    inside = apply(Op::kAnd, {inside, apply(Op::kLess, {position[axis], size(shape[axis])})});
  }
  return inside;
}

int Formula::copy(const Expression& expression, const Substitution& substitute) {
  std::vector<int> copies;
  copies.reserve(expression.program.size());
  for (Instruction instruction : expression.program) {
    for (int& arg : instruction.args) arg = copies[arg];
    if (const std::optional<int> other = substitute ? substitute(instruction) : std::nullopt) {
      copies.push_back(*other);
    } else if (!reads_operand(instruction.op)) {
      copies.push_back(add(std::move(instruction)));
    } else {
      Value* operand = expression.operands[instruction.slot];
      copies.push_back(instruction.op == Op::kLoad
                           ? load(operand)
                           : fetch(instruction.op, operand, std::move(instruction.args)));
    }
  }
  return copies.back();
}

bool Formula::is_literal(int index, std::int64_t value) const {
  const Instruction& instruction = program_[index];
  return instruction.op == Op::kLiteral &&
         (is_float(instruction.type) ? instruction.real == static_cast<double>(value)
                                     : instruction.integer == value);
}

std::optional<Formula::Range> Formula::range_of(const Instruction& instruction) const {
  if (instruction.type != DType::kInt64) return std::nullopt;
  if (instruction.op == Op::kLiteral) return Range{instruction.integer, instruction.integer};
  if (instruction.op == Op::kSize) return Range{instruction.size, instruction.size};
  if (instruction.op == Op::kIndex) return Range{0, shape_[instruction.slot] - 1};
  if (arity_of(instruction.op) != 2) return std::nullopt;
  const std::optional<Range>& a = ranges_[instruction.args[0]];
  const std::optional<Range>& b = ranges_[instruction.args[1]];
  if (!a || !b) return std::nullopt;
  if (instruction.op == Op::kAdd) return Range{a->least + b->least, a->most + b->most};
  if (instruction.op == Op::kSub) return Range{a->least - b->most, a->most - b->least};
  // Scaling only a position by a size keeps repeated products from growing without end.
  const auto is_source = [&](int arg) { return program_[arg].args.empty(); };
  if (instruction.op == Op::kMul && std::ranges::all_of(instruction.args, is_source) &&
      is_at_most(0, a->least) && is_at_most(0, b->least)) {
    return Range{a->least * b->least, a->most * b->most};
  }
  return std::nullopt;
}

std::optional<int> Formula::compare_ranges(const Instruction& instruction) {
  const std::optional<Range> a = ranges_[instruction.args[0]];
  const std::optional<Range> b = ranges_[instruction.args[1]];
  if (!a || !b) return std::nullopt;
  const int gap = instruction.op == Op::kLess ? 1 : 0;
  if (is_at_most(a->most + gap, b->least)) return truth(true);
  if (is_at_most(b->most + 1 - gap, a->least)) return truth(false);
  return std::nullopt;
}

/// Only identities that hold for every value, signed zeros and NaN included.
std::optional<int> Formula::simplify_binary(const Instruction& instruction) {
  const Op op = instruction.op;
  const int a = instruction.args[0];
  const int b = instruction.args[1];
  if (op == Op::kLess || op == Op::kLessEqual) return compare_ranges(instruction);
  if (instruction.type == DType::kBool) {
    if (op != Op::kAnd && op != Op::kOr) return std::nullopt;
    const int neutral = op == Op::kAnd ? 1 : 0;
    if (is_literal(a, neutral) || is_literal(b, 1 - neutral)) return b;
    if (is_literal(b, neutral) || is_literal(a, 1 - neutral)) return a;
    return std::nullopt;
  }
  if ((op == Op::kMul || op == Op::kDiv || op == Op::kPow) && is_literal(b, 1)) return a;
  if (op == Op::kMul && is_literal(a, 1)) return b;
  if (op == Op::kPow && is_literal(b, 2)) return apply(Op::kMul, {a, a});
  if (op == Op::kPow && is_literal(b, 3)) return apply(Op::kMul, {apply(Op::kMul, {a, a}), a});
  if (op == Op::kSub && is_literal(b, 0) && !std::signbit(program_[b].real)) return a;
  if (is_float(instruction.type)) return std::nullopt;
  if (op == Op::kAdd && is_literal(b, 0)) return a;
  if (op == Op::kAdd && is_literal(a, 0)) return b;
  if (op == Op::kMul && (is_literal(a, 0) || is_literal(b, 0))) return is_literal(a, 0) ? a : b;
  return std::nullopt;
}

std::optional<int> Formula::simplify(const Instruction& instruction) {
  const std::vector<int>& args = instruction.args;
  if (instruction.op == Op::kSize) return size(instruction.size);
  if (instruction.op == Op::kIndex && shape_[instruction.slot] == 1) return size(0);
  if (args.empty() || instruction.type == DType::kString) return std::nullopt;
  if (std::ranges::all_of(args, [&](int arg) { return program_[arg].op == Op::kLiteral; })) {
    return intern(fold(instruction, program_));
  }
  const Instruction& first = program_[args[0]];
  if (instruction.op == Op::kCast &&
      (first.type == instruction.type || ir::held_type(first.type) == instruction.type)) {
    return args[0];
  }
  // Adding zero changes only a float zero's sign, which no integer has.
  if (instruction.op == Op::kCast && is_integer(instruction.type) && first.op == Op::kAdd &&
      is_literal(first.args[1], 0)) {
    return cast(first.args[0], instruction.type);
  }
  if (instruction.op == Op::kNot && first.op == Op::kNot) return first.args[0];
  if (instruction.op == Op::kSelect && (first.op == Op::kLiteral || args[1] == args[2])) {
    return args[is_literal(args[0], 0) ? 2 : 1];
  }
  return args.size() == 2 ? simplify_binary(instruction) : std::nullopt;
}

Expression Formula::finish(int result) const {
  std::vector<bool> needed(result + 1);
  needed[result] = true;
  for (int index = result; index >= 0; --index) {
    if (!needed[index]) continue;
    for (const int arg : program_[index].args) needed[arg] = true;
  }
  Expression expression{.shape = shape_};
  std::vector<int> places(result + 1);
  std::vector<int> slots(operands_.size(), -1);
  for (int index = 0; index <= result; ++index) {
    if (!needed[index]) continue;
    places[index] = static_cast<int>(expression.program.size());
    Instruction& instruction = expression.program.emplace_back(program_[index]);
    for (int& arg : instruction.args) arg = places[arg];
    if (!reads_operand(instruction.op)) continue;
    int& slot = slots[instruction.slot];
    if (slot < 0) {
      slot = static_cast<int>(expression.operands.size());
      expression.operands.push_back(operands_[instruction.slot].first);
    }
    instruction.slot = slot;
  }
  return expression;
}

}  // namespace ingot::passes
