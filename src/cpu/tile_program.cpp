#include "cpu/tile_program.h"

#include <cstring>
#include <utility>

#include "base/elements.h"
#include "base/fail.h"
#include "cpu/scalar_ops.h"

namespace ingot::cpu {
namespace {

using ir::Op;

/// The extra lines keep registers from all falling in the same cache sets.
constexpr std::int64_t kRegisterBytes = Walk::kTileElements * sizeof(std::int64_t) + 320;
/// The first registers hold values on their way from one type to another.
enum Temporary : std::uint8_t { kGathered, kToScatter, kNarrowed, kTemporaries };

constexpr std::int64_t kVectorCycles = 4;
constexpr std::int64_t kScalarCycles = 40;

DType register_type(DType type) { return is_integer(type) ? DType::kInt64 : DType::kFloat32; }

TileOp find_op(Target target, const ir::Program& program, const ir::Instruction& instruction) {
  if (is_integer(program[instruction.args.back()].type)) return find_integer_op(instruction.op);
  const TileOp vector_op = elementwise_kernels(target).find(instruction.op);
  return vector_op != nullptr ? vector_op : find_scalar_real_op(instruction.op);
}

Tile tile_of(const TileSource& source) {
  return {source.data, source.stride, source.column_mask & 1};
}

}  // namespace

bool TileProgram::supports(const ir::Program& program) {
  return std::ranges::all_of(program, [&](const ir::Instruction& instruction) {
    const DType type = instruction.type;
    if (type == DType::kFloat64 || type == DType::kUint64 || type == DType::kString) return false;
    return instruction.op <= Op::kCast ||
           find_op(Target::kPortable, program, instruction) != nullptr;
  });
}

TileProgram::TileProgram(Binder& binder, const plan::Step& step, const ir::Program& program,
                         const View& result, const View& output, Walk::Order order)
    : target_(binder.target()), arrays_{output} {
  for (const ir::Instruction& instruction : program) {
    const Operation& operation =
        operations_.emplace_back(translate(binder, step, program, instruction, result));
    if (operation.kind == Operation::Kind::kConstant) continue;
    cycles_ += operation.held == DType::kFloat32 && operation.kind != Operation::Kind::kFetch
                   ? kVectorCycles
                   : kScalarCycles;
  }
  std::vector<Extents> strides;
  for (const View& array : arrays_) strides.push_back(array.strides);
  walk_ = Walk(arrays_[0].shape, std::move(strides), order);
  values_ = binder.local(std::ssize(operations_) * std::int64_t{sizeof(TileSource)});
  registers_ = binder.local(assign_registers() * kRegisterBytes);
}

TileProgram::Operation TileProgram::translate(const Binder& binder, const plan::Step& step,
                                              const ir::Program& program,
                                              const ir::Instruction& instruction,
                                              const View& result) {
  Operation operation{
      .type = instruction.type, .held = register_type(instruction.type), .args = instruction.args};
  const auto from = [&](Operation::Kind kind, auto& sources, auto source) {
    operation.kind = kind;
    operation.source = static_cast<int>(sources.size());
    sources.push_back(std::move(source));
  };
  const Op op = instruction.op;
  if (op == Op::kLiteral || op == Op::kSize) {
    Constant constant{.integer = op == Op::kSize ? instruction.size.evaluate(binder.symbols())
                                                 : instruction.integer};
    constant.reals.fill(
        static_cast<float>(is_float(instruction.type) ? instruction.real : constant.integer != 0));
    from(Operation::Kind::kConstant, constants_, constant);
  } else if (op == Op::kLoad || op == Op::kResult) {
    from(Operation::Kind::kLoad, arrays_,
         op == Op::kLoad ? binder.view(step.inputs[instruction.slot]) : result);
  } else if (op == Op::kIndex) {
    View index{.strides = Extents(arrays_[0].shape.size())};
    index.strides[instruction.slot] = 1;
    from(Operation::Kind::kIndex, arrays_, index);
  } else if (op == Op::kFetch || op == Op::kFetchOrZero) {
    from(Operation::Kind::kFetch, fetched_, binder.view(step.inputs[instruction.slot]));
    operation.zero_outside = op == Op::kFetchOrZero;
  } else if (op == Op::kCast &&
             (instruction.type != DType::kBool || is_integer(program[instruction.args[0]].type))) {
    operation.kind = Operation::Kind::kCast;
  } else if (op == Op::kPow && program[instruction.args[1]].op == Op::kLiteral &&
             program[instruction.args[1]].real == 2) {
    operation.apply = elementwise_kernels(target_).find(Op::kMul);
    operation.args[1] = operation.args[0];
  } else {
    operation.apply = find_op(target_, program, instruction);
  }
  return operation;
}

/// Returns how many there are.
int TileProgram::assign_registers() {
  std::vector<int> uses_left(operations_.size());
  for (const Operation& operation : operations_) {
    for (const int arg : operation.args) ++uses_left[arg];
  }
  int count = kTemporaries;
  std::vector<int> free;
  for (Operation& operation : operations_) {
    if (free.empty()) free.push_back(count++);
    operation.reg = free.back();
    free.pop_back();
    for (const int arg : operation.args) {
      if (--uses_left[arg] == 0) free.push_back(operations_[arg].reg);
    }
  }
  return count;
}

void TileProgram::operator()(const Frame& frame) const {
  walk_.in_parallel(frame.pool, cycles_,
                    [&](const Region& region, int thread) { run(frame, thread, region); });
}

void TileProgram::run(const Frame& frame, int thread, const Region& region) const {
  const Workspace work{frame, frame.data<TileSource>(values_, thread),
                       frame.data<std::byte>(registers_, thread)};
  walk_.for_tiles(region, [&](const Region& tile) { run_tile(work, tile); });
}

void TileProgram::run_tile(const Workspace& work, const Region& tile) const {
  const std::size_t last = operations_.size() - 1;
  for (std::size_t i = 0; i < last; ++i) work.values[i] = evaluate(work, operations_[i], tile);
  const Operation& final = operations_[last];
  const Tile out = array_tile(work.frame, 0, tile);
  if (final.kind == Operation::Kind::kApply && final.held == arrays_[0].dtype &&
      out.column_stride == 1) {
    apply(work, final, tile, out.data, out.row_stride);
  } else {
    convert(work, final.held, tile_of(evaluate(work, final, tile)), arrays_[0].dtype, out, tile);
  }
}

TileSource TileProgram::evaluate(const Workspace& work, const Operation& operation,
                                 const Region& tile) const {
  std::byte* reg = work.registers + operation.reg * kRegisterBytes;
  const Tile held(reg, tile.columns);
  const Tile narrowed(work.registers + kNarrowed * kRegisterBytes, tile.columns);
  switch (operation.kind) {
    case Operation::Kind::kConstant: {
      const Constant& constant = constants_[operation.source];
      if (operation.held == DType::kInt64) return {&constant.integer, 0, 0};
      return {constant.reals.data(), 0, 0};
    }
    case Operation::Kind::kLoad: {
      const Tile source = array_tile(work.frame, operation.source, tile);
      const DType stored = arrays_[operation.source].dtype;
      if (stored == operation.held && source.column_stride == 1) {
        return {source.data, source.row_stride};
      }
      convert(work, stored, source, operation.held, held, tile);
      break;
    }
    case Operation::Kind::kIndex: {
      auto* index = reinterpret_cast<std::int64_t*>(reg);
      const std::int64_t first = walk_.offset(operation.source, tile);
      const std::int64_t down = walk_.row_stride(operation.source);
      const std::int64_t across = walk_.column_stride(operation.source);
      for (std::int64_t r = 0; r < tile.rows; ++r) {
        for (std::int64_t c = 0; c < tile.columns; ++c) *index++ = first + r * down + c * across;
      }
      break;
    }
    case Operation::Kind::kFetch: {
      const DType stored = fetched_[operation.source].dtype;
      fetch(work, operation, tile, stored == operation.held ? reg : narrowed.data);
      if (stored != operation.held) convert(work, stored, narrowed, operation.held, held, tile);
      break;
    }
    case Operation::Kind::kCast: {
      const int arg = operation.args[0];
      const bool is_held = operation.type == operation.held;
      convert(work, operations_[arg].held, tile_of(work.values[arg]), operation.type,
              is_held ? held : narrowed, tile);
      if (!is_held) convert(work, operation.type, narrowed, operation.held, held, tile);
      break;
    }
    case Operation::Kind::kApply:
      apply(work, operation, tile, reg, tile.columns);
      break;
  }
  return {reg, tile.columns};
}

void TileProgram::apply(const Workspace& work, const Operation& operation, const Region& tile,
                        void* out, std::int64_t out_stride) const {
  TileOperands operands{tile.rows, tile.columns, {}, out, out_stride, operation.type};
  bool is_flat = out_stride == tile.columns;
  for (std::size_t i = 0; i < operands.in.size(); ++i) {
    const TileSource& in = operands.in[i] =
        work.values[operation.args[std::min(i, operation.args.size() - 1)]];
    is_flat = is_flat && in.stride == (tile.columns & in.column_mask);
  }
  if (is_flat) operands.columns *= std::exchange(operands.rows, 1);
  operation.apply(operands);
}

void TileProgram::fetch(const Workspace& work, const Operation& operation, const Region& tile,
                        std::byte* out) const {
  const View& view = fetched_[operation.source];
  const std::int64_t count = tile.rows * tile.columns;
  auto* offsets = reinterpret_cast<std::int64_t*>(work.registers + kGathered * kRegisterBytes);
  auto* outside = reinterpret_cast<bool*>(work.registers + kToScatter * kRegisterBytes);
  std::fill_n(offsets, count, 0);
  std::fill_n(outside, count, false);
  for (std::size_t axis = 0; axis < operation.args.size(); ++axis) {
    const TileSource source = work.values[operation.args[axis]];
    const std::int64_t size = view.shape[axis];
    const std::int64_t stride = view.strides[axis];
    for (std::int64_t r = 0, i = 0; r < tile.rows; ++r) {
      const auto* positions = static_cast<const std::int64_t*>(source.data) + r * source.stride;
      for (std::int64_t c = 0; c < tile.columns; ++c, ++i) {
        const std::int64_t position = positions[c & source.column_mask];
        if (position >= 0 && position < size) {
          offsets[i] += position * stride;
        } else if (operation.zero_outside) {
          outside[i] = true;
        } else {
          fail(ErrorCode::kInvalidValue, "position {} is outside axis {} of a tensor of shape {}",
               position, axis, to_text(view.shape));
        }
      }
    }
  }
  const auto gather = [&](auto zero) {
    const auto* data = work.frame.data<decltype(zero)>(view);
    auto* elements = reinterpret_cast<decltype(zero)*>(out);
    for (std::int64_t i = 0; i < count; ++i) elements[i] = outside[i] ? zero : data[offsets[i]];
  };
  if (view.element_bytes == 1) gather(std::uint8_t{0});
  if (view.element_bytes == 2) gather(std::uint16_t{0});
  if (view.element_bytes == 4) gather(std::uint32_t{0});
  if (view.element_bytes == 8) gather(std::int64_t{0});
}

void TileProgram::convert(const Workspace& work, DType from_type, Tile from, DType to_type,
                          const Tile& to, const Region& tile) const {
  const auto from_bytes = static_cast<std::int64_t>(size_of(from_type));
  const auto to_bytes = static_cast<std::int64_t>(size_of(to_type));
  if (from_type == to_type) return copy_tile(target_, to_bytes, from, to, tile.rows, tile.columns);
  if (from.column_stride != 1) {
    const Tile gathered(work.registers + kGathered * kRegisterBytes, tile.columns);
    copy_tile(target_, from_bytes, from, gathered, tile.rows, tile.columns);
    from = gathered;
  }
  const bool scatters = to.column_stride != 1;
  const Tile rows =
      scatters ? Tile(work.registers + kToScatter * kRegisterBytes, tile.columns) : to;
  const bool is_flat = from.row_stride == tile.columns && rows.row_stride == tile.columns;
  for (std::int64_t r = 0; r < (is_flat ? 1 : tile.rows); ++r) {
    convert_elements(from_type, from.data + r * from.row_stride * from_bytes, to_type,
                     rows.data + r * rows.row_stride * to_bytes,
                     is_flat ? tile.rows * tile.columns : tile.columns);
  }
  if (scatters) copy_tile(target_, to_bytes, rows, to, tile.rows, tile.columns);
}

Tile TileProgram::array_tile(const Frame& frame, int array, const Region& tile) const {
  const View& view = arrays_[array];
  return {frame.data<std::byte>(view) + walk_.offset(array, tile) * view.element_bytes,
          walk_.row_stride(array), walk_.column_stride(array)};
}

}  // namespace ingot::cpu
