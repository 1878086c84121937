// Interprets a scalar program over tiles of consecutive output elements.
#include <algorithm>
#include <cstring>
#include <string>

#include "base/fail.h"
#include "eval/kernels.h"
#include "eval/scalar_ops.h"

namespace ingot::eval {
namespace {

using ir::Op;
using std::int64_t;

constexpr int64_t kTile = 1024;

/// Copies one element to `count` places.
void repeat(DType type, const std::byte* value, std::byte* to, int64_t count) {
  const auto fill = [&]<class T>(T* first) {
    std::fill_n(first, count, *reinterpret_cast<const T*>(value));
  };
  if (type == DType::kString) return fill(reinterpret_cast<std::string*>(to));
  if (type == DType::kFloat32) return fill(reinterpret_cast<float*>(to));
  if (type == DType::kFloat64) return fill(reinterpret_cast<double*>(to));
  fill(reinterpret_cast<int64_t*>(to));
}

/// An operand as the output's positions walk it, innermost axis first and neighbours merged. The
/// innermost stride is 0 or 1.
struct Walk {
  Extents shape;
  Extents strides;
};

Walk walk_of(const Tensor& operand, const Extents& shape) {
  const Extents own = operand.shape();
  const auto fits = [](int64_t size, int64_t full) { return size == 1 || size == full; };
  if (!std::ranges::equal(own, shape, fits)) {
    fail(ErrorCode::kInvalidValue, "an operand of shape {} does not broadcast to {}", to_text(own),
         to_text(shape));
  }
  const Extents strides = repeating_strides(own);
  Walk walk;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (!walk.shape.empty() && strides[axis] == walk.strides.back() * walk.shape.back()) {
      walk.shape.back() *= shape[axis];
    } else {
      walk.shape.push_back(shape[axis]);
      walk.strides.push_back(strides[axis]);
    }
  }
  return walk.shape.empty() ? Walk{{1}, {1}} : walk;
}

class Interpreter {
 public:
  Interpreter(const ir::Program& program, Inputs inputs, const Tensor& result,
              const SymbolValues& symbols, const Extents& shape, int64_t tile)
      : program_(program),
        shape_(shape),
        strides_(dense_strides(shape)),
        scratch_(uninitialized(DType::kInt64, {tile})) {
    for (const ir::Instruction& instruction : program) {
      Register& target = registers_.emplace_back();
      target.type = register_type(instruction.type);
      target.storage = uninitialized(target.type, {tile});
      target.values = bytes_of(target.storage);
      const Op op = instruction.op;
      if (op == Op::kLiteral || op == Op::kSize) fill_constant(instruction, symbols, target);
      if (op == Op::kResult) target.source = result;
      if (op == Op::kLoad || op == Op::kFetch || op == Op::kFetchOrZero) {
        target.source = inputs[instruction.slot];
      }
      if (op == Op::kLoad || op == Op::kResult) target.walk = walk_of(target.source, shape);
    }
  }

  /// Computes elements [start, start + count) of `output`.
  void run(int64_t start, int64_t count, const Tensor& output) {
    for (std::size_t i = 0; i < program_.size(); ++i) {
      execute(program_[i], registers_[i], start, count);
    }
    convert_elements(registers_.back().type, registers_.back().values, output.dtype(),
                     bytes_of(output) + start * size_of(output.dtype()), count);
  }

 private:
  struct Register {
    DType type = DType::kFloat32;
    Tensor storage;
    std::byte* values = nullptr;
    Tensor source;
    Walk walk;
  };

  static void fill_constant(const ir::Instruction& instruction, const SymbolValues& symbols,
                            const Register& target) {
    if (target.type == DType::kString) return;
    const int64_t integer =
        instruction.op == Op::kSize ? instruction.size.evaluate(symbols) : instruction.integer;
    const Tensor value = instruction.op == Op::kLiteral && is_float(target.type)
                             ? tensor_of_doubles(target.type, {}, {&instruction.real, 1})
                             : tensor_of_integers(target.type, {}, {&integer, 1});
    repeat(target.type, bytes_of(value), target.values, target.storage.element_count());
    wrap_integers(instruction.type, target.values, target.storage.element_count());
  }

