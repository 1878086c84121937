// A product with constant weights, or a convolution, on Hopper's tensor cores.
//
// One producer thread streams 128-byte slices of K through a ring of kStages buffers, and kGroups
// warpgroups multiply them. The groups either share each tile or, with kTakeTurns, alternate, so
// that one's epilogue hides behind the other's products. A cluster either splits K kSplit ways,
// for small problems, or takes kPair tiles of the same columns and reads their weights once. A
// kPersistent block walks many tiles; any other takes one. With kKeepsWeights those tiles share
// their columns, and only the first loads the weights.
//
// The weights are packed as [K slice][column][128 bytes], already swizzled, with the columns of
// each 32 ordered so that a thread's accumulators are 8 neighbouring outputs.
//
// With two PARTS, a float32 is the sum of two TF32 numbers, and three products keep its accuracy.
// The weights' second parts follow each 8 columns of their first.

#include "hopper.cuh"
#include "mma.cuh"
#if CONVOLUTION
#include "window.cuh"
#endif

constexpr int kSliceBytes = 128, kSliceElements = kSliceBytes / sizeof(X);
constexpr int kSharingGroups = kTakeTurns ? 1 : kGroups;
constexpr int kTileM = 64 * kRowBlocks * kSharingGroups;
constexpr int kLeftBytes = kTileM * kSliceBytes, kRightBytes = PARTS * kTileN * kSliceBytes;

constexpr int kCluster = kSplit * kPair;
constexpr bool kRingWraps = kPersistent || divide_up(kSlices, kSplit) > kStages;
constexpr int kTilesN = divide_up(Args::columns, kTileN);

// A thread's results: kBands bands of 32 columns, in each of which it has 8 columns of kRows rows.
constexpr int kBands = kTileN / 32, kRows = 2 * kRowBlocks;
// With a split, each warp's share of a band and row is a piece, summed by one block of the cluster.
constexpr int kPieces = 4 * kGroups * kBands * kRows, kPieceBytes = 32 * 8 * sizeof(float);
constexpr int kOwnedPieces = divide_up(kPieces, kSplit);
constexpr int kInboxBytes = (kSplit - 1) * kOwnedPieces * kPieceBytes;

struct Shared {
  u32 base;

  INLINE u32 left(int stage) const { return base + stage * kLeftBytes; }
  INLINE u32 right(int stage, int slice) const {
    return left(kStages) + (kKeepsWeights ? slice : stage) * kRightBytes;
  }
  INLINE u32 inbox() const { return right(kStages, kSlices); }
  INLINE u32 full(int stage) const { return inbox() + kInboxBytes + 8 * stage; }
  INLINE u32 empty(int stage) const { return full(kStages + stage); }
  INLINE u32 inbox_full() const { return full(2 * kStages); }
};

struct Ring {
  int stage = 0, parity = 0;

  INLINE void next() {
    if (++stage == kStages) stage = 0, parity ^= 1;
  }
  INLINE void skip(int count) {
    parity ^= (stage + count) / kStages & 1;
    stage = (stage + count) % kStages;
  }
};

/// This block's tiles, and its slices of K. Columns vary fastest, so each row is read from memory
/// once.
struct Share {
  int rank, first_tile, tile_step, tiles, first_slice, slices;

  INLINE Share(const Args& a, u32 block)
      : rank(block % kCluster),
        first_tile(block / kCluster),
        tile_step(gridDim.x / kCluster),
        tiles(divide_up(a.rows, kTileM * kPair) * kTilesN),
        first_slice(kSplit > 1 ? rank * kSlices / kSplit : 0),
        slices(kSlices % kSplit ? (rank + 1) * kSlices / kSplit - first_slice : kSlices / kSplit) {}

  INLINE int row(u32 tile) const {
    return (tile / kTilesN * kPair + (kPair > 1 ? rank : 0)) * kTileM;
  }
  INLINE int column(u32 tile) const { return tile % kTilesN * kTileN; }
};

class Producer {
 public:
  INLINE Producer(const Args& a, Shared shared, Share share)
      : a_(a), shared_(shared), share_(share) {}

