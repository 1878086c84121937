// Comes first in each file of kernels, which Highway then compiles once for each target.
#pragma once

#include "cpu/machine.h"

#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
// Not every Arm processor has the cryptographic extension, and no kernel needs it.
#define HWY_DISABLE_PCLMUL_AES
// Every compiler gets the scalar target as its portable one. In the emulated vectors that newer
// ones would get, the maximum of lanes that all hold -infinity is finite.
#define HWY_BROKEN_EMU128 1

#include <hwy/detect_targets.h>

#if HWY_TARGETS & HWY_AVX3
#define INGOT_AVX512_KERNELS(table) N_AVX3::table
#else
#define INGOT_AVX512_KERNELS(table) HWY_STATIC_DISPATCH(table)
#endif
#if HWY_TARGETS & HWY_AVX2
#define INGOT_AVX2_KERNELS(table) N_AVX2::table
#else
#define INGOT_AVX2_KERNELS(table) HWY_STATIC_DISPATCH(table)
#endif

/// The copy of `table` that was compiled for `target`. The choice is an argument and not global
/// state, because weights are packed for one target.
#define INGOT_KERNELS_FOR(target, table)                     \
  ((target) >= Target::kAvx512 ? INGOT_AVX512_KERNELS(table) \
   : (target) >= Target::kAvx2 ? INGOT_AVX2_KERNELS(table)   \
                               : HWY_STATIC_DISPATCH(table))

#define INGOT_UNROLL _Pragma("GCC unroll 36")
/// Follows a lambda's parameters: compiles it for the target, and inlines it.
#define INGOT_LAMBDA HWY_ATTR __attribute__((always_inline))
