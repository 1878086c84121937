// The CUDA driver: checked calls, and owners for its objects.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <string>

#include "base/checked.h"
#include "cuda/runtime/library.h"

/// Calls the driver and returns its result.
#define CU_TRY(name, ...) INGOT_IMPORT(::ingot::cuda::driver(), name)(__VA_ARGS__)
/// Calls the driver, and throws if it fails.
#define CU(name, ...) ::ingot::cuda::check(CU_TRY(name, __VA_ARGS__), #name)

namespace ingot::cuda {

const Library& driver();
void check(CUresult result, const char* call);
/// Whether this process is a fork of the one that started the driver.
bool is_forked();
/// Starts the driver, or says why this GPU cannot be used.
std::optional<std::string> driver_problem(int index);

/// What kernels are generated and chosen for.
struct Target {
  std::string name;
  /// 90 for compute capability 9.0.
  int architecture = 0;
  int multiprocessors = 0;
  /// The most that one block can have.
  int shared_bytes = 0;
  /// The GPU is newer, and its driver translates the kernels.
  bool is_forced = false;

  bool is_hopper() const { return architecture == 90; }
};

/// A GPU and its primary context, which is shared with the rest of the process and never released.
struct Gpu {
  int index = 0;
  CUcontext context = nullptr;
  Target target;
};
const Gpu& open_gpu(int index);

/// Makes the GPU current on this thread, for a while.
class GpuScope {
 public:
  explicit GpuScope(const Gpu& gpu);
  GpuScope(const GpuScope&) = delete;
  GpuScope& operator=(const GpuScope&) = delete;
  ~GpuScope();

 private:
  bool pushed_ = false;
};

/// Waits for all the current GPU's work. CUDA refuses that while any stream is being captured, so
/// a capture holds `capture_lock`.
void wait_for_gpu();
std::shared_lock<std::shared_mutex> capture_lock();

/// Destroys a driver object with its GPU current. Failures are ignored: at exit, the driver may
/// already be gone.
struct Destroy {
  const Gpu* gpu = nullptr;
  void operator()(std::byte* memory) const;
  void operator()(CUstream stream) const;
  void operator()(CUevent event) const;
  void operator()(CUmodule module) const;
  void operator()(CUgraph graph) const;
  void operator()(CUgraphExec graph) const;
};
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy>;

/// Freeing it waits for the GPU. These three need the GPU current.
using DeviceMemory = Owned<std::byte*>;
DeviceMemory allocate_device(const Gpu& gpu, std::int64_t bytes);
Owned<CUstream> make_stream(const Gpu& gpu);
Owned<CUevent> make_event(const Gpu& gpu, bool timed = false);

inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}
void* pointer_to(CUdeviceptr address);
/// DLPack's 1 and the driver's 0 are the same default stream.
CUstream stream_of(std::uintptr_t handle);

/// Enough for any access and any library.
constexpr std::int64_t kAlignment = 256;

}  // namespace ingot::cuda
