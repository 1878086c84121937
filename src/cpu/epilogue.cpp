#include "cpu/epilogue.h"

#include <cmath>
#include <utility>

#include "cpu/patterns.h"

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
ir::Program rest_of(ir::Program program, int computed, DType type) {
  if (program.empty()) return {{.op = Op::kResult, .type = type}};
  if (computed >= 0) program[computed] = {.op = Op::kResult, .type = type};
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

bool is_one_row(const plan::Operand& operand) {
  Shape one_row(operand.layout.strides.size());
  one_row.back() = 1;
  return operand.layout.strides == one_row;
}

}  // namespace

Epilogue::Epilogue(Binder& binder, const plan::Step& step, Absorbs absorbs)
    : result_(binder.view(step.outputs[0])) {
  const int computed = absorb(binder, step, absorbs);
  const DType type = absorbs.integers && !numbers_.to_float ? DType::kInt32 : DType::kFloat32;
  const bool in_place = result_.dtype == type;
  has_result_ = in_place || !absorbs.own_tiles;
  if (!in_place)
    result_ = has_result_ ? binder.shared(result_.shape)
                          : View{.shape = result_.shape, .strides = result_.strides};
  result_.dtype = type;
  const ir::Program rest = rest_of(step.program, computed, type);
  if (type == DType::kFloat32) requantizer_ = as_requantizer(binder, step, rest);
  if (!requantizer_ && (!in_place || rest.back().op != Op::kResult)) {
    rest_.emplace(binder, step, rest, result_, binder.view(step.outputs[0]), Walk::Order::kAsGiven);
  }
}

Epilogue::Epilogue(Binder& binder, const plan::Step& step, std::int64_t row_stride)
    : result_(binder.view(step.outputs[0])) {
  const ir::Program rest = rest_of(step.program, absorb(binder, step, {}), DType::kFloat32);
  if (rest.back().op == Op::kResult) return;
  const View anywhere{.shape = {count_of(result_.shape) + 2, row_stride},
                      .strides = {row_stride, 1}};
  rest_.emplace(binder, step, rest, anywhere, anywhere, Walk::Order::kAsGiven);
}

std::optional<Epilogue::Requantizer> Epilogue::as_requantizer(const Binder& binder,
                                                              const plan::Step& step,
                                                              const ir::Program& rest) const {
  const std::optional<RequantizeMatch> match = match_requantize(rest);
  if (!match || rest.back().type != step.outputs[0].dtype) return std::nullopt;
  Requantizer found{integer_kernels(binder.target()).requantize, match->numbers, std::nullopt,
                    binder.view(step.outputs[0])};
  if (match->residual) found.residual = as_matrix(binder, step, *match->residual);
  if (match->residual && !found.residual) return std::nullopt;
  return found;
}

void Epilogue::complete(const Frame& frame, int thread, const Region& region,
                        const float* values) const {
  if (rest_) rest_->run(frame, thread, region, values);
  if (!requantizer_) return;
  const std::int64_t corner = region.row * columns() + region.column;
  TileOperands tile{.rows = region.rows,
                    .columns = region.columns,
                    .out = frame.data<std::byte>(requantizer_->output) + corner,
                    .out_stride = columns()};
  tile.in[0] = values != nullptr ? TileSource{values, region.columns}
                                 : TileSource{result(frame) + corner, columns()};
  if (const std::optional<Matrix>& residual = requantizer_->residual) {
    tile.in[1] = {
        frame.data<std::byte>(residual->view) + region.row * residual->row_stride + region.column,
        residual->row_stride};
  }
  requantizer_->kernel(requantizer_->numbers, tile);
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
    if (program[i].op != Op::kLoad || sum < 0 || users[i] != sum || program[sum].op != Op::kAdd)
      return false;
    if (operand.dtype != DType::kFloat32 || !is_one_row(operand)) return false;
  }
  return true;
}

bool ends_in_registers(const plan::Step& step, const Compiler& compiler) {
  Binder binder = compiler.usual_binder();
  return step.outputs[0].dtype == DType::kFloat32 &&
         std::all_of(step.inputs.begin() + 2, step.inputs.end(), is_one_row) &&
         Epilogue(binder, step, kIntegerProduct).is_complete();
}

std::optional<Epilogue::Matrix> Epilogue::as_matrix(const Binder& binder, const plan::Step& step,
                                                    const ir::Instruction& instruction) const {
  if (instruction.op != Op::kLoad) return std::nullopt;
  View view = binder.view(step.inputs[instruction.slot]);
  const Walk walk(result_.shape, {view.strides}, Walk::Order::kAsGiven);
  if (view.dtype != instruction.type || !walk.is_matrix() || walk.column_stride(0) != 1) {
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
  const auto take_literal = [&](Op op, float& number) {
    const ir::Instruction* operand = partner(op);
    if (operand == nullptr || operand->op != Op::kLiteral || std::isnan(operand->real)) return;
    number = static_cast<float>(operand->real);
    value = users[value];
  };

  if (absorbs.integers) {
    numbers_.subtracts_offsets =
        partner(Op::kSub) != nullptr && program[users[value]].args[0] == value;
    take_matrix(numbers_.subtracts_offsets ? Op::kSub : Op::kAdd, true, offsets_);
    const int user = users[value];
    numbers_.to_float =
        user >= 0 && program[user].op == Op::kCast && program[user].type == DType::kFloat32;
    if (!numbers_.to_float) return value;
    value = user;
  }
  if (absorbs.gain) take_matrix(Op::kMul, true, gain_);
  if (absorbs.integers && !gain_) take_literal(Op::kMul, numbers_.scale);
  take_matrix(Op::kAdd, true, bias_);
  if (absorbs.residual) take_matrix(Op::kAdd, false, residual_);
  take_literal(Op::kMax, numbers_.least);
  take_literal(Op::kMin, numbers_.most);
  const std::optional<Requantize> rounding =
      absorbs.integers ? match_rounding(rest_of(program, value, DType::kFloat32)) : std::nullopt;
  if (!rounding || !rounding->inner || numbers_.least > numbers_.most) return value;
  const ByteRange range = *rounding->inner;
  numbers_.least = std::clamp(numbers_.least, range.least, range.most);
  numbers_.most = std::clamp(numbers_.most, range.least, range.most);
  numbers_.step = rounding->scale;
  return static_cast<int>(program.size()) - 1;
}

Finish Epilogue::finish(const Frame& frame, std::int64_t row, std::int64_t column) const {
  Finish finish = numbers_;
  if (offsets_) finish.offsets = frame.data(offsets_->view) + column;
  if (gain_) finish.gain = frame.data(gain_->view) + column;
  if (bias_) finish.bias = frame.data(bias_->view) + column;
  if (residual_) {
    finish.residual_stride = residual_->row_stride;
    finish.residual = frame.data(residual_->view) + row * finish.residual_stride + column;
  }
  return finish;
}

}  // namespace ingot::cpu
