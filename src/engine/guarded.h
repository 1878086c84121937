#pragma once

#include <exception>
#include <new>
#include <stdexcept>

#include "base/fail.h"

namespace ingot::engine {

/// Calls `work` at a public entry point, where nothing but `Error` may be thrown.
template <class Work>
auto guarded(Work work) {
  try {
    return work();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::kMemAllocFailed, "out of host memory");
  } catch (const std::length_error&) {
    fail(ErrorCode::kMemAllocFailed, "out of host memory");
  } catch (const std::exception& error) {
    fail(ErrorCode::kInternalError, "internal error: {}", error.what());
  }
}

}  // namespace ingot::engine
