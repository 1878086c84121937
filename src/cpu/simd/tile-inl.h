// Makes a TileOp of a function on vectors. Included once for each target.
#if defined(INGOT_CPU_SIMD_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_CPU_SIMD_TILE_INL_H_
#undef INGOT_CPU_SIMD_TILE_INL_H_
#else
#define INGOT_CPU_SIMD_TILE_INL_H_
#endif

#include "cpu/simd/elementwise.h"
#include "cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

/// The compiler drops the loads of the arguments that an operation does not use.
template <Vector (*kCompute)(Vector, Vector, Vector)>
void over_tile(const TileOperands& operands) {
  const TileOperands tile = operands;
  for (std::int64_t r = 0; r < tile.rows; ++r) {
    float* out = static_cast<float*>(tile.out) + r * tile.out_stride;
    for_vectors(tile.columns, [&](std::int64_t c, auto lanes) INGOT_LAMBDA {
      const auto read = [&](const TileSource& in) INGOT_LAMBDA {
        return lanes.load(static_cast<const float*>(in.data) + r * in.stride +
                          (c & in.column_mask));
      };
      lanes.store(kCompute(read(tile.in[0]), read(tile.in[1]), read(tile.in[2])), out + c);
    });
  }
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
