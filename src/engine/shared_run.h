#pragma once

#include "engine/core.h"

namespace ingot::engine {

/// The queue for a run that has no context.
inline QueuePool::Loan borrow_for_shared_run(Core& core) {
  if (!core.options().state.empty()) {
    fail(ErrorCode::kInvalidValue,
         "this engine keeps state, which callers must not share; run each stream on a context of "
         "its own");
  }
  return core.pool().borrow();
}

}  // namespace ingot::engine
