// Fused attention in 16 bits on Hopper's tensor cores. A warpgroup takes 64 queries, and kKeys keys
// at a time. Heads are copied in slabs of 64 columns, filled out with zeros. Several blocks share a
// multiprocessor, so that one's softmax hides behind another's products.

#include "hopper.cuh"
#include "running_softmax.cuh"

constexpr int kSlabs = divide_up(kDepth, 64), kValueSlabs = divide_up(kValueDepth, 64);
constexpr int kQueryBytes = kQueries * 128, kKeyBytes = kKeys * 128;

struct Shared {
  u32 base;

  INLINE u32 q(int slab) const { return base + slab * kQueryBytes; }
  INLINE u32 k(int buffer, int slab) const {
    return q(kSlabs) + (buffer * (kSlabs + kValueSlabs) + slab) * kKeyBytes;
  }
  INLINE u32 v(int buffer, int slab) const { return k(buffer, kSlabs + slab); }
  INLINE u32 k_full(int buffer) const { return k(kBuffers, 0) + 16 * buffer; }
  INLINE u32 v_full(int buffer) const { return k_full(buffer) + 8; }
};

/// With the first keys come the queries.
INLINE void load_pass(const Args& a, const Head& head, Shared shared, int pass) {
  const int buffer = pass % kBuffers, group = head.head / a.heads_per_group;
  if (pass * kKeys >= head.key_count) return;
  barrier_expect(shared.k_full(buffer), kSlabs * (kKeyBytes + (pass == 0 ? kQueryBytes : 0)));
#pragma unroll
  for (int slab = 0; slab < kSlabs; ++slab) {
    if (pass == 0) {
      copy_tile(shared.q(slab), a.q_map, 64 * slab, head.first_query, head.head, head.batch,
                shared.k_full(0));
    }
    copy_tile(shared.k(buffer, slab), a.k_map, 64 * slab, pass * kKeys, group, head.batch,
              shared.k_full(buffer));
  }
  barrier_expect(shared.v_full(buffer), kValueSlabs * kKeyBytes);
#pragma unroll
  for (int slab = 0; slab < kValueSlabs; ++slab) {
    copy_tile(shared.v(buffer, slab), a.v_map, 64 * slab, pass * kKeys, group, head.batch,
              shared.v_full(buffer));
  }
}

using Results = Running<64 * kValueSlabs>;

/// Four lanes trade their pairs, so that each stores 8 neighbouring columns.
INLINE void write_results(const Args& a, const Head& head, const Results& running,
                          int first_query) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const int query = first_query + lane / 4 + 8 * r;
    const float factor = normalizer(a, running.row_total(r));
#pragma unroll
    for (int band = 0; band < divide_up(kValueDepth, 32); ++band) {
      Vec<Y, 8> eight;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float* pair = running.sums[4 * band + i] + 2 * r;
        eight.pairs[i] = pack_pair<Y>(pair[0] * factor, pair[1] * factor);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int distance = 1 + i / 2, first = i / 2 ? i % 2 : i % 2 * 2;
        u32 &low = eight.pairs[first], &high = eight.pairs[first + distance];
        const u32 traded = __shfl_xor_sync(kWholeWarp, lane & distance ? low : high, distance);
        low = lane & distance ? traded : low;
        high = lane & distance ? high : traded;
      }
      const int column = 32 * band + lane % 4 * 8;
      if (query < a.queries && column < kValueDepth)
        copy_vector<8>(head.output(a, query) + column, reinterpret_cast<const Y*>(&eight));
    }
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    hopper_attention(const __grid_constant__ Args a) {
  extern __shared__ __align__(1024) char memory[];
  const Shared shared = {kept(shared_address(memory))};
  release_next_kernel();
  const Head head(a);
  const int warp = warp_index(), first_query = head.first_query + 16 * warp;
  if (threadIdx.x < 2 * kBuffers) barrier_init(shared.k_full(0) + 8 * threadIdx.x, 1);
  if (threadIdx.x == 0) prefetch_map(a.q_map), prefetch_map(a.k_map), prefetch_map(a.v_map);
  publish_barriers();
  __syncthreads();
  await_previous_kernel();

  Results running;
  const int passes = kBuffers == 1 ? head.key_count > 0 : divide_up(head.key_count, kKeys);
  if (warp == 0 && elect_one()) {
#pragma unroll
    for (int pass = 0; pass < kBuffers; ++pass) load_pass(a, head, shared, pass);
  }
  __syncwarp();
#pragma unroll 1
  for (int pass = 0; pass < passes; ++pass) {
    const int buffer = pass % kBuffers, parity = pass / kBuffers % 2;
    const Patch patch = {first_query, pass * kKeys};
    Scores bias, scores;
    patch.load_bias(a, head, bias);
    barrier_wait(shared.k_full(buffer), parity);
    begin_products();
#pragma unroll
    for (int step = 0; step < divide_up(kDepth, 16); ++step) {
      score(scores[0], matrix_descriptor(shared.q(step / 4) + warp / 4 * 64 * 128) + step % 4 * 2,
            matrix_descriptor(shared.k(buffer, step / 4)) + step % 4 * 2, step > 0);
    }
    commit_products();
    await_products<0>();
    pin<kKeys / 2>(scores[0]);
    patch.bias_and_mask(a, bias, scores);
    running.absorb(scores);

    u32 weights[kKeys / 16][4];
#pragma unroll
    for (int step = 0; step < kKeys / 16; ++step) pack_weights(scores, step, weights[step]);
    pin<kKeys / 4>(weights[0]);
    pin<32 * kValueSlabs>(running.sums[0]);
    barrier_wait(shared.v_full(buffer), parity);
    begin_products();
#pragma unroll
    for (int i = 0; i < kKeys / 16 * kValueSlabs; ++i) {
      const int step = i / kValueSlabs, slab = i % kValueSlabs;
      add_values(running.sums[8 * slab], weights[step],
                 matrix_descriptor(shared.v(buffer, slab)) + 128 * step, true);
    }
    commit_products();
    await_products<0>();
    pin<32 * kValueSlabs>(running.sums[0]);
    if (kBuffers == 1 || pass + kBuffers >= passes) continue;
    __syncthreads();
    if (warp == 0 && elect_one()) load_pass(a, head, shared, pass + kBuffers);
    __syncwarp();
  }
  write_results(a, head, running, first_query);
}
