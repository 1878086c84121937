#include "cuda/backend.h"

#include "base/fail.h"
#include "cuda/block.h"
#include "cuda/lowering.h"
#include "cuda/queue.h"
#include "cuda/runtime/compiler.h"
#include "cuda/runtime/pool.h"
#include "cuda/runtime/transfer.h"

namespace ingot::cuda {
namespace {

class Backend : public Lowering {
 public:
  Backend(const Gpu& gpu, Precision precision) : Lowering(gpu.target, precision), gpu_(gpu) {}

  Device device() const override { return {Device::Kind::kCuda, gpu_.index}; }
  std::string description() const override { return gpu_.target.name; }

  std::unique_ptr<plan::Block> compile(plan::Plan plan, const SymbolValues& usual,
                                       plan::TuningCache& tuning) override {
    const GpuScope scope(gpu_);
    return std::make_unique<Block>(gpu_, std::move(plan), usual, precision(), tuning);
  }

  std::unique_ptr<plan::Queue> make_queue() override { return cuda::make_queue(gpu_); }

 private:
  const Gpu& gpu_;
};

}  // namespace

std::optional<std::string> unavailable_reason(int index) {
  if (auto problem = driver_problem(index)) return problem;
  return compiler_problem();
}

std::unique_ptr<plan::Backend> make_backend(int index, Precision precision) {
  if (const auto reason = unavailable_reason(index)) {
    fail(ErrorCode::kInvalidValue, "cannot use cuda:{}: {}", index, *reason);
  }
  return std::make_unique<Backend>(open_gpu(index), precision);
}

void share_with_stream(const Tensor& tensor, std::uintptr_t stream) {
  Pool::share(tensor, stream_of(stream));
}

Tensor copy_to_host(const Tensor& tensor) {
  const Gpu& gpu = open_gpu(tensor.device().index);
  const GpuScope scope(gpu);
  Pool::wait(tensor);
  const Tensor started = start_download(gpu, tensor, nullptr);
  CU(cuStreamSynchronize, nullptr);
  return finish_download(started);
}

Tensor copy_for_upload(const StridedTensor& source, int index) {
  const Gpu& gpu = open_gpu(index);
  const GpuScope scope(gpu);
  return copy_for_upload(gpu, source);
}

}  // namespace ingot::cuda
