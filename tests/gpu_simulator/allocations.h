// The simulated GPU's memory, and the host memory that it can reach.
#pragma once

#include "ptx.h"

namespace simulator {

/// Fills what has not been written. It is NaN in every float type.
constexpr u8 kPoison = 0xff;

struct Allocation {
  u64 bytes = 0;
  /// A kernel has written it, so it is no weight.
  bool holds_results = false;
};

/// Zero if the GPU is full.
u64 allocate(Space space, u64 bytes);
void release(u64 address);
u64 allocated_bytes();
constexpr u64 kCapacity = u64{6} << 30;

/// Throws unless one allocation holds all these bytes.
Allocation& allocation_at(u64 address, u64 bytes);
u8* host_pointer(u64 address);
/// Both of the above.
u8* checked_pointer(u64 address, u64 bytes);

}  // namespace simulator