  INLINE void run() {
    // The first weights do not depend on the previous kernel.
    const int early = min(share_.slices, kStages);
    begin_tile(share_.first_tile);
    prefetch_map(a_.map);
    for (int i = 0; i < early; ++i) load_right(i, i);
    if (share_.row(share_.first_tile) == 0) {
      for (int i = early; i < share_.slices; ++i) prefetch_to_l2(weights(i), kRightBytes);
    }
    await_previous_kernel();
#pragma unroll
    for (int i = 0; i < kStages; ++i) {
      if (i < early) load_left(i, i);
    }

    Ring ring;
    ring.skip(early);
    for (int tile = share_.first_tile, i = early; tile < share_.tiles; i = 0) {
      for (; i < share_.slices; ++i, ring.next()) {
        barrier_wait(shared_.empty(ring.stage), ring.parity ^ 1);
        if (kKeepsWeights && tile != share_.first_tile) {
          barrier_expect(shared_.full(ring.stage), kLoadedRows * kSliceBytes);
        } else {
          load_right(ring.stage, i);
        }
        load_left(ring.stage, i);
      }
      if constexpr (!kPersistent) break;
      begin_tile(tile += share_.tile_step);
    }
  }

 private:
  INLINE void begin_tile(int tile) {
    row_ = share_.row(tile);
    column_ = share_.column(tile);
    channel_ = first_channel(column_);
#if CONVOLUTION
    corner_ = input_position(a_, output_position(a_, row_), 0);
#endif
  }

  INLINE const char* weights(int slice) const {
    const i64 line = (share_.first_slice + slice) * kPackedColumns + column_;
    return reinterpret_cast<const char*>(a_.w) + PARTS * line * kSliceBytes;
  }

  INLINE void load_right(int stage, int slice) const {
    barrier_expect(shared_.full(stage), kLoadedRows * kSliceBytes + kRightBytes);
    if constexpr (kPair == 1) {
      bulk_copy(shared_.right(stage, slice), weights(slice), kRightBytes, shared_.full(stage));
    } else {
      constexpr int kBytes = kRightBytes / kPair;
      bulk_multicast(shared_.right(stage, slice) + share_.rank * kBytes,
                     weights(slice) + share_.rank * kBytes, kBytes, shared_.full(stage),
                     (1 << kPair) - 1);
    }
  }

  INLINE void load_left(int stage, int slice) const {
    const u32 k = share_.first_slice + slice;
#if CONVOLUTION
    constexpr int kSlicesPerTap = kSlices / kTaps;
    const u32 tap = k / kSlicesPerTap;
    copy_pixels(shared_.left(stage), a_.map, channel_ + k % kSlicesPerTap * kSliceElements,
                corner_.x, corner_.y, corner_.image, tap % kSizeX * kDilationX,
                tap / kSizeX * kDilationY, shared_.full(stage));
#else
    copy_tile(shared_.left(stage), a_.map, channel_ + k * kSliceElements, row_,
              shared_.full(stage));
#endif
  }

  const Args& a_;
  const Shared shared_;
  const Share share_;
  int row_, column_, channel_;
#if CONVOLUTION
  Position corner_;
#endif
};

INLINE u32 bits_of(int x) { return x; }

class Consumer {
 public:
  INLINE Consumer(const Args& a, Shared shared, Share share, int warp)
      : a_(a), shared_(shared), share_(share), warp_(warp), group_(kGroups > 1 ? warp / 4 : 0) {}

  INLINE void run() {
    const int turns = kTakeTurns ? kGroups : 1;
    int tile = share_.first_tile;
    if (kTakeTurns && group_ == 1) tile += share_.tile_step, ring_.skip(share_.slices);
    for (; tile < share_.tiles; tile += turns * share_.tile_step) {
      row_ = share_.row(tile) + first_row() + warp_ % 4 * 16 + lane() / 4;
      column_ = share_.column(tile) + lane() % 4 * 8;
#pragma unroll
      for (int band = 0; band < kBandsAhead; ++band) fetch_weights(band);
      await_previous_kernel();
#pragma unroll
      for (int band = 0; band < kBandsAhead; ++band) fetch_values(band);

      // Waiting out of turn could mistake an earlier lap of the ring for this one.
      if (kTakeTurns && tile != share_.first_tile) {
        asm volatile("bar.sync %0, 256;" ::"r"(1 + group_) : "memory");
      }
      multiply(kTakeTurns && tile + share_.tile_step < share_.tiles);
      if constexpr (kSplit > 1) exchange_partial_sums();
      finish();
      if constexpr (!kPersistent) break;
      if constexpr (kTakeTurns) ring_.skip(share_.slices);
    }
  }

