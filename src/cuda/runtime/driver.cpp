#include "cuda/runtime/driver.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <map>
#include <mutex>

#include "base/fail.h"
#include "base/fork.h"

namespace ingot::cuda {
namespace {

constexpr int kOldestDriver = 13000;
constexpr int kOldestArchitecture = 80;
constexpr const char* kForkProblem =
    "CUDA was started before this process was forked, and does not survive that; start workers "
    "with 'spawn'";

std::string text_of(CUresult result) {
  const char* text = "unknown error";
  CU_TRY(cuGetErrorString, result, &text);
  return text != nullptr ? text : "unknown error";
}

Target target_of(CUdevice device) {
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    CU(cuDeviceGetAttribute, &value, which, device);
    return value;
  };
  std::array<char, 256> name{};
  CU(cuDeviceGetName, name.data(), name.size(), device);
  return {name.data(),
          10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
              attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
}

/// Lets any GPU test the kernels of the oldest ones.
Target as_forced(Target target) {
  constexpr int kLeastSharedBytes = 99 << 10;
  const char* wanted = std::getenv("INGOT_CUDA_TARGET");
  if (wanted == nullptr) return target;
  if (std::string_view(wanted) != "sm_80")
    fail(ErrorCode::kInvalidValue, "INGOT_CUDA_TARGET is '{}'; expected sm_80", wanted);
  return {target.name + " as sm_80", kOldestArchitecture, target.multiprocessors, kLeastSharedBytes,
          true};
}

CUdevice device_at(int index) {
  CUdevice device = 0;
  CU(cuDeviceGet, &device, index);
  return device;
}

std::shared_mutex capture_mutex;

template <class Call>
void with_gpu(const Gpu* gpu, Call call) {
  if (is_forked() || CU_TRY(cuCtxPushCurrent, gpu->context) != CUDA_SUCCESS) return;
  call();
  CU_TRY(cuCtxPopCurrent, nullptr);
}

}  // namespace

const Library& driver() {
  static const Library library("libcuda.so.1", "driver");
  return library;
}

bool is_forked() {
  static const std::uint32_t when_started = fork_count();
  return fork_count() != when_started;
}

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  fail(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorCode::kMemAllocFailed : ErrorCode::kInternalError,
       "the GPU failed in {}: {}", call, text_of(result));
}

std::optional<std::string> driver_problem(int index) {
  if (!driver().found()) return "no NVIDIA driver is installed (" + driver().failure() + ")";
  if (is_forked()) return kForkProblem;
  if (const CUresult result = CU_TRY(cuInit, 0); result != CUDA_SUCCESS) {
    return "the NVIDIA driver did not start: " + text_of(result);
  }
  int version = 0;
  int count = 0;
  CU(cuDriverGetVersion, &version);
  CU(cuDeviceGetCount, &count);
  if (version < kOldestDriver) {
    return fmt::format("the NVIDIA driver supports CUDA {}.{}; install release 580 or later",
                       version / 1000, version % 1000 / 10);
  }
  if (index < 0 || index >= count) {
    return fmt::format("there is no GPU {}: this machine has {}", index, count);
  }
  const Target target = target_of(device_at(index));
  if (target.architecture < kOldestArchitecture) {
    return fmt::format("{} has compute capability {}.{}, and Ingot needs 8.0 or later", target.name,
                       target.architecture / 10, target.architecture % 10);
  }
  return std::nullopt;
}

const Gpu& open_gpu(int index) {
  static std::mutex mutex;
  // Leaked, since tensors may outlive static objects.
  static auto& gpus = *new std::map<int, Gpu>;
  const std::lock_guard lock(mutex);
  if (!gpus.contains(index)) {
    CU(cuInit, 0);
    Gpu gpu{index, nullptr, as_forced(target_of(device_at(index)))};
    CU(cuDevicePrimaryCtxRetain, &gpu.context, device_at(index));
    gpus[index] = gpu;
  }
  return gpus[index];
}

GpuScope::GpuScope(const Gpu& gpu) {
  if (is_forked()) fail(ErrorCode::kInvalidValue, "{}", kForkProblem);
  CUcontext current = nullptr;
  CU(cuCtxGetCurrent, &current);
  pushed_ = current != gpu.context;
  if (pushed_) CU(cuCtxPushCurrent, gpu.context);
}

GpuScope::~GpuScope() {
  if (pushed_) CU_TRY(cuCtxPopCurrent, nullptr);
}

void wait_for_gpu() {
  const std::lock_guard lock(capture_mutex);
  CU(cuCtxSynchronize);
}

std::shared_lock<std::shared_mutex> capture_lock() { return std::shared_lock(capture_mutex); }

void Destroy::operator()(std::byte* memory) const {
  with_gpu(gpu, [&] { CU_TRY(cuMemFree, address_of(memory)); });
}
void Destroy::operator()(CUstream stream) const {
  with_gpu(gpu, [&] { CU_TRY(cuStreamDestroy, stream); });
}
void Destroy::operator()(CUevent event) const {
  with_gpu(gpu, [&] { CU_TRY(cuEventDestroy, event); });
}
void Destroy::operator()(CUmodule module) const {
  with_gpu(gpu, [&] { CU_TRY(cuModuleUnload, module); });
}
void Destroy::operator()(CUgraph graph) const {
  with_gpu(gpu, [&] { CU_TRY(cuGraphDestroy, graph); });
}
void Destroy::operator()(CUgraphExec graph) const {
  with_gpu(gpu, [&] { CU_TRY(cuGraphExecDestroy, graph); });
}

DeviceMemory allocate_device(const Gpu& gpu, std::int64_t bytes) {
  CUdeviceptr address = 0;
  const CUresult result = CU_TRY(cuMemAlloc, &address, std::max(bytes, kAlignment));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    fail(ErrorCode::kMemAllocFailed, "GPU {} is out of memory: cannot allocate {} bytes", gpu.index,
         bytes);
  }
  check(result, "cuMemAlloc");
  return {static_cast<std::byte*>(pointer_to(address)), {&gpu}};
}

Owned<CUstream> make_stream(const Gpu& gpu) {
  CUstream stream = nullptr;
  CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return {stream, {&gpu}};
}

Owned<CUevent> make_event(const Gpu& gpu, bool timed) {
  CUevent event = nullptr;
  CU(cuEventCreate, &event, timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING);
  return {event, {&gpu}};
}

void* pointer_to(CUdeviceptr address) { return std::bit_cast<void*>(address); }

CUstream stream_of(std::uintptr_t handle) {
  return handle == 1 ? nullptr : std::bit_cast<CUstream>(handle);
}

}  // namespace ingot::cuda
