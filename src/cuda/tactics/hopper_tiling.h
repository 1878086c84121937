// The shapes that `kernels/hopper_product.cuh` can take, and which are worth timing.
#pragma once

#include <cstdint>
#include <vector>

#include "cuda/tactics/tensor_maps.h"

namespace ingot::cuda {

constexpr int kWidestTile = 256;

/// The kernel explains each field.
struct Tiling {
  int groups = 1;
  int row_blocks = 1;
  int tile_n = 64;
  bool take_turns = false;
  int split = 1;
  int pair = 1;
  int stages = 0;
  int blocks_per_sm = 1;
  bool persistent = false;
  /// All of them if the weights stay in shared memory, or else zero.
  int kept_slices = 0;
  int parts = 1;

  int tile_m() const { return 64 * row_blocks * (take_turns ? 1 : groups); }
  int sums_per_thread() const { return row_blocks * tile_n / 2; }
  int threads() const;
  int shared_bytes() const;
  std::vector<std::int64_t> settings() const;
};

/// The likeliest few for [m, K] by [K, n], where K is so many slices. Tiles divide a `band` that
/// is not zero.
std::vector<Tiling> promising_tilings(std::int64_t m, std::int64_t n, std::int64_t slices,
                                      int parts, std::int64_t band, const Target& target,
                                      bool thorough);

}  // namespace ingot::cuda
