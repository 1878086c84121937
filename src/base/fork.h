// The child of a fork has its parent's objects, but none of the threads that were using them.
#pragma once

#include <cstdint>

namespace ingot {

/// Changes in the child of each fork. An object that keeps it can tell that it is inherited.
std::uint32_t fork_count();

}  // namespace ingot
