// Hopper's transaction barriers, clusters, bulk copies and products. Addresses are of shared
// memory.
#pragma once

INLINE void barrier_init(u32 barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals));
}

/// Makes initialised barriers visible to the copy engine and to the cluster.
INLINE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

INLINE void barrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/// Takes an address from `in_block`.
INLINE void barrier_arrive_remote(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/// Arrives, and holds the phase open until `bytes` have landed.
INLINE void barrier_expect(u32 barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

INLINE void barrier_wait(u32 barrier, int parity) {
  asm volatile(
      "{ .reg .pred done;\n"
      "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@!done bra again; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

INLINE void cluster_sync() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

/// Much cheaper, but orders no memory except published barriers.
INLINE void cluster_meet() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

/// The same place in another block of the cluster.
INLINE u32 in_block(u32 address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

/// Writes 16 bytes into block `rank`, counting them on its barrier.
INLINE void send(int rank, u32 address, u32 barrier, uint4 value) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, %4, %5}, "
      "[%1];" ::"r"(in_block(address, rank)),
      "r"(in_block(barrier, rank)), "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w)
      : "memory");
}

INLINE void bulk_copy(u32 target, const void* source, int bytes, u32 barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(target),
      "l"(source), "r"(bytes), "r"(barrier)
      : "memory");
}

/// To the same place, and counted on the same barrier, in each block of the mask.
INLINE void bulk_multicast(u32 target, const void* source, int bytes, u32 barrier, u16 blocks) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1], %2, [%3], %4;" ::"r"(target),
      "l"(source), "r"(bytes), "r"(barrier), "h"(blocks)
      : "memory");
}

INLINE void prefetch_to_l2(const void* source, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(source), "r"(bytes));
}

INLINE void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

INLINE void copy_tile(u32 target, const TensorMap& map, int column, int row, u32 barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4}], [%2];" ::"r"(target),
      "l"(&map), "r"(barrier), "r"(column), "r"(row)
      : "memory");
}

INLINE void copy_tile(u32 target, const TensorMap& map, int column, int row, int plane, int batch,
                      u32 barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(target),
      "l"(&map), "r"(barrier), "r"(column), "r"(row), "r"(plane), "r"(batch)
      : "memory");
}

/// One tap of successive windows, the first of which has its corner at (x, y) of `image`.
INLINE void copy_pixels(u32 target, const TensorMap& map, int channel, int x, int y, int image,
                        u16 tap_x, u16 tap_y, u32 barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(target),
      "l"(&map), "r"(barrier), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(tap_x), "h"(tap_y)
      : "memory");
}

/// Describes rows of 128 swizzled bytes, in groups of 8 that are `stride` bytes apart.
INLINE u64 matrix_descriptor(u32 address, u64 stride = 1024) {
  return (address & 0x3ffff) >> 4 | 64ULL << 16 | stride / 16 << 32 | 1ULL << 62;
}

INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
INLINE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Stops the compiler from moving uses of these registers across the asynchronous products.
template <int kCount, class T>
INLINE void pin(T* values) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if constexpr (kSame<T, float>) {
      asm volatile("" : "+f"(values[i])::"memory");
    } else {
      asm volatile("" : "+r"(values[i])::"memory");
    }
  }
}

/// True in one lane of a converged warp.
INLINE bool elect_one() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected;
}

/// A value that a converged warp shares. The shuffle tells the compiler so, and stops it from
/// reading a slow special register again at each use.
INLINE u32 kept(u32 value) { return __shfl_sync(kWholeWarp, value, 0); }

INLINE int warp_index() { return kept(threadIdx.x / 32); }
