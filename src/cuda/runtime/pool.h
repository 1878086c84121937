// Device memory for tensors that callers keep.
#pragma once

#include <deque>
#include <memory>
#include <mutex>

#include "cuda/runtime/driver.h"
#include "ingot/tensor.h"

namespace ingot::cuda {

/// A released allocation is reused at once on the stream that it was made for, where the order of
/// work protects it. If any other stream is involved, the GPU is first waited for.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  explicit Pool(const Gpu& gpu);

  Tensor allocate(DType dtype, std::vector<std::int64_t> shape, CUstream stream);
  bool owns(const Tensor& tensor) const;
  /// Marks the work so far on `stream` as what the pool's tensors wait for.
  void record(CUstream stream);
  CUevent last_work() const { return last_work_.get(); }
  /// Readers of the tensor wait for this pool's work from now on, whichever pool made it.
  void note_writing(const Tensor& tensor);
  /// Frees what is idle, and from now on whatever is released.
  void close();

  /// Makes `stream` wait for a tensor, if a pool made it, and says whether it had to. The caller
  /// keeps the tensor until the stream has done with it.
  static bool await(const Tensor& tensor, CUstream stream);
  /// The same for a stream that may use the tensor after its release.
  static void share(const Tensor& tensor, CUstream stream);
  /// Makes the host wait for a tensor, if a pool made it.
  static void wait(const Tensor& tensor);

 private:
  struct Allocation {
    DeviceMemory memory;
    std::int64_t bytes = 0;
    CUstream stream = nullptr;
    /// Other streams may be using it.
    bool shared = false;
    /// No stream is.
    bool settled = false;
  };
  struct Lease;

  Allocation take(std::int64_t bytes, CUstream stream);
  void release(Allocation allocation);

  const Gpu& gpu_;
  Owned<CUevent> last_work_;
  std::mutex mutex_;
  /// Oldest first.
  std::deque<Allocation> idle_;
  std::int64_t idle_bytes_ = 0;
  std::int64_t largest_ = 0;
  bool closed_ = false;
};

}  // namespace ingot::cuda
