#include "cpu/packing.h"

#include <utility>

#include "cpu/simd/gemm.h"
#include "cpu/tiles.h"

namespace ingot::cpu {

Panels::Panels(Target target, std::int64_t depth, std::int64_t columns, int sharers)
    : depth(depth),
      columns(columns),
      lanes(gemm_kernels(target).lanes),
      vectors(divide_up(columns, lanes)),
      count(divide_up(vectors, gemm_kernels(target).most_vectors)) {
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

namespace {

/// Panels are counted through all the matrices.
void pack_panels(Target target, const Packing& packing, std::int64_t begin, std::int64_t end,
                 const float* data, float* packed) {
  const Panels& panels = packing.panels;
  for (std::int64_t index = begin; index < end; ++index) {
    const std::int64_t matrix = index / panels.count;
    pack_panel(target, panels, index % panels.count, data, packing.matrices[matrix],
               packed + matrix * panels.floats());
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
  constant_ =
      compiler.pack(operand, float_count(packing),
                    [packing, target = compiler.target()](const float* data, float* packed) {
                      pack_panels(target, packing, 0, panel_count(packing), data, packed);
                    });
}

PackedOperand::Bound PackedOperand::bind(Binder& binder) const {
  const View view = binder.view(*operand_);
  const Packing packing = describe_(view);
  if (is_constant()) return {packing.panels, constant_};
  const View scratch = binder.shared({float_count(packing)});
  return {packing.panels, nullptr, [=, target = binder.target()](const Frame& frame) {
            float* packed = frame.data(scratch);
            const std::int64_t cycles = packing.panels.depth * packing.panels.width() / 2;
            frame.pool.run_ranges(panel_count(packing), cycles, [&](auto begin, auto end, int) {
              pack_panels(target, packing, begin, end, frame.data(view), packed);
            });
            return packed;
          }};
}

}  // namespace ingot::cpu