  void execute(const ir::Instruction& instruction, const Register& target, int64_t start,
               int64_t count) {
    switch (instruction.op) {
      case Op::kLiteral:
      case Op::kSize:
        return;
      case Op::kLoad:
        return load(target, start, count);
      case Op::kIndex:
        return index(instruction.slot, target, start, count);
      case Op::kFetch:
      case Op::kFetchOrZero:
        return fetch(instruction, target, count);
      case Op::kCast:
        return cast(registers_[instruction.args[0]], instruction.type, target, count);
      case Op::kResult:
        load(target, start, count);
        break;
      default: {
        Tile tile{{}, target.values, count};
        for (std::size_t i = 0; i < instruction.args.size(); ++i) {
          tile.args.at(i) = registers_[instruction.args[i]].values;
        }
        apply_op(instruction.op, program_[instruction.args.back()].type, tile);
      }
    }
    wrap_integers(instruction.type, target.values, count);
  }

  static void load(const Register& target, int64_t start, int64_t count) {
    const Walk& walk = target.walk;
    const DType stored = target.source.dtype();
    const std::byte* source = bytes_of(target.source);
    for (int64_t done = 0; done < count;) {
      int64_t offset = 0;
      int64_t rest = start + done;
      const int64_t run = std::min(count - done, walk.shape[0] - rest % walk.shape[0]);
      for (std::size_t axis = 0; axis < walk.shape.size(); ++axis) {
        offset += rest % walk.shape[axis] * walk.strides[axis];
        rest /= walk.shape[axis];
      }
      std::byte* to = target.values + done * size_of(target.type);
      const bool repeats = walk.strides[0] == 0;
      convert_elements(stored, source + offset * size_of(stored), target.type, to,
                       repeats ? 1 : run);
      if (repeats) repeat(target.type, to, to + size_of(target.type), run - 1);
      done += run;
    }
  }

  void index(int axis, const Register& target, int64_t start, int64_t count) const {
    auto* positions = reinterpret_cast<int64_t*>(target.values);
    for (int64_t i = 0; i < count; ++i) positions[i] = (start + i) / strides_[axis] % shape_[axis];
  }

  void fetch(const ir::Instruction& instruction, const Register& target, int64_t count) const {
    const Extents shape = target.source.shape();
    const DType stored = target.source.dtype();
    const std::byte* source = bytes_of(target.source);
    const Tensor zero(stored, {});
    const std::byte* outside = bytes_of(zero);
    for (int64_t i = 0; i < count; ++i) {
      int64_t offset = 0;
      for (std::size_t axis = 0; axis < shape.size() && offset >= 0; ++axis) {
        const int64_t position =
            reinterpret_cast<const int64_t*>(registers_[instruction.args[axis]].values)[i];
        offset = position >= 0 && position < shape[axis] ? offset * shape[axis] + position : -1;
        if (offset < 0 && instruction.op == Op::kFetch) {
          fail(ErrorCode::kInvalidValue, "index {} is out of range for axis {} of shape {}",
               position, axis, to_text(shape));
        }
      }
      convert_elements(stored, offset < 0 ? outside : source + offset * size_of(stored),
                       target.type, target.values + i * size_of(target.type), 1);
    }
  }

  void cast(const Register& from, DType type, const Register& target, int64_t count) const {
    if (type == target.type) {
      return convert_elements(from.type, from.values, type, target.values, count);
    }
    convert_elements(from.type, from.values, type, bytes_of(scratch_), count);
    convert_elements(type, bytes_of(scratch_), target.type, target.values, count);
  }

  const ir::Program& program_;
  Extents shape_;
  Extents strides_;
  Tensor scratch_;
  std::vector<Register> registers_;
};

}  // namespace

Tensor run_program(const ir::Program& program, Inputs inputs, const Tensor& result,
                   const SymbolValues& symbols, DType dtype, const Extents& shape) {
  Tensor output = uninitialized(dtype, shape);
  const int64_t count = output.element_count();
  if (count == 0) return output;
  Interpreter interpreter(program, inputs, result, symbols, shape, std::min(kTile, count));
  for (int64_t start = 0; start < count; start += kTile) {
    interpreter.run(start, std::min(kTile, count - start), output);
  }
  return output;
}

}  // namespace ingot::eval
