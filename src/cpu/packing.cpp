#include "cpu/packing.h"

#include <cstring>
#include <utility>

#include "cpu/simd/gemm.h"
#include "cpu/tiles.h"

namespace ingot::cpu {

Panels::Panels(const GemmKernel& kernel, std::int64_t depth, std::int64_t columns, int sharers)
    : depth(depth),
      columns(columns),
      lanes(kernel.lanes),
      vectors(divide_up(columns, lanes)),
      count(divide_up(vectors, kernel.most_vectors)) {
  // A panel of one vector runs at half speed.
  count = std::max(count, std::min(round_up(count, sharers), vectors / 2));
}

void pack_panel(Target target, const Panels& panels, std::int64_t panel, const float* data,
                const MatrixSource& source, float* packed) {
  constexpr float kZero = 0;
  const std::int64_t columns = panels.columns_in(panel);
  const std::int64_t stride = panels.stride_of(panel);
  const float* from = data + source.offset + panels.first_column(panel) * source.column_stride;
  float* to = packed + panels.offset(panel);
  copy_tile(target, sizeof(float), Tile(from, source.depth_stride, source.column_stride),
            Tile(to, stride), panels.depth, columns);
  if (columns == stride) return;
  copy_tile(target, sizeof(float), Tile(&kZero, 0, 0), Tile(to + columns, stride), panels.depth,
            stride - columns);
}

Packing packing_for(Target target, WordFormat format, std::int64_t runs, std::int64_t run,
                    std::int64_t columns, int sharers) {
  const int lanes = gemm_kernel(target).lanes;
  format.is_narrow = !format.is_integer() && columns <= std::min(kMostNarrowColumns, lanes / 2) &&
                     run >= kShortestSegment && run % lanes == 0;
  const std::int64_t column_bytes = runs * format.words_for(run) * format.elements;
  const std::int64_t depth =
      !format.is_integer() ? runs * run : divide_up(column_bytes, 4) + (format.shifts_a ? 1 : 0);
  return {Panels(format.kernel(target), depth, columns, sharers), {}, format, runs, run};
}

namespace {

/// Copies the bytes of each column, `kGroup` at a time, for one run of the sum.
template <std::int64_t kGroup>
void pack_run(const std::uint8_t* from, const MatrixSource& source, std::int64_t run,
              std::int64_t columns, std::int64_t stride, std::uint8_t* to) {
  const std::int64_t down = source.depth_stride;
  const std::int64_t across = source.column_stride;
  std::int64_t k = 0;
  for (; k + kGroup <= run; k += kGroup, from += kGroup * down, to += kGroup * stride) {
    for (std::int64_t c = 0; c < columns && down == 1; ++c)
      std::memcpy(to + c * kGroup, from + c * across, kGroup);
    for (std::int64_t i = 0; i < kGroup && down != 1; ++i) {
      for (std::int64_t c = 0; c < columns; ++c) to[c * kGroup + i] = from[i * down + c * across];
    }
  }
  for (std::int64_t i = 0; k + i < run; ++i) {
    for (std::int64_t c = 0; c < columns; ++c) to[c * kGroup + i] = from[i * down + c * across];
  }
}

/// The panel's last row takes away what adding 128 to A puts into each sum.
template <class Byte>
void write_excess(float* panel, std::int64_t depth, std::int64_t stride) {
  std::vector<std::uint32_t> excess(stride);
  const auto* quad = reinterpret_cast<const Byte*>(panel);
  for (std::int64_t word = 0; word + 1 < depth; ++word) {
    for (std::int64_t c = 0; c < stride; ++c, quad += 4)
      excess[c] -= 128 * (quad[0] + quad[1] + quad[2] + quad[3]);
  }
  std::memcpy(panel + (depth - 1) * stride, excess.data(), stride * sizeof(float));
}

void pack_integer_panel(const Packing& packing, std::int64_t panel, const void* data,
                        const MatrixSource& source, float* packed) {
  const Panels& panels = packing.panels;
  const WordFormat format = packing.format;
  const std::int64_t stride = panels.stride_of(panel);
  const std::int64_t run_bytes = format.words_for(packing.run) * format.elements * stride;
  float* to = packed + panels.offset(panel);
  std::fill_n(to, panels.depth * stride, 0.0F);
  const auto* from = static_cast<const std::uint8_t*>(data) + source.offset +
                     panels.first_column(panel) * source.column_stride;
  const auto pack = format.elements == 2 ? pack_run<2> : pack_run<4>;
  for (std::int64_t run = 0; run < packing.runs; ++run) {
    pack(from + run * packing.run * source.depth_stride, source, packing.run,
         panels.columns_in(panel), stride, reinterpret_cast<std::uint8_t*>(to) + run * run_bytes);
  }
  if (!format.shifts_a) return;
  (format.b_is_signed ? write_excess<std::int8_t> : write_excess<std::uint8_t>)(to, panels.depth,
                                                                                stride);
}

void transpose_squares(const Panels& panels, float* panel) {
  const std::int64_t side = panels.lanes;
  for (float* square = panel; square != panel + panels.floats(); square += side * side) {
    for (std::int64_t c = 0; c < panels.columns; ++c) {
      for (std::int64_t k = c + 1; k < side; ++k)
        std::swap(square[c * side + k], square[k * side + c]);
    }
  }
}

/// Panels are counted through all the matrices.
void pack_panels(Target target, const Packing& packing, std::int64_t begin, std::int64_t end,
                 const void* data, float* packed) {
  const Panels& panels = packing.panels;
  for (std::int64_t index = begin; index < end; ++index) {
    const std::int64_t matrix = index / panels.count;
    const std::int64_t panel = index % panels.count;
    const MatrixSource& source = packing.matrices[matrix];
    float* to = packed + matrix * panels.floats();
    if (packing.format.is_integer()) {
      pack_integer_panel(packing, panel, data, source, to);
    } else {
      pack_panel(target, panels, panel, static_cast<const float*>(data), source, to);
      if (packing.format.is_narrow) transpose_squares(panels, to);
    }
  }
}

std::int64_t panel_count(const Packing& packing) {
  return packing.panels.count * std::ssize(packing.matrices);
}

std::int64_t float_count(const Packing& packing) {
  return checked_mul(packing.panels.floats(), std::ssize(packing.matrices));
}

}  // namespace

PackedOperand::PackedOperand(Compiler& compiler, const plan::Operand& operand, Describe describe)
    : operand_(&operand), describe_(std::move(describe)) {
  if (!compiler.is_constant(operand)) return;
  const Packing packing = describe_(compiler.usual_view(operand));
  constant_ = compiler.weights().pack(
      operand, packing.format.is_integer() ? operand.dtype : DType::kFloat32, float_count(packing),
      [packing, target = compiler.target()](const void* data, float* packed) {
        pack_panels(target, packing, 0, panel_count(packing), data, packed);
      });
}

PackedOperand::Bound PackedOperand::bind(Binder& binder) const {
  const View view = binder.view(*operand_);
  const Packing packing = describe_(view);
  if (is_constant()) return {packing.panels, packing.format, constant_};
  const View scratch = binder.shared({float_count(packing)});
  return {packing.panels, packing.format, nullptr,
          [=, target = binder.target()](const Frame& frame) {
            float* packed = frame.data(scratch);
            const std::int64_t cycles = packing.panels.depth * packing.panels.width() / 2;
            frame.pool.run_ranges(panel_count(packing), cycles, [&](auto begin, auto end, int) {
              pack_panels(target, packing, begin, end, frame.data<std::byte>(view), packed);
            });
            return packed;
          }};
}

}  // namespace ingot::cpu
