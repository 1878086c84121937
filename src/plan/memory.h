// Places a block's scratch buffers in one arena, for one set of sizes.
#pragma once

#include <cstdint>
#include <vector>

#include "plan/plan.h"

namespace ingot::plan {

/// Sets each buffer's first and last step. What passes from one trip of a loop to the next, or into
/// the loop from outside, lives through all of it.
void find_lifetimes(Plan& plan);

struct ArenaLayout {
  std::int64_t bytes = 0;
  /// By buffer; meaningful for scratch buffers only.
  std::vector<std::int64_t> offsets;
};

/// Buffers whose lifetimes overlap do not share bytes. Offsets are multiples of `alignment`.
ArenaLayout place_buffers(const Plan& plan, const SymbolValues& symbols, std::int64_t alignment);

}  // namespace ingot::plan
