#include "passes/match.h"

#include "passes/views.h"

namespace ingot::passes {

const Node* splat_of(Value* value) {
  const Node* map = made_by<ir::Map>(view_chain(value).base);
  return map && map->inputs.empty() && !uses_position(map->program) ? map : nullptr;
}

const ir::Instruction* literal_of(Value* value) {
  const Node* splat = splat_of(value);
  return splat && splat->program.back().op == Op::kLiteral ? &splat->program.back() : nullptr;
}

std::optional<double> real_of(Value* value) {
  const ir::Instruction* literal = is_float(value->dtype) ? literal_of(value) : nullptr;
  return literal ? std::optional(literal->real) : std::nullopt;
}

std::vector<Value*> operands_of(const Value* value, Op op) {
  const Node* map = made_by<ir::Map>(value);
  if (!map || map->program.back().op != op) return {};
  std::vector<Value*> operands;
  for (const int arg : map->program.back().args) {
    if (map->program[arg].op != Op::kLoad) return {};
    operands.push_back(map->inputs[map->program[arg].slot]);
  }
  return operands;
}

std::optional<WithLiteral> match_with_literal(const Value* value, Op op) {
  const std::vector<Value*> operands = operands_of(value, op);
  if (operands.size() != 2) return std::nullopt;
  const bool commutes = op == Op::kAdd || op == Op::kMul || op == Op::kMax;
  for (int side = 0; side < (commutes ? 2 : 1); ++side) {
    const std::optional<double> literal = real_of(operands[1 - side]);
    if (literal && operands[side]->shape == value->shape) return {{operands[side], *literal}};
  }
  return std::nullopt;
}

std::optional<WithLiteral> match_scale(const Value* value) {
  if (const auto product = match_with_literal(value, Op::kMul)) return product;
  const auto quotient = match_with_literal(value, Op::kDiv);
  if (!quotient || quotient->literal == 0) return std::nullopt;
  return {{quotient->operand, 1 / quotient->literal}};
}

bool is_layer_float(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kBfloat16;
}

}  // namespace ingot::passes
