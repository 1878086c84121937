#include "cuda/codegen/epilogue.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/fail.h"
#include "cuda/codegen/scalar_code.h"

namespace ingot::cuda {
namespace {

using ir::Op;

class EpilogueWriter {
 public:
  EpilogueWriter(KernelWriter& writer, const plan::Step& step, int width)
      : writer_(writer),
        step_(step),
        output_(step.outputs[0]),
        width_(width),
        last_(static_cast<int>(output_.layout.shape.size()) - 1),
        ragged_(output_.layout.shape.back().known_factor() % width != 0) {}

  void write() {
    writer_.constant("kWidth", width_);
    writer_.size("rows", extent(output_.layout.shape, 0, last_));
    writer_.size("columns", output_.layout.shape.back());
    writer_.pointer("out", output_);

    ir::Program program = step_.program;
    if (program.empty()) program.push_back({Op::kResult, ir::held_type(output_.dtype)});
    std::string body;
    for (int i = 0; i < std::ssize(program); ++i) {
      body += fmt::format("      const auto v{} = {};\n", i, code_of(program[i]));
    }
    const std::string type = type_code(ir::held_type(output_.dtype));
    body += fmt::format("      values[i] = to<{}>({});\n", type, result_of(program));
    const char* store = "    store(out + row * columns + column, values);";
    if (ragged_ || vector_width(output_.layout, width_) < width_) {
      body = "      if (column + i >= columns) break;\n" + body +
             fmt::format("      out[row * columns + column + i] = to<{}>(values[i]);\n",
                         type_code(output_.dtype));
      store = "";
    }

    writer_.declare("struct Operands {\n" + fields_ + "};");
    for (const auto& [name, loads] :
         {std::pair("weights", weight_loads_), {"values", value_loads_}}) {
      writer_.member(fmt::format(
          "INLINE void fetch_{}(Operands& o, int row, int column) const {{\n{}  }}", name, loads));
    }
    writer_.member(fmt::format(R"(template <class R>
  INLINE void finish(const Operands& o, int row, int column, const R (&result)[kWidth]) const {{
    {} values[kWidth];
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {{
{}    }}
{}
  }})",
                               type, body, store));
    writer_.member(R"(template <class R>
  INLINE void finish_alone(int row, int column, const R (&result)[kWidth]) const {
    Operands o;
    fetch_weights(o, row, column);
    fetch_values(o, row, column);
    finish(o, row, column, result);
  })");
  }

 private:
  std::string code_of(const ir::Instruction& instruction) {
    const std::string type = type_code(ir::held_type(instruction.type));
    switch (instruction.op) {
      case Op::kLoad:
        return fmt::format("to<{}>({})", type, load(instruction.slot));
      case Op::kResult:
        return fmt::format("to<{}>(result[i])", type);
      case Op::kIndex:
        return position(instruction.slot);
      case Op::kSize:
        return writer_.size_code(instruction.size, "i64");
      case Op::kFetch:
      case Op::kFetchOrZero:
        return fetch(instruction, type);
      case Op::kFinite:
        return fmt::format("(isfinite(v{0}) ? void() : report_overflow(), v{0})",
                           instruction.args[0]);
      default:
        return operation_code(instruction, may_approximate());
    }
  }

  /// Rounding to a byte takes two additions, where the general way takes the slow units twice.
  std::string result_of(const ir::Program& program) const {
    const std::string last = fmt::format("v{}", program.size() - 1);
    const ir::Instruction& cast = program.back();
    if (cast.op != Op::kCast || (cast.type != DType::kUint8 && cast.type != DType::kInt8))
      return last;
    const ir::Instruction* step = &program[cast.args[0]];
    double zero = 0;
    if (step->op == Op::kAdd && program[step->args[1]].op == Op::kLiteral) {
      zero = program[step->args[1]].real;
      step = &program[step->args[0]];
    }
    if (step->op != Op::kRound || step->type != DType::kFloat32 || zero != std::round(zero) ||
        std::abs(zero) > UINT8_MAX) {
      return last;
    }
    std::string steps = fmt::format("v{}", step->args[0]);
    const ir::Instruction& division = program[step->args[0]];
    if (may_approximate() && division.op == Op::kDiv &&
        program[division.args[1]].op == Op::kLiteral) {
      const auto factor = static_cast<float>(1 / program[division.args[1]].real);
      if (std::isnormal(factor))
        steps = fmt::format("v{} * {}", division.args[0], real_code(factor, DType::kFloat32));
    }
    return fmt::format("op::quantize<{}>({}, {})", type_code(cast.type), steps,
                       static_cast<int>(zero));
  }

