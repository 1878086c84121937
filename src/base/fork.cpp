#include "base/fork.h"

#include <pthread.h>

namespace ingot {
namespace {

/// Written only while the process has one thread.
std::uint32_t forks = 0;
[[maybe_unused]] const int kRegistered = pthread_atfork(nullptr, nullptr, [] { ++forks; });

}  // namespace

std::uint32_t fork_count() { return forks; }

}  // namespace ingot
