#include "cuda/fold_norms.h"

#include <algorithm>

#include "cuda/codegen/kernel_writer.h"
#include "cuda/tactics/families.h"
#include "plan/memory.h"

namespace ingot::cuda {
namespace {

using ir::Op;
using plan::Operand;
using plan::Step;

constexpr int kBand = 32;
constexpr std::int64_t kMostColumns = 2048;
constexpr DType kFloat = DType::kFloat32;

/// The slots of a normalisation's gain and bias; negative where it has none.
struct Affine {
  int gain = -1;
  int bias = -1;
};

/// Matches `result * gain + bias`, or a part of it.
std::optional<Affine> affine_of(const ir::Program& program) {
  if (program.empty()) return Affine{};
  Affine affine;
  const ir::Instruction* at = &program.back();
  for (const auto& [op, slot] : {std::pair(Op::kAdd, &affine.bias), {Op::kMul, &affine.gain}}) {
    if (at->op != op) continue;
    const int side = program[at->args[0]].op == Op::kLoad ? 0 : 1;
    if (program[at->args[side]].op != Op::kLoad) return std::nullopt;
    *slot = program[at->args[side]].slot;
    at = &program[at->args[1 - side]];
  }
  return at->op == Op::kResult ? std::optional(affine) : std::nullopt;
}

/// Appends instructions to a program.
struct Writer {
  Step& step;
  ir::Program program = {};

  int add(ir::Instruction instruction) {
    program.push_back(std::move(instruction));
    return static_cast<int>(program.size()) - 1;
  }
  int apply(Op op, std::vector<int> args) { return add({op, kFloat, std::move(args)}); }
  int literal(double value) { return add(ir::real_literal(kFloat, value)); }
  int load(Operand operand) {
    step.inputs.push_back(std::move(operand));
    return add({.op = Op::kLoad, .slot = static_cast<int>(step.inputs.size()) - 1});
  }
  int load_vector(int buffer, DType dtype) {
    plan::Layout layout{step.outputs[0].layout.shape,
                        Shape(step.outputs[0].layout.shape.size(), 0)};
    layout.strides.back() = 1;
    return load({buffer, dtype, layout});
  }
};

class Folder {
 public:
  Folder(plan::Plan& plan, Step norm, Affine affine)
      : plan_(plan),
        norm_(std::move(norm)),
        affine_(affine),
        x_(norm_.inputs[0]),
        y_(norm_.outputs[0]),
        columns_(x_.layout.shape.back().value()) {}

  /// The normalisation's output buffer holds the sums from now on: [row][x, x * x][band].
  void fold(Step& producer, const std::vector<Step*>& readers) {
    const Dim rows = floor_div(element_count(x_.layout.shape), columns_);
    plan_.buffers[y_.buffer].bytes = rows * 2 * bands() * sizeof(float);
    for (Step* reader : readers) rewrite(*reader);
    producer.outputs.push_back({y_.buffer, kFloat, plan::dense_layout({rows, 2, bands()})});
    producer.origins.insert(producer.origins.end(), norm_.origins.begin(), norm_.origins.end());
  }

 private:
  std::int64_t bands() const { return columns_ / kBand; }

  int load_average(Writer& writer, int which) const {
    Shape shape = writer.step.outputs[0].layout.shape;
    shape.back() = 2 * bands();
    Shape strides = dense_strides(shape);
    shape.back() = writer.step.outputs[0].layout.shape.back();
    strides.back() = 0;
    shape.emplace_back(bands());
    strides.emplace_back(1);
    const int sum = writer.load({y_.buffer, kFloat, {shape, strides, which * bands()}});
    return writer.apply(Op::kMul, {sum, writer.literal(1.0 / static_cast<double>(columns_))});
  }

  /// The mean, and the reciprocal of the deviation.
  std::pair<int, int> moments(Writer& writer) const {
    const auto& normalize = std::get<ir::Normalize>(norm_.primitive);
    const int mean = normalize.center ? load_average(writer, 0) : writer.literal(0);
    int variance =
        writer.apply(Op::kSub, {load_average(writer, 1), writer.apply(Op::kMul, {mean, mean})});
    variance = writer.apply(Op::kMax, {variance, writer.literal(0)});
    const int deviation = writer.apply(
        Op::kSqrt, {writer.apply(Op::kAdd, {variance, writer.literal(normalize.epsilon)})});
    return {mean, writer.apply(Op::kDiv, {writer.literal(1), deviation})};
  }

