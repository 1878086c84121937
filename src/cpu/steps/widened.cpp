#include <memory>
#include <utility>

#include "base/narrow_float.h"
#include "cpu/steps/conv.h"
#include "cpu/steps/steps.h"

namespace ingot::cpu {
namespace {

/// A step on float32, and the Maps that convert to and from it.
struct Widening {
  plan::Step step;
  std::vector<plan::Step> before;
  std::vector<plan::Step> after;
  /// The copies lie at the start of the shared scratch.
  Dim floats = 0;

  /// Points `operand` at a new copy, and returns both without the axes that only repeat.
  std::pair<plan::Operand, plan::Operand> redirect(plan::Operand& operand) {
    plan::Operand narrow = operand;
    Shape& shape = narrow.layout.shape;
    for (std::size_t axis = 0; axis + 2 < shape.size() && is_product(); ++axis) {
      if (narrow.layout.strides[axis] == 0) shape[axis] = 1;
    }
    plan::Operand wide{View::kShared, DType::kFloat32, plan::dense_layout(shape)};
    wide.layout.offset = floats;
    floats = floats + element_count(shape);
    const Shape repeated = operand.layout.shape;
    operand = wide;
    operand.layout.shape = repeated;
    return {narrow, wide};
  }

  bool is_product() const {
    return std::holds_alternative<ir::MatMul>(step.primitive) ||
           std::holds_alternative<ir::Attention>(step.primitive);
  }
};

plan::Step conversion(plan::Operand from, plan::Operand to) {
  ir::Program program{{.op = ir::Op::kLoad, .type = ir::held_type(from.dtype)}};
  if (program[0].type != ir::held_type(to.dtype)) program.push_back({ir::Op::kCast, to.dtype, {0}});
  return {ir::Map{}, std::move(program), {std::move(from)}, {std::move(to)}};
}

/// Sums of so few products of bytes are exact in float32, and a vector then holds several channels.
bool is_small_depthwise_of_bytes(const plan::Step& step) {
  constexpr std::int64_t kMostTaps = 256;
  const auto* conv = std::get_if<ir::Conv>(&step.primitive);
  return conv != nullptr && is_integer(step.inputs[0].dtype) && is_depthwise(step) &&
         count_of(conv->window.size) <= kMostTaps;
}

/// The kernel for bytes writes whole words of four channels.
bool pools_part_of_a_word(const plan::Step& step) {
  if (!std::holds_alternative<ir::Pool>(step.primitive) || !is_integer(step.inputs[0].dtype))
    return false;
  const plan::Layout& out = step.outputs[0].layout;
  return !out.shape.back().is_constant() || out.shape.back().value() % 4 != 0 || out.offset != 0;
}

/// The same epilogue, for a kernel that gives its int32 result as a float.
ir::Program from_float_result(const ir::Program& program) {
  ir::Program widened{{.op = ir::Op::kResult}};
  for (ir::Instruction instruction : program) {
    for (int& arg : instruction.args) ++arg;
    if (instruction.op == ir::Op::kResult) instruction = {ir::Op::kCast, DType::kInt32, {0}};
    widened.push_back(std::move(instruction));
  }
  return widened;
}

/// Programs convert what they load and store, and packing converts constant weights.
std::shared_ptr<Widening> plan_widening(const plan::Step& step, const Compiler& compiler) {
  auto widening = std::make_shared<Widening>(Widening{step});
  const bool has_epilogue = ir::has_epilogue(step.primitive);
  const bool packs = has_epilogue || std::holds_alternative<ir::Recurrent>(step.primitive);
  const auto count = has_epilogue ? ir::own_input_count(step.primitive) : std::ssize(step.inputs);
  const bool of_bytes = is_small_depthwise_of_bytes(step);
  const bool pools_bytes = pools_part_of_a_word(step);
  if (of_bytes) widening->step.program = from_float_result(step.program);
  for (int i = 0; i < count; ++i) {
    plan::Operand& input = widening->step.inputs[i];
    if (!of_bytes && !pools_bytes && !is_narrow_float(input.dtype)) continue;
    if (packs && i == 1 && compiler.is_constant(input)) continue;
    const auto [narrow, wide] = widening->redirect(input);
    widening->before.push_back(conversion(narrow, wide));
  }
  for (plan::Operand& output : widening->step.outputs) {
    if (has_epilogue || (!pools_bytes && !is_narrow_float(output.dtype))) continue;
    const auto [narrow, wide] = widening->redirect(output);
    widening->after.push_back(conversion(wide, narrow));
  }
  return widening;
}

}  // namespace

Kernel compile_widened(const plan::Step& step, Compiler& compiler,
                       Kernel (*compile)(const plan::Step&, Compiler&)) {
  const std::shared_ptr<const Widening> widening = plan_widening(step, compiler);
  if (widening->before.empty() && widening->after.empty()) return compile(step, compiler);
  const Kernel wide = compile(widening->step, compiler);
  return {wide.tactic + ", in float32", [widening, wide](Binder& binder) -> Task {
            binder.shared({widening->floats.evaluate(binder.symbols())});
            std::vector<Task> tasks;
            for (const plan::Step& map : widening->before) {
              tasks.push_back(compile_map(map).bind(binder));
            }
            tasks.push_back(wide.bind(binder));
            for (const plan::Step& map : widening->after) {
              tasks.push_back(compile_map(map).bind(binder));
            }
            return in_sequence(std::move(tasks));
          }};
}

}  // namespace ingot::cpu
