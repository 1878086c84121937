// The warp-level tensor-core instructions of sm_80 and later, for 16-bit floats.
#pragma once

/// sums[16 x 8] += left[16 x 16] * right[16 x 8]
template <class T>
INLINE void mma(float (&sums)[4], const u32 (&left)[4], u32 right_low, u32 right_high) {
#define MMA(type)                                                            \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right_low), "r"(right_high))
  if constexpr (kSame<T, f16>) {
    MMA("f16");
  } else {
    MMA("bf16");
  }
#undef MMA
}

/// Four 8 x 8 matrices; lanes 8i to 8i + 7 give the rows of the i-th.
INLINE void load_matrices(u32 (&parts)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])
               : "r"(shared_address(row))
               : "memory");
}

INLINE void load_matrices_transposed(u32 (&parts)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])
               : "r"(shared_address(row))
               : "memory");
}

/// 16 bytes to shared memory, or zeros unless `valid`.
INLINE void copy_async(void* target, const void* source, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(target)),
               "l"(source), "r"(valid ? 16 : 0)
               : "memory");
}

INLINE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