  int apply_affine(Writer& writer, int value) const {
    for (const auto& [op, slot] : {std::pair(Op::kMul, affine_.gain), {Op::kAdd, affine_.bias}}) {
      if (slot < 0) continue;
      value = writer.apply(
          op, {value, writer.load_vector(norm_.inputs[slot].buffer, norm_.inputs[slot].dtype)});
    }
    return value;
  }

  void rewrite(Step& step) {
    const ir::Program old = step.program.empty() ? ir::Program{{Op::kResult}} : step.program;
    const bool on_the_left = step.inputs[0].buffer == y_.buffer;
    std::vector<bool> normalized;
    for (Operand& input : step.inputs) {
      normalized.push_back(input.buffer == y_.buffer);
      if (normalized.back()) input.buffer = x_.buffer;
    }
    Writer writer{step};
    const auto [mean, scale] = moments(writer);
    std::vector<int> renamed;
    for (ir::Instruction instruction : old) {
      for (int& argument : instruction.args) argument = renamed[argument];
      int value = writer.add(instruction);
      if (instruction.op == Op::kLoad && normalized[instruction.slot]) {
        value = apply_affine(
            writer, writer.apply(Op::kMul, {writer.apply(Op::kSub, {value, mean}), scale}));
      } else if (instruction.op == Op::kResult && on_the_left) {
        // (x - mean) W' = x W' - mean * (the sums of the columns of W')
        const int shift = writer.apply(
            Op::kMul,
            {mean, writer.load_vector(add_weight(column_sums(scaled(step), -1)), kFloat)});
        value = writer.apply(Op::kMul, {writer.apply(Op::kSub, {value, shift}), scale});
        if (affine_.bias >= 0) {
          const int buffer = add_weight(column_sums(weight_of(step.inputs[1]), affine_.bias));
          value = writer.apply(Op::kAdd, {value, writer.load_vector(buffer, kFloat)});
        }
      }
      renamed.push_back(value);
    }
    step.program = std::move(writer.program);
    if (on_the_left) step.inputs[1].buffer = add_weight(scaled(step));
  }

  plan::Weight weight_of(const Operand& operand) const {
    return plan_.weights[plan_.buffers[operand.buffer].index];
  }

  /// The vector in the slot, or ones.
  std::function<Tensor()> factors(int slot) const {
    if (slot >= 0)
      return [weight = weight_of(norm_.inputs[slot])] { return convert(weight.compute(), kFloat); };
    return [count = columns_] {
      return tensor_of_doubles(kFloat, {count}, std::vector<double>(count, 1));
    };
  }

  std::function<bool(const plan::Sources&)> reads(const plan::Weight& matrix, int slot) const {
    return [first = matrix.reads, second = slot >= 0 ? weight_of(norm_.inputs[slot]).reads
                                                     : nullptr](const plan::Sources& sources) {
      return (first && first(sources)) || (second && second(sources));
    };
  }

  /// The step's weights, each row times its gain.
  plan::Weight scaled(const Step& step) const {
    const plan::Weight matrix = weight_of(step.inputs[1]);
    return {matrix.dtype, matrix.shape,
            [matrix, gains = factors(affine_.gain)] {
              const Tensor wide = convert(matrix.compute(), kFloat);
              const Tensor gain = gains();
              const std::int64_t width = wide.element_count() / gain.element_count();
              float* value = elements<float>(wide).data();
              for (const float factor : elements<float>(gain)) {
                value = std::transform(value, value + width, value,
                                       [=](float x) { return x * factor; });
              }
              return convert(wide, matrix.dtype);
            },
            reads(matrix, affine_.gain)};
  }

  /// Of the matrix's rows, each times its element of the vector in `slot`.
  plan::Weight column_sums(const plan::Weight& matrix, int slot) const {
    const std::int64_t width = checked_count(matrix.shape) / columns_;
    return {kFloat,
            {width},
            [=, vector = factors(slot)] {
              const Tensor wide = convert(matrix.compute(), kFloat);
              const Tensor row_factors = vector();
              std::vector<double> sums(width);
              const float* value = elements<float>(wide).data();
              for (const double factor : elements<float>(row_factors)) {
                for (double& sum : sums) sum += factor * *value++;
              }
              return tensor_of_doubles(kFloat, {width}, sums);
            },
            reads(matrix, slot)};
  }

  int add_weight(plan::Weight weight) {
    const std::int64_t bytes =
        checked_count(weight.shape) * static_cast<std::int64_t>(size_of(weight.dtype));
    plan_.buffers.push_back(
        {plan::Buffer::Kind::kWeight, static_cast<int>(plan_.weights.size()), bytes});
    plan_.weights.push_back(std::move(weight));
    return static_cast<int>(plan_.buffers.size()) - 1;
  }

