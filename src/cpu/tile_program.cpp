#include "cpu/tile_program.h"

#include <bit>
#include <utility>

#include "base/elements.h"
#include "base/fail.h"
#include "cpu/patterns.h"
#include "cpu/scalar_ops.h"
#include "cpu/simd/integers.h"

namespace ingot::cpu {
namespace {

using ir::Op;

/// The extra lines keep registers from all falling in the same cache sets.
constexpr std::int64_t kRegisterBytes = Walk::kTileElements * sizeof(std::int64_t) + 320;
/// The first registers hold values on their way from one type to another.
enum Temporary : std::uint8_t { kGathered, kToScatter, kNarrowed, kTemporaries };

constexpr std::int64_t kVectorCycles = 4;
constexpr std::int64_t kScalarCycles = 40;

constexpr std::int64_t kWidestVector = 16;
/// Operations 0 and 1 are these constants, which fused operations use for what a program omits.
enum Neutral : std::uint8_t { kZero, kOne, kNeutrals };

DType register_type(DType type) {
  if (!is_integer(type)) return DType::kFloat32;
  return type == DType::kInt64 || type == DType::kUint32 ? DType::kInt64 : DType::kInt32;
}

TileOp find_op(Target target, const ir::Program& program, const ir::Instruction& instruction) {
  const DType type = program[instruction.args.back()].type;
  if (is_integer(type)) {
    const TileOp vector_op = integer_kernels(target).find(instruction.op);
    if (type == DType::kInt32 && vector_op != nullptr) return vector_op;
    return find_integer_op(instruction.op, register_type(type));
  }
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
  ir::Program full{ir::real_literal(DType::kFloat32, 0), ir::real_literal(DType::kFloat32, 1)};
  for (ir::Instruction instruction : program) {
    for (int& arg : instruction.args) arg += kNeutrals;
    full.push_back(std::move(instruction));
  }
  for (const ir::Instruction& instruction : full) {
    operations_.push_back(translate(binder, step, full, instruction, result));
    const int index = static_cast<int>(operations_.size()) - 1;
    if (const std::optional<Compound> compound = match_compound(full, index, target_))
      operations_.back() = {.args = compound->args, .apply = compound->apply};
    fuse_dequantize(full, index);
  }
  fuse_quantize(full);
  std::vector<Extents> strides;
  for (const View& array : arrays_) strides.push_back(array.strides);
  walk_ = Walk(arrays_[0].shape, std::move(strides), order);
  find_variation();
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
    Constant constant{.wide = op == Op::kSize ? instruction.size.evaluate(binder.symbols())
                                              : instruction.integer};
    const auto real =
        static_cast<float>(is_float(instruction.type) ? instruction.real : constant.wide != 0);
    constant.words.fill(is_integer(instruction.type) ? static_cast<std::uint32_t>(constant.wide)
                                                     : std::bit_cast<std::uint32_t>(real));
    from(Operation::Kind::kConstant, constants_, constant);
  } else if (op == Op::kLoad || op == Op::kResult) {
    from(Operation::Kind::kLoad, arrays_,
         op == Op::kLoad ? binder.view(step.inputs[instruction.slot]) : result);
    if (op == Op::kResult) result_arrays_.push_back(operation.source);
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
  } else {
    operation.apply = find_op(target_, program, instruction);
  }
  return operation;
}

/// Makes one operation of `(float(loaded bytes) - zero point) * scale`, or of the start of that.
void TileProgram::fuse_dequantize(const ir::Program& program, int index) {
  if (program[index].type != DType::kFloat32) return;
  int value = index;
  const auto peel = [&](Op op, int neutral) {
    if (program[value].op != op) return neutral;
    return program[std::exchange(value, program[value].args[0])].args[1];
  };
  const int scale = peel(Op::kMul, kOne);
  const int zero_point = peel(Op::kSub, kZero);
  if (program[value].op != Op::kCast) return;
  const int load = program[value].args[0];
  const TileOp fused = integer_kernels(target_).find_dequantize(program[load].type);
  if (program[load].op != Op::kLoad || fused == nullptr) return;
  for (std::size_t user = 0; user < program.size(); ++user) {
    const ir::Instruction& other = program[user];
    const bool to_float = other.op == Op::kCast && other.type == DType::kFloat32;
    if (!to_float && std::ranges::count(other.args, load) > 0) return;
  }
  operations_[load].held = program[load].type;
  operations_[index] = {.args = {load, zero_point, scale}, .apply = fused};
}

/// Makes one operation of a last `bytes(round(x * scale) + zero point)`.
void TileProgram::fuse_quantize(const ir::Program& program) {
  const ir::Instruction& cast = program.back();
  if (cast.op != Op::kCast || cast.type != arrays_[0].dtype ||
      program[cast.args[0]].type != DType::kFloat32)
    return;
  Operation fused{.type = cast.type,
                  .held = cast.type,
                  .args = cast.args,
                  .apply = integer_kernels(target_).find_cast(DType::kFloat32, cast.type)};
  if (fused.apply == nullptr) return;
  const ir::Instruction* value = &program[cast.args[0]];
  const int zero_point = value->op == Op::kAdd ? value->args[1] : kZero;
  if (value->op == Op::kAdd) value = &program[value->args[0]];
  if (value->op == Op::kRound && size_of(cast.type) == 1) {
    const ir::Instruction& steps = program[value->args[0]];
    const bool scales = steps.op == Op::kMul || steps.op == Op::kDiv;
    fused.args = scales ? steps.args : std::vector<int>{value->args[0], kOne};
    fused.args.push_back(zero_point);
    fused.apply = integer_kernels(target_).find_quantize(scales ? steps.op : Op::kMul, cast.type);
  }
  operations_.back() = fused;
}

void TileProgram::find_variation() {
  for (Operation& operation : operations_) {
    if (operation.kind == Operation::Kind::kLoad || operation.kind == Operation::Kind::kIndex) {
      operation.varies_down = walk_.row_stride(operation.source) != 0;
      operation.varies_across = walk_.column_stride(operation.source) != 0;
    }
    for (const int arg : operation.args) {
      operation.varies_down = operation.varies_down || operations_[arg].varies_down;
      operation.varies_across = operation.varies_across || operations_[arg].varies_across;
    }
  }
}

/// Drops what fusing has left unused. Returns how many registers there are.
int TileProgram::assign_registers() {
  std::vector<int> uses_left(operations_.size());
  uses_left.back() = 1;
  for (auto i = std::ssize(operations_) - 1; i >= 0; --i) {
    if (uses_left[i] == 0) operations_[i] = {.kind = Operation::Kind::kUnused};
    for (const int arg : operations_[i].args) ++uses_left[arg];
  }
  int count = kTemporaries;
  std::vector<int> free;
  for (Operation& operation : operations_) {
    if (operation.kind <= Operation::Kind::kConstant) continue;
    const bool is_scalar =
        operation.held == DType::kInt64 || operation.kind == Operation::Kind::kFetch;
    cycles_ += is_scalar ? kScalarCycles : kVectorCycles;
    if (free.empty()) free.push_back(count++);
    operation.reg = free.back();
    free.pop_back();
    for (const int arg : operation.args) {
      if (--uses_left[arg] == 0 && operations_[arg].reg != 0) free.push_back(operations_[arg].reg);
    }
  }
  return count;
}

void TileProgram::operator()(const Frame& frame) const {
  walk_.in_parallel(frame.pool, cycles_,
                    [&](const Region& region, int thread) { run(frame, thread, region); });
}

void TileProgram::run(const Frame& frame, int thread, const Region& region,
                      const void* results) const {
  const Workspace work{frame, frame.data<TileSource>(values_, thread),
                       frame.data<std::byte>(registers_, thread), results, region};
  walk_.for_tiles(region, [&](const Region& tile) { run_tile(work, tile); });
}

void TileProgram::run_tile(const Workspace& work, const Region& tile) const {
  const std::size_t last = operations_.size() - 1;
  for (std::size_t i = 0; i < last; ++i) {
    if (operations_[i].kind != Operation::Kind::kUnused)
      work.values[i] = evaluate(work, operations_[i], tile);
  }
  const Operation& final = operations_[last];
  const Tile out = array_tile(work, 0, tile);
  if (final.kind == Operation::Kind::kApply && final.held == arrays_[0].dtype &&
      out.column_stride == 1) {
    apply(work, final, tile, out.data, out.row_stride);
  } else {
    convert(work, final.held, tile_of(evaluate(work, final, tile)), arrays_[0].dtype, out, tile);
  }
}

TileSource TileProgram::evaluate(const Workspace& work, const Operation& operation,
                                 Region tile) const {
  const bool one_vector = !operation.varies_across && tile.columns >= kWidestVector;
  if (one_vector) tile.columns = kWidestVector;
  if (!operation.varies_down) tile.rows = 1;
  std::byte* reg = work.registers + operation.reg * kRegisterBytes;
  const Tile held(reg, tile.columns);
  const Tile narrowed(work.registers + kNarrowed * kRegisterBytes, tile.columns);
  switch (operation.kind) {
    case Operation::Kind::kUnused:
      break;
    case Operation::Kind::kConstant: {
      const Constant& constant = constants_[operation.source];
      if (operation.held == DType::kInt64) return {&constant.wide, 0, 0};
      return {constant.words.data(), 0, 0};
    }
    case Operation::Kind::kLoad: {
      const Tile source = array_tile(work, operation.source, tile);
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
  return {reg, operation.varies_down ? tile.columns : 0, one_vector ? 0 : -1};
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
  const TileOp vector_cast = integer_kernels(target_).find_cast(from_type, to_type);
  const bool is_flat = from.row_stride == tile.columns && rows.row_stride == tile.columns;
  const std::int64_t height = is_flat ? 1 : tile.rows;
  const std::int64_t width = is_flat ? tile.rows * tile.columns : tile.columns;
  const TileSource source{from.data, from.row_stride};
  if (vector_cast != nullptr)
    vector_cast({height, width, {source, source, source}, rows.data, rows.row_stride});
  for (std::int64_t r = 0; vector_cast == nullptr && r < height; ++r) {
    convert_elements(from_type, from.data + r * from.row_stride * from_bytes, to_type,
                     rows.data + r * rows.row_stride * to_bytes, width);
  }
  if (scatters) copy_tile(target_, to_bytes, rows, to, tile.rows, tile.columns);
}

Tile TileProgram::array_tile(const Workspace& work, int array, const Region& tile) const {
  const View& view = arrays_[array];
  if (work.results != nullptr && std::ranges::count(result_arrays_, array) > 0) {
    const Region& region = work.region;
    return {static_cast<const float*>(work.results) + (tile.row - region.row) * region.columns +
                (tile.column - region.column),
            region.columns};
  }
  return {work.frame.data<std::byte>(view) + walk_.offset(array, tile) * view.element_bytes,
          walk_.row_stride(array), walk_.column_stride(array)};
}

}  // namespace ingot::cpu