 private:
  INLINE static int lane() { return threadIdx.x % 32; }
  INLINE int first_row() const { return kTakeTurns ? 0 : group_ * 64 * kRowBlocks; }
  INLINE int row(int i) const { return row_ + i / 2 * 64 + i % 2 * 8; }
  INLINE int column(int band) const { return column_ + 32 * band; }
  INLINE Sum& sum(int band, int i, int j) {
    return sums_[i / 2][band * 16 + j / 2 * 4 + i % 2 * 2 + j % 2];
  }
  INLINE int piece(int band, int i) const { return (band * kRows + i) * 4 * kGroups + warp_; }
  INLINE bool owns(int band, int i) const {
    return kSplit == 1 || piece(band, i) % kSplit == share_.rank;
  }

  // Positions are clamped, not skipped, so that the compiler can share a bias between rows.
  INLINE int safe_row(int i) const { return kEvenRows ? row(i) : min(row(i), a_.rows - 1); }
  INLINE int safe_column(int band) const {
    return Args::columns % kTileN ? min(column(band), (Args::columns - 1) / 8 * 8) : column(band);
  }
  INLINE void fetch_weights(int band) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      a_.fetch_weights(operands_[band % kBandsAhead][i], safe_row(i), safe_column(band));
    }
  }
  INLINE void fetch_values(int band) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      a_.fetch_values(operands_[band % kBandsAhead][i], safe_row(i), safe_column(band));
    }
  }

  INLINE void release(int stage) const {
    if constexpr (kPair == 1) {
      if (lane() == 0) barrier_arrive(shared_.empty(stage));
    } else {
      if (lane() < kPair) barrier_arrive_remote(in_block(shared_.empty(stage), lane()));
    }
  }

#if PARTS == 2
  /// The tensor cores truncate as they add, so they sum only a slice at a time.
  INLINE void multiply(bool /*pass_turn*/) {
#pragma unroll
    for (float& sum : sums_[0]) sum = 0;
    const int row = first_row() + warp_ % 4 * 16 + lane() % 16;
#pragma unroll 1
    for (int slice = 0; slice < share_.slices; ++slice, ring_.next()) {
      const u64 right = matrix_descriptor(shared_.right(ring_.stage, slice), 2048);
      barrier_wait(shared_.full(ring_.stage), ring_.parity);
      u32 high[4][4], finite_high[4][4], low[4][4];
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const int chunk = (2 * k + lane() / 16) ^ row % 8;
        load_matrices(high[k], __cvta_shared_to_generic(shared_.left(ring_.stage) +
                                                        row * kSliceBytes + 16 * chunk));
#pragma unroll
        for (int i = 0; i < 4; ++i) split(high[k][i], finite_high[k][i], low[k][i]);
      }
      pin<16>(high[0]), pin<16>(finite_high[0]), pin<16>(low[0]);
      float part[kTileN / 2];
      begin_products();
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        wgmma(part, low[k], right + 2 * k, k > 0);
        wgmma(part, finite_high[k], right + 64 + 2 * k, true);
      }
#pragma unroll
      for (int k = 0; k < 4; ++k) wgmma(part, high[k], right + 2 * k, true);
      commit_products();
      await_products<0>();
      pin<kTileN / 2>(part);
      if constexpr (kRingWraps) release(ring_.stage);
#pragma unroll
      for (int i = 0; i < kTileN / 2; ++i) sums_[0][i] += part[i];
    }
  }

  /// Rounds `x` to TF32. An infinity stays out of the small products, where it would make NaN.
  INLINE static void split(u32& x, u32& finite, u32& rest) {
    const float whole = __uint_as_float(x);
    const bool is_finite = fabsf(whole) < 3.4e38f;
    finite = is_finite ? (x + 0x1000) & ~0x1fff : 0;
    rest = is_finite ? __float_as_uint(whole - __uint_as_float(finite)) : 0;
    x = is_finite ? finite : x;
  }
#else
  INLINE void multiply(bool pass_turn) {
    int previous = 0;
#pragma unroll 1
    for (int slice = 0; slice < share_.slices; ++slice, ring_.next()) {
      const u64 left = matrix_descriptor(shared_.left(ring_.stage) + first_row() * kSliceBytes);
      const u64 right = matrix_descriptor(shared_.right(ring_.stage, slice));
      barrier_wait(shared_.full(ring_.stage), ring_.parity);
      begin_products();
#pragma unroll
      for (int k = 0; k < 4; ++k) {
#pragma unroll
        for (int block = 0; block < kRowBlocks; ++block) {
          // Descriptors count 16 bytes.
          wgmma(sums_[block], left + block * 512 + 2 * k, right + 2 * k, slice > 0 || k > 0);
        }
      }
      commit_products();
      await_products<1>();
      if constexpr (kRingWraps) {
        if (slice > 0) release(previous);
        previous = ring_.stage;
      }
    }
    if (pass_turn) asm volatile("bar.arrive %0, 256;" ::"r"(2 - group_) : "memory");
    await_products<0>();
    pin<kRowBlocks * kTileN / 2>(sums_[0]);
    if constexpr (kRingWraps) release(previous);
  }

