#include "cpu/epilogue.h"

#include <cmath>
#include <utility>

namespace ingot::cpu {
namespace {

using ir::Op;

constexpr int kUnused = -1;
constexpr int kSeveral = -2;

/// For each instruction, the one that uses it.
std::vector<int> sole_users(const ir::Program& program) {
  std::vector<int> users(program.size(), kUnused);
  for (int i = 0; i < std::ssize(program); ++i) {
    for (const int arg : program[i].args) users[arg] = users[arg] == kUnused ? i : kSeveral;
  }
  return users;
}

/// The program with instruction `computed` as its kResult, and without what that leaves unused.
ir::Program rest_of(ir::Program program, int computed) {
  if (program.empty()) return {{.op = Op::kResult}};
  if (computed >= 0) program[computed] = {.op = Op::kResult};
  std::vector<bool> needed(program.size());
  needed.back() = true;
  for (auto i = std::ssize(program) - 1; i >= 0; --i) {
    for (const int arg : program[i].args) needed[arg] = needed[arg] || needed[i];
  }
  ir::Program rest;
  std::vector<int> places(program.size());
  for (std::size_t i = 0; i < program.size(); ++i) {
    if (!needed[i]) continue;
    for (int& arg : program[i].args) arg = places[arg];
    places[i] = static_cast<int>(rest.size());
    rest.push_back(std::move(program[i]));
  }
  return rest;
}

}  // namespace

Epilogue::Epilogue(Binder& binder, const plan::Step& step, Absorbs absorbs)
    : result_(binder.view(step.outputs[0])) {
  const bool in_place = result_.dtype == DType::kFloat32;
  if (!in_place) result_ = binder.shared(result_.shape);
  const ir::Program rest = rest_of(step.program, absorb(binder, step, absorbs));
  if (!in_place || rest.back().op != Op::kResult) {
    rest_.emplace(binder, step, rest, result_, binder.view(step.outputs[0]), Walk::Order::kAsGiven);
  }
}

Epilogue::Epilogue(Binder& binder, const plan::Step& step, std::int64_t row_stride)
    : result_(binder.view(step.outputs[0])) {
  const ir::Program rest = rest_of(step.program, absorb(binder, step, {}));
  if (rest.back().op == Op::kResult) return;
  const View anywhere{.shape = {count_of(result_.shape) + 2, row_stride},
                      .strides = {row_stride, 1}};
  rest_.emplace(binder, step, rest, anywhere, anywhere, Walk::Order::kAsGiven);
}

void Epilogue::complete_at(Frame frame, int thread, float* data, std::int64_t rows,
                           std::int64_t columns) const {
  frame.shared = reinterpret_cast<std::byte*>(data);
  complete(frame, thread, {0, rows, 0, columns});
}

bool is_bias_and_activation(const plan::Step& step) {
  const ir::Program& program = step.program;
  if (step.outputs[0].dtype != DType::kFloat32) return false;
  if (program.empty()) return true;
  if (std::ranges::count(program, Op::kResult, &ir::Instruction::op) != 1 ||
      ir::uses_position(program))
    return false;
  const std::vector<int> users = sole_users(program);
  const int sum =
      users[std::ranges::find(program, Op::kResult, &ir::Instruction::op) - program.begin()];
  for (std::size_t i = 0; i < program.size(); ++i) {
    if (!ir::reads_operand(program[i].op)) continue;
    const plan::Operand& operand = step.inputs[program[i].slot];
    Shape one_row(operand.layout.strides.size());
    if (program[i].op != Op::kLoad || sum < 0 || users[i] != sum || program[sum].op != Op::kAdd)
      return false;
    one_row.back() = 1;
    if (operand.dtype != DType::kFloat32 || operand.layout.strides != one_row) return false;
  }
  return true;
}

std::optional<Epilogue::Matrix> Epilogue::as_matrix(const Binder& binder, const plan::Step& step,
                                                    const ir::Instruction& instruction) const {
  if (instruction.op != Op::kLoad) return std::nullopt;
  View view = binder.view(step.inputs[instruction.slot]);
  const Walk walk(result_.shape, {view.strides}, Walk::Order::kAsGiven);
  if (view.dtype != DType::kFloat32 || !walk.is_matrix() || walk.column_stride(0) != 1) {
    return std::nullopt;
  }
  return Matrix{std::move(view), walk.row_stride(0)};
}

int Epilogue::absorb(const Binder& binder, const plan::Step& step, Absorbs absorbs) {
  const ir::Program& program = step.program;
  if (!absorbs.anything || std::ranges::count(program, Op::kResult, &ir::Instruction::op) != 1)
    return -1;
  auto value = static_cast<int>(std::ranges::find(program, Op::kResult, &ir::Instruction::op) -
                                program.begin());
  const std::vector<int> users = sole_users(program);

  // The other argument of the value's only use, if that is an `op`.
  const auto partner = [&](Op op) -> const ir::Instruction* {
    if (users[value] < 0 || program[users[value]].op != op) return nullptr;
    const std::vector<int>& args = program[users[value]].args;
    return &program[args[0] == value ? args[1] : args[0]];
  };
  const auto take_matrix = [&](Op op, bool one_row, std::optional<Matrix>& taken) {
    const ir::Instruction* operand = partner(op);
    if (operand == nullptr) return;
    std::optional<Matrix> matrix = as_matrix(binder, step, *operand);
    if (!matrix || (one_row && matrix->row_stride != 0)) return;
    taken = std::move(matrix);
    value = users[value];
  };
  const auto take_bound = [&](Op op, float& bound) {
    const ir::Instruction* operand = partner(op);
    if (operand == nullptr || operand->op != Op::kLiteral || std::isnan(operand->real)) return;
    bound = static_cast<float>(operand->real);
    value = users[value];
  };

  if (absorbs.gain) take_matrix(Op::kMul, true, gain_);
  take_matrix(Op::kAdd, true, bias_);
  if (absorbs.residual) take_matrix(Op::kAdd, false, residual_);
  take_bound(Op::kMax, clamp_.least);
  take_bound(Op::kMin, clamp_.most);
  return value;
}

Finish Epilogue::finish(const Frame& frame, std::int64_t row, std::int64_t column) const {
  Finish finish = clamp_;
  if (gain_) finish.gain = frame.data(gain_->view) + column;
  if (bias_) finish.bias = frame.data(bias_->view) + column;
  if (residual_) {
    finish.residual_stride = residual_->row_stride;
    finish.residual = frame.data(residual_->view) + row * finish.residual_stride + column;
  }
  return finish;
}

}  // namespace ingot::cpu
