#include "cpu/packing.h"

#include <utility>

#include "cpu/simd/gemm.h"
#include "cpu/tiles.h"

namespace ingot::cpu {
namespace {

/// The time of the thread with the most panels, in FMAs a row. A narrow panel loads more for each.
double cost_of(const Panels& panels, const GemmKernels& kernels, int threads) {
  const auto cost = [&](std::int64_t stride) {
    return static_cast<double>(stride) + (stride < kernels.narrowest ? 0.4 * kernels.lanes : 0.0);
  };
  const std::int64_t count = panels.count();
  const double total = (count - 1) * cost(panels.width) + cost(panels.stride_of(count - 1));
  const double longest = divide_up(count, threads) * cost(panels.stride_of(0));
  // Threads can often share rows instead, so an uneven share of panels counts for little.
  return total + 0.05 * longest * threads;
}

}  // namespace

Panels::Panels(Target target, std::int64_t depth, std::int64_t columns, int threads)
    : depth(depth), columns(columns) {
  const GemmKernels& kernels = gemm_kernels(target);
  lanes = kernels.lanes;
  width = kernels.widest;
  if (columns <= width) return;
  Panels narrower = *this;
  narrower.width = kernels.narrowest;
  if (cost_of(narrower, kernels, threads) < cost_of(*this, kernels, threads)) *this = narrower;
}

void pack_panel(Target target, const Panels& panels, std::int64_t panel, const float* data,
                const MatrixSource& source, float* packed) {
  constexpr float kZero = 0;
  const std::int64_t columns = panels.columns_in(panel);
  const std::int64_t stride = panels.stride_of(panel);
  const float* from = data + source.offset + panel * panels.width * source.column_stride;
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
    const std::int64_t matrix = index / panels.count();
    pack_panel(target, panels, index % panels.count(), data, packing.matrices[matrix],
               packed + matrix * panels.floats());
  }
}

std::int64_t panel_count(const Packing& packing) {
  return packing.panels.count() * std::ssize(packing.matrices);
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
  if (is_constant()) return {packing.panels, [packed = constant_](const Frame&) { return packed; }};
  const View scratch = binder.shared({float_count(packing)});
  return {packing.panels, [=, target = binder.target()](const Frame& frame) {
            float* packed = frame.data(scratch);
            const std::int64_t cycles = packing.panels.depth * packing.panels.width / 2;
            frame.pool.run_ranges(panel_count(packing), cycles, [&](auto begin, auto end, int) {
              pack_panels(target, packing, begin, end, frame.data(view), packed);
            });
            return packed;
          }};
}

}  // namespace ingot::cpu