#endif

  /// Where this lane's part of a piece waits in its owner, by the sender's distance from it.
  INLINE u32 inbox_address(int piece, int distance) const {
    return shared_.inbox() + ((distance - 1) * kOwnedPieces + piece / kSplit) * kPieceBytes +
           16 * lane();
  }

  INLINE void exchange_partial_sums() {
#pragma unroll
    for (int n = 0; n < kBands * kRows; ++n) {
      const int band = n / kRows, i = n % kRows, owner = u32(piece(band, i)) % kSplit;
      if (owner == share_.rank) continue;
      const u32 address = inbox_address(piece(band, i), u32(share_.rank + kSplit - owner) % kSplit);
#pragma unroll
      for (int j = 0; j < 8; j += 4) {
        send(owner, address + j * 128, shared_.inbox_full(),
             {bits_of(sum(band, i, j)), bits_of(sum(band, i, j + 1)), bits_of(sum(band, i, j + 2)),
              bits_of(sum(band, i, j + 3))});
      }
    }
    barrier_wait(shared_.inbox_full(), 0);
  }

  INLINE void add_partial_sums(int piece, Sum (&result)[8]) const {
#pragma unroll
    for (int distance = 1; distance < kSplit; ++distance) {
#pragma unroll
      for (int j = 0; j < 8; j += 4) {
        const auto part = load<4>(static_cast<const Sum*>(
            __cvta_shared_to_generic(inbox_address(piece, distance) + j * 128)));
        result[j] += part[0], result[j + 1] += part[1];
        result[j + 2] += part[2], result[j + 3] += part[3];
      }
    }
  }

  INLINE void finish() {
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const bool in_columns = Args::columns % kTileN == 0 || column(band) < Args::columns;
        if (!owns(band, i) || (!kEvenRows && row(i) >= a_.rows) || !in_columns) continue;
        Sum result[8];
#pragma unroll
        for (int j = 0; j < 8; ++j) result[j] = sum(band, i, j);
        add_partial_sums(piece(band, i), result);
        a_.finish(operands_[band % kBandsAhead][i], row(i), column(band), result);
      }
      if (band + kBandsAhead < kBands) {
        fetch_weights(band + kBandsAhead);
        fetch_values(band + kBandsAhead);
      }
    }
  }

  const Args& a_;
  const Shared shared_;
  const Share share_;
  const int warp_, group_;
  Ring ring_;
  int row_, column_;
  Sum sums_[kRowBlocks][kTileN / 2];
  Operands operands_[kBandsAhead][kRows];
};

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm) CLUSTER
    hopper_product(const __grid_constant__ Args a) {
  extern __shared__ __align__(1024) char memory[];
  const Shared shared = {kept(shared_address(memory))};
  const Share share(a, kept(blockIdx.x));
  const int warp = warp_index();
  release_next_kernel();
  if (threadIdx.x < kStages) {
    barrier_init(shared.full(threadIdx.x), 1);
    barrier_init(shared.empty(threadIdx.x), 4 * kSharingGroups * kPair);
  }
  if (kSplit > 1 && threadIdx.x == 0) {
    const int owned = (kPieces - share.rank + kSplit - 1) / kSplit;
    barrier_init(shared.inbox_full(), 1);
    barrier_expect(shared.inbox_full(), (kSplit - 1) * owned * kPieceBytes);
  }
  publish_barriers();
  kCluster > 1 ? cluster_meet() : __syncthreads();

  // Two groups with large tiles need the registers that the producer's warpgroup gives up.
  constexpr bool kMovesRegisters = kThreads == 384;
  if (warp >= 4 * kGroups) {
    if constexpr (kMovesRegisters) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (warp == 4 * kGroups && elect_one()) Producer(a, shared, share).run();
    __syncwarp();
    if constexpr (kPair > 1) cluster_meet();
  } else {
    if constexpr (kMovesRegisters) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    Consumer(a, shared, share, warp).run();
    // A block must outlive its partner's arrivals on its barriers.
    if constexpr (kPair > 1) cluster_meet();
  }
}
