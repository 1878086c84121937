#pragma once

#include <memory>

#include "cpu/thread_pool.h"
#include "plan/backend.h"

namespace ingot::cpu {

/// Its work is done by the time that each call returns.
std::unique_ptr<plan::Queue> make_queue(std::shared_ptr<ThreadPool> pool);

}  // namespace ingot::cpu
