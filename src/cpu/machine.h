// What the processor and the operating system offer.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ingot::cpu {

/// The instruction sets that kernels are compiled for.
enum class Target : std::uint8_t { kPortable, kNeon, kAvx2, kAvx2Vnni, kAvx512, kAvx512Vnni };

/// "AVX-512".
std::string name_of(Target target);
/// Those that this processor runs, best first.
std::vector<Target> supported_targets();
/// The best, or the one that INGOT_CPU_TARGET names.
Target default_target();

/// The processors in the affinity mask, or fewer under a control group's quota.
int usable_processors();
/// The tightest quota, rounded up, of the groups listed in `membership` (as in /proc/self/cgroup)
/// and of their ancestors, all mounted under `root`.
std::optional<int> quota_in_processors(const std::string& membership, const std::string& root);

/// The size of one core's second-level cache.
std::int64_t core_cache_bytes();

}  // namespace ingot::cpu
