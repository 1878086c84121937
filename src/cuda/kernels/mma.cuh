// The warp-level tensor-core instructions of sm_80 and later.
#pragma once

INLINE u32 bits_of(float x) { return __float_as_uint(x); }

/// What the tensor cores leave out of a float32.
INLINE u32 beyond_tf32(u32 x) { return bits_of(__uint_as_float(x) - __uint_as_float(x & ~0x1fff)); }

/// sums[16 x 8] += left[16 x K] * right[K x 8], where K is 32 bytes. Three products of TF32 numbers
/// keep the accuracy of float32.
template <class T>
INLINE void mma(float (&sums)[4], const u32 (&left)[4], u32 right_low, u32 right_high) {
#define MMA(k, type, left, low, high)                                        \
  asm("mma.sync.aligned.m16n8k" k ".row.col.f32." type "." type              \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(low), "r"(high))
  if constexpr (kSame<T, f16>) {
    MMA("16", "f16", left, right_low, right_high);
  } else if constexpr (kSame<T, bf16>) {
    MMA("16", "bf16", left, right_low, right_high);
  } else {
    const u32 rest[4] = {beyond_tf32(left[0]), beyond_tf32(left[1]), beyond_tf32(left[2]),
                         beyond_tf32(left[3])};
    MMA("8", "tf32", rest, right_low, right_high);
    MMA("8", "tf32", left, beyond_tf32(right_low), beyond_tf32(right_high));
    MMA("8", "tf32", left, right_low, right_high);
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
