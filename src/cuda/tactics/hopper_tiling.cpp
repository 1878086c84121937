#include "cuda/tactics/hopper_tiling.h"

#include <algorithm>

namespace ingot::cuda {
namespace {

constexpr int kMostStages = 12;
/// What the hardware keeps of each block's shared memory.
constexpr int kReservedBytes = 1024;

std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

struct Sizes {
  std::int64_t m, n, slices;
  int parts;
  const Target& target;

  std::int64_t blocks(const Tiling& tiling) const {
    return divide_up(m, std::int64_t{tiling.tile_m()} * tiling.pair) * tiling.pair *
           divide_up(n, tiling.tile_n) * tiling.split;
  }
};

/// Gives it the most stages that leave room for `residents` blocks on a multiprocessor.
bool fit_stages(Tiling& tiling, int residents, std::int64_t useful, const Target& target) {
  const int budget = (target.shared_bytes + kReservedBytes) / residents - kReservedBytes;
  tiling.stages = static_cast<int>(std::min<std::int64_t>(useful, kMostStages));
  while (tiling.stages > 0 && tiling.shared_bytes() > budget) --tiling.stages;
  return tiling.stages >= std::min<std::int64_t>(useful, 3);
}

/// For 64 rows.
int cycles_per_slice(const Tiling& tiling) {
  return tiling.parts > 1 ? 6 * tiling.tile_n + 250
                          : std::max(2 * tiling.tile_n, 64 + tiling.tile_n);
}

/// Roughly, in cycles: one block loads its rows, multiplies, exchanges and stores.
double latency(const Tiling& tiling, const Sizes& sizes) {
  const auto slices = static_cast<double>(divide_up(sizes.slices, tiling.split));
  const auto rows = static_cast<double>(std::min<std::int64_t>(tiling.tile_m(), sizes.m));
  const double late_weights = std::max(0.0, slices - tiling.stages) * tiling.tile_n * tiling.parts;
  const double loading = (slices * rows + late_weights) * kSliceBytes / 50;
  const double products = slices * tiling.groups * cycles_per_slice(tiling);
  const double area = tiling.tile_m() * tiling.tile_n;
  const double finishing = tiling.split > 1 ? 500 + area / 8 : area / 12;
  const auto crowding =
      static_cast<double>(divide_up(sizes.blocks(tiling), sizes.target.multiprocessors));
  return crowding * (std::max(loading, products) + finishing);
}

/// For problems of one wave. Half of the shared memory is left for the next kernel to start in.
std::vector<Tiling> small_tilings(const Sizes& sizes) {
  std::vector<Tiling> tilings;
  for (const int groups : {1, 2}) {
    for (const int tile_n : {32, 64, 96, 128, 192}) {
      for (const int split : {1, 2, 3, 4, 6, 8}) {
        Tiling tiling{.groups = groups, .tile_n = tile_n, .split = split, .parts = sizes.parts};
        if (tile_n >= sizes.n + 32 || tile_n * sizes.parts > 192 ||
            (groups == 2 && sizes.m <= 64) || split > sizes.slices ||
            sizes.blocks(tiling) > std::int64_t{2} * sizes.target.multiprocessors) {
          continue;
        }
        if (fit_stages(tiling, 2, divide_up(sizes.slices, split), sizes.target)) {
          tilings.push_back(tiling);
        }
      }
    }
  }
  std::ranges::stable_sort(tilings, {},
                           [&](const Tiling& tiling) { return latency(tiling, sizes); });
  return tilings;
}

/// Roughly, in cycles: the busiest multiprocessor multiplies, loads or finishes, whichever is
/// slowest.
double duration(const Tiling& tiling, const Sizes& sizes) {
  const auto slices = static_cast<double>(sizes.slices);
  const double area = tiling.tile_m() * tiling.tile_n;
  const double products = slices * tiling.tile_m() * cycles_per_slice(tiling) / 128;
  const double loading =
      slices *
      (tiling.tile_m() +
       (tiling.kept_slices > 0 ? 0 : 1.0 * tiling.parts * tiling.tile_n / tiling.pair)) *
      kSliceBytes / 45;
  const double streaming = std::max(products, loading);
  const double finishing = area / 12;
  const bool overlaps = tiling.take_turns || tiling.blocks_per_sm > 1;
  const auto waves =
      static_cast<double>(divide_up(sizes.blocks(tiling), sizes.target.multiprocessors));
  return streaming + finishing +
         (waves - 1) * (overlaps ? std::max(streaming, finishing) : streaming + finishing);
}

/// For problems of many tiles a block.
std::vector<Tiling> large_tilings(const Sizes& sizes) {
  const std::vector<Tiling> shapes = {
      {.groups = 2, .row_blocks = 2, .tile_n = 128, .take_turns = true},
      {.groups = 2, .row_blocks = 2, .tile_n = 128, .take_turns = true, .pair = 2},
      {.groups = 2, .row_blocks = 2, .tile_n = 192, .take_turns = true, .pair = 2},
      {.groups = 2, .row_blocks = 1, .tile_n = 256, .take_turns = true, .pair = 2},
      {.groups = 2, .row_blocks = 2, .tile_n = 96, .take_turns = true},
      {.groups = 2, .row_blocks = 2, .tile_n = 64, .take_turns = true},
      {.groups = 2, .row_blocks = 2, .tile_n = 32, .take_turns = true},
      {.groups = 2, .row_blocks = 1, .tile_n = 256},
      {.groups = 2, .row_blocks = 1, .tile_n = 256, .pair = 2},
      {.groups = 2, .row_blocks = 1, .tile_n = 192},
      {.groups = 2, .row_blocks = 1, .tile_n = 192, .pair = 2},
      {.groups = 2, .row_blocks = 2, .tile_n = 128},
      {.groups = 2, .row_blocks = 1, .tile_n = 128},
      {.groups = 2, .row_blocks = 1, .tile_n = 64, .blocks_per_sm = 2},
      {.groups = 1, .row_blocks = 1, .tile_n = 128, .blocks_per_sm = 2},
      {.groups = 1, .row_blocks = 1, .tile_n = 64, .blocks_per_sm = 3},
      {.groups = 1, .row_blocks = 1, .tile_n = 32, .blocks_per_sm = 3},
  };
  // Two parts take more than twice the registers.
  const std::vector<Tiling> lean_shapes = {
      {.groups = 2, .tile_n = 128},       {.groups = 2, .tile_n = 128, .pair = 2},
      {.groups = 2, .tile_n = 96},        {.groups = 2, .tile_n = 64},
      {.tile_n = 64, .blocks_per_sm = 2}, {.tile_n = 32, .blocks_per_sm = 2},
  };
  std::vector<Tiling> tilings;
  for (Tiling tiling : sizes.parts > 1 ? lean_shapes : shapes) {
    tiling.parts = sizes.parts;
    const bool wasteful = 4 * round_up(sizes.n, tiling.tile_n) > 5 * round_up(sizes.n, 32);
    const bool needlessly_narrow = tiling.tile_n == 32 && sizes.n > 160;
    const bool too_few = 2 * sizes.blocks(tiling) < sizes.target.multiprocessors;
    tiling.persistent = true;
    if (wasteful || needlessly_narrow || too_few) continue;
    // A block can keep its weights if all its tiles have the same columns.
    Tiling keeping = tiling;
    keeping.kept_slices = static_cast<int>(std::min<std::int64_t>(sizes.slices, 1024));
    const std::int64_t blocks = std::int64_t{sizes.target.multiprocessors} * tiling.blocks_per_sm;
    if (tiling.pair == 1 && blocks % divide_up(sizes.n, tiling.tile_n) == 0 &&
        fit_stages(keeping, tiling.blocks_per_sm, kMostStages, sizes.target) &&
        keeping.stages >= 4) {
      tilings.push_back(keeping);
    } else if (fit_stages(tiling, tiling.blocks_per_sm, kMostStages, sizes.target)) {
      tilings.push_back(tiling);
    }
  }
  std::ranges::stable_sort(tilings, {},
                           [&](const Tiling& tiling) { return duration(tiling, sizes); });
  return tilings;
}

}  // namespace

int Tiling::threads() const {
  const bool moves_registers = persistent && groups == 2 && parts * sums_per_thread() >= 96;
  return 128 * groups + (moves_registers ? 128 : 32);
}

int Tiling::shared_bytes() const {
  const int pieces = 4 * groups * (tile_n / 32) * 2 * row_blocks;
  const int inbox = (split - 1) * static_cast<int>(divide_up(pieces, split)) * 1024;
  return (stages * tile_m() + (kept_slices > 0 ? kept_slices : stages) * tile_n * parts) *
             kSliceBytes +
         inbox + 8 * (2 * stages + 1);
}

std::vector<std::int64_t> Tiling::settings() const {
  return {tile_m(),   tile_n, groups, take_turns ? 1 : 0,
          split,      pair,   stages, persistent ? blocks_per_sm : 0,
          kept_slices};
}

std::vector<Tiling> promising_tilings(std::int64_t m, std::int64_t n, std::int64_t slices,
                                      int parts, std::int64_t band, const Target& target,
                                      bool thorough) {
  const Sizes sizes{std::max<std::int64_t>(m, 1), n, slices, parts, target};
  const bool fills_gpu = m * round_up(n, 32) >= std::int64_t{64} * 64 * target.multiprocessors;
  std::vector<Tiling> tilings = small_tilings(sizes);
  std::vector<Tiling> large = fills_gpu ? large_tilings(sizes) : std::vector<Tiling>();
  for (auto* list : {&tilings, &large})
    std::erase_if(*list, [&](const Tiling& tiling) { return band % tiling.tile_n != 0; });
  // Each costs half a second to compile, and more than these rarely find a faster one.
  const bool has_both = !tilings.empty() && !large.empty();
  const std::size_t kept = (thorough ? 7 : 4) - (has_both ? 1 : 0);
  tilings.resize(std::min(tilings.size(), kept));
  large.resize(std::min(large.size(), kept));
  tilings.insert(tilings.end(), large.begin(), large.end());
  if (tilings.empty()) tilings.push_back({.stages = 4, .parts = parts});
  return tilings;
}

}  // namespace ingot::cuda
