#include "cpu/machine.h"

#include <sched.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "base/fail.h"

namespace ingot::cpu {
namespace {

#if defined(__x86_64__)
bool has_avx_vnni() {
  unsigned eax = 0;
  unsigned unused = 0;
  __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused);
  return (eax & bit_AVXVNNI) != 0;
}
#endif

int processors_in_mask() {
  std::vector<cpu_set_t> mask(16);
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(0, bytes, mask.data()) == 0) return CPU_COUNT_S(bytes, mask.data());
  return static_cast<int>(std::thread::hardware_concurrency());
}

/// "No limit" is "max" in version 2 and -1 in version 1; neither reads as a positive number.
std::optional<int> quota_of_group(const std::string& folder) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<std::int64_t>((quota - 1) / period + 1, 1 << 20));
}

}  // namespace

std::string name_of(Target target) {
  switch (target) {
    case Target::kNeon:
      return "NEON";
    case Target::kAvx2:
      return "AVX2";
    case Target::kAvx2Vnni:
      return "AVX2-VNNI";
    case Target::kAvx512:
      return "AVX-512";
    case Target::kAvx512Vnni:
      return "AVX-512-VNNI";
    default:
      return "portable";
  }
}

namespace {

std::vector<Target> find_targets() {
  std::vector<Target> targets;
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
  if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
    if (__builtin_cpu_supports("avx512vnni")) targets.push_back(Target::kAvx512Vnni);
    targets.push_back(Target::kAvx512);
  }
  if (avx2 && has_avx_vnni()) targets.push_back(Target::kAvx2Vnni);
  if (avx2) targets.push_back(Target::kAvx2);
#endif
#if defined(__aarch64__)
  targets.push_back(Target::kNeon);
#else
  targets.push_back(Target::kPortable);
#endif
  return targets;
}

}  // namespace

/// In a virtual machine, asking the processor takes tens of microseconds.
std::vector<Target> supported_targets() {
  static const std::vector<Target> targets = find_targets();
  return targets;
}

Target default_target() {
  const std::vector<Target> targets = supported_targets();
  const char* wanted = std::getenv("INGOT_CPU_TARGET");
  if (wanted == nullptr || *wanted == '\0') return targets.front();
  std::string names;
  for (const Target target : targets) {
    if (name_of(target) == wanted) return target;
    names += (names.empty() ? "" : ", ") + name_of(target);
  }
  fail(ErrorCode::kInvalidValue, "INGOT_CPU_TARGET is '{}', but this processor runs only: {}",
       wanted, names);
}

std::optional<int> quota_in_processors(const std::string& membership, const std::string& root) {
  std::optional<int> tightest;
  std::ifstream lines(membership);
  for (std::string line; std::getline(lines, line);) {
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    const std::string mount = root + "/" + controllers;
    for (std::string group = line.substr(second + 1);; group.resize(group.rfind('/'))) {
      const std::optional<int> quota = quota_of_group(mount + group);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (group.find('/') == std::string::npos) break;
    }
  }
  return tightest;
}

int usable_processors() {
  const int in_mask = std::max(processors_in_mask(), 1);
  return std::min(in_mask,
                  quota_in_processors("/proc/self/cgroup", "/sys/fs/cgroup").value_or(in_mask));
}

std::int64_t core_cache_bytes() {
  constexpr std::int64_t kLeast = 256 << 10;
  constexpr std::int64_t kMost = 2 << 20;
  static const std::int64_t reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return reported > 0 ? std::clamp(reported, kLeast, kMost) : 2 * kLeast;
}

}  // namespace ingot::cpu