  plan::Plan& plan_;
  const Step norm_;
  const Affine affine_;
  const Operand x_;
  const Operand y_;
  const std::int64_t columns_;
};

/// Whether the operand is all of a buffer, in rows like the normalisation's.
bool has_same_rows(const Operand& operand, const Operand& x) {
  return operand.dtype == x.dtype && plan::is_dense(operand.layout) && operand.layout.offset == 0 &&
         !operand.layout.shape.empty() && operand.layout.shape.back() == x.layout.shape.back() &&
         element_count(operand.layout.shape) == element_count(x.layout.shape);
}

bool is_column_vector(const Problem& problem, int slot) {
  if (slot < 0) return true;
  Operand operand = problem.input(slot);
  const auto repeats = [](const Dim& stride) { return stride == 0; };
  if (!std::all_of(operand.layout.strides.begin(), operand.layout.strides.end() - 1, repeats))
    return false;
  operand.layout = {
      {operand.layout.shape.back()}, {operand.layout.strides.back()}, operand.layout.offset};
  return problem.whole_weight(operand).has_value();
}

bool is_foldable(const Problem& problem, const Affine& affine) {
  const Operand& x = problem.input(0);
  const Dim& columns = x.layout.shape.back();
  return is_16_bit_float(x.dtype) && columns.is_constant() && columns.value() % kBand == 0 &&
         columns.value() <= kMostColumns && has_same_rows(x, x) &&
         has_same_rows(problem.output(), x) &&
         problem.plan.buffers[problem.output().buffer].kind == plan::Buffer::Kind::kScratch &&
         is_column_vector(problem, affine.gain) && is_column_vector(problem, affine.bias);
}

/// Whether a product can write or read the rows of `buffer` in place of the normalisation.
bool can_take_over(const Problem& problem, int buffer, const Operand& x) {
  const auto fits = [&](const Operand& operand) {
    return operand.buffer != buffer || has_same_rows(operand, x);
  };
  const auto is_plain = [](const ir::Instruction& instruction) {
    return ir::arity_of(instruction.op) >= 0;
  };
  return std::holds_alternative<ir::MatMul>(problem.step.primitive) &&
         suits_hopper_product(problem) &&
         problem.step.outputs.size() + (problem.output().buffer == buffer ? 1 : 0) <= 2 &&
         std::ranges::all_of(problem.step.inputs, fits) &&
         std::ranges::all_of(problem.step.outputs, fits) &&
         std::ranges::all_of(problem.step.program, is_plain);
}

}  // namespace

void fold_norms(plan::Plan& plan, const SymbolValues& usual, const Target& target,
                Precision precision) {
  std::vector<Step*> producers(plan.buffers.size());
  std::vector<std::vector<Step*>> readers(plan.buffers.size());
  for (Step& step : plan.steps) {
    for (const Operand& output : step.outputs) producers[output.buffer] = &step;
    for (const Operand& input : step.inputs) {
      std::vector<Step*>& list = readers[input.buffer];
      if (list.empty() || list.back() != &step) list.push_back(&step);
    }
  }
  const auto problem_of = [&](const Step& step) {
    return Problem{plan, step, usual, target, precision};
  };
  for (Step& step : plan.steps) {
    if (!std::holds_alternative<ir::Normalize>(step.primitive)) continue;
    const std::optional<Affine> affine = affine_of(step.program);
    if (!affine || !is_foldable(problem_of(step), *affine)) continue;
    const Operand& x = step.inputs[0];
    const int y = step.outputs[0].buffer;
    Step* producer = producers[x.buffer];
    const auto can_read = [&](const Step* reader) {
      return can_take_over(problem_of(*reader), y, x);
    };
    if (producer == nullptr || !can_take_over(problem_of(*producer), x.buffer, x) ||
        !std::ranges::all_of(readers[y], can_read)) {
      continue;
    }
    Folder(plan, step, *affine).fold(*producer, readers[y]);
    step.outputs.clear();
  }
  if (std::erase_if(plan.steps, [](const Step& step) { return step.outputs.empty(); }) > 0)
    plan::find_lifetimes(plan);
}

bool is_summed(const plan::Step& step, int slot) {
  return std::holds_alternative<ir::MatMul>(step.primitive) && slot >= 2 &&
         !ir::is_fetched(step.program, slot) &&
         step.inputs[slot].layout.shape.size() > step.outputs[0].layout.shape.size();
}

bool has_folded_norm(const plan::Step& step) {
  for (int slot = 0; slot < std::ssize(step.inputs); ++slot) {
    if (is_summed(step, slot)) return true;
  }
  return std::holds_alternative<ir::MatMul>(step.primitive) && step.outputs.size() > 1;
}

}  // namespace ingot::cuda