  /// Only if the user asked for narrow floats, and their rounding will hide the error.
  bool may_approximate() const {
    const Precision asked = writer_.problem().precision;
    return size_of(output_.dtype) <= 2 && (asked == Precision::kFp16 || asked == Precision::kBf16);
  }

  std::string load(int slot) {
    const plan::Operand& operand = step_.inputs[slot];
    const Dim& stride = operand.layout.strides.back();
    const std::string name = fmt::format("in{}", slot);
    const bool repeats = stride == 0;
    const bool whole = !ragged_ && stride == 1 && vector_width(operand.layout, width_) == width_;
    if (declared_.insert(name).second) {
      writer_.pointer(name, operand);
      writer_.offset_function(name + "_row", operand.layout, 0, last_);
      const std::string type = type_code(operand.dtype);
      std::string& loads = writer_.problem().is_weight(operand) ? weight_loads_ : value_loads_;
      if (repeats) {
        fields_ += fmt::format("  {} {};\n", type, name);
        loads += fmt::format("    o.{0} = {0}[{0}_row(row)];\n", name);
      } else if (whole) {
        fields_ += fmt::format("  Vec<{}, kWidth> {};\n", type, name);
        loads += fmt::format("    o.{0} = load<kWidth>({0} + {0}_row(row) + column);\n", name);
      } else {
        fields_ += fmt::format("  {} {}[kWidth];\n", type, name);
        loads += fmt::format(
            "#pragma unroll\n    for (int i = 0; i < kWidth; ++i) "
            "o.{0}[i] = {0}[{0}_row(row) + {1} * {2}];\n",
            name, ragged_ ? "min(column + i, columns - 1)" : "(column + i)",
            writer_.size_code(stride));
      }
    }
    return "o." + name + (repeats ? "" : "[i]");
  }

  std::string position(int axis) {
    if (axis == last_) return "i64(u32(column + i))";
    const std::string name = fmt::format("position{}", axis);
    if (declared_.insert(name).second) {
      plan::Layout counter{output_.layout.shape, Shape(last_ + 1, 0)};
      counter.strides[axis] = 1;
      writer_.offset_function(name, counter, 0, last_);
    }
    return fmt::format("i64(u32({}(row)))", name);
  }

  std::string fetch(const ir::Instruction& instruction, const std::string& type) {
    const plan::Operand& operand = step_.inputs[instruction.slot];
    const std::string name = fmt::format("in{}", instruction.slot);
    if (declared_.insert(name).second) writer_.pointer(name, operand);
    std::string inside = "true";
    std::string offset = "0";
    for (std::size_t axis = 0; axis < instruction.args.size(); ++axis) {
      const int at = instruction.args[axis];
      inside += fmt::format(" & (u64(v{}) < {})", at,
                            writer_.size_code(operand.layout.shape[axis], "u64"));
      offset +=
          fmt::format(" + int(v{}) * {}", at, writer_.size_code(operand.layout.strides[axis]));
    }
    return fmt::format("{0} ? to<{1}>({2}[{3}]) : ({4}{1}(0))", inside, type, name, offset,
                       instruction.op == Op::kFetch ? "report_out_of_range(), " : "");
  }

  KernelWriter& writer_;
  const plan::Step& step_;
  const plan::Operand& output_;
  const int width_;
  const int last_;
  /// A row may end within a vector.
  const bool ragged_;
  std::set<std::string> declared_;

  std::string fields_;
  std::string weight_loads_;
  std::string value_loads_;
};

}  // namespace

void write_epilogue(KernelWriter& writer, const plan::Step& step, int width) {
  EpilogueWriter(writer, step, width).write();
}

}  // namespace ingot::cuda
