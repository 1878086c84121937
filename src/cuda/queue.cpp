#include "cuda/queue.h"

#include <algorithm>
#include <deque>
#include <tuple>

#include "cuda/executor.h"
#include "cuda/runtime/pool.h"
#include "cuda/runtime/transfer.h"
#include "plan/block_builder.h"

namespace ingot::cuda {
namespace {

/// Copies any strided array of one rank. Its symbols are the sizes, then the strides, then the
/// bytes that the source spans.
plan::Plan strided_copy_plan(DType from, DType to, int rank) {
  plan::Plan plan;
  plan::Layout source;
  for (int id = 0; id <= 2 * rank; ++id) plan.symbol_ids.push_back(id);
  for (int axis = 0; axis < rank; ++axis) {
    source.shape.emplace_back(Symbol{axis, "size"});
    source.strides.emplace_back(Symbol{rank + axis, "stride", {-Interval::kUnbounded}});
  }
  plan.buffers = {{plan::Buffer::Kind::kInput, 0, Dim(Symbol{2 * rank, "span"})},
                  {plan::Buffer::Kind::kOutput, 0,
                   element_count(source.shape) * static_cast<std::int64_t>(size_of(to))}};
  plan.steps.push_back({ir::Map{},
                        plan::copy_program(from),
                        {{0, from, source}},
                        {{1, to, plan::dense_layout(source.shape)}}});
  return plan;
}

class Queue : public plan::Queue {
 public:
  explicit Queue(const Gpu& gpu)
      : gpu_(gpu),
        own_stream_(make_stream(gpu)),
        stream_(own_stream_.get()),
        pool_(std::make_shared<Pool>(gpu)),
        executor_(std::make_unique<Executor>(gpu, stream_)) {}
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  ~Queue() override {
    if (is_forked() || CU_TRY(cuCtxPushCurrent, gpu_.context) != CUDA_SUCCESS) return;
    CU_TRY(cuEventSynchronize, pool_->last_work());
    executor_.reset();
    pool_->close();
    CU_TRY(cuCtxPopCurrent, nullptr);
  }

  void begin(std::optional<std::uintptr_t> stream) override {
    const GpuScope scope(gpu_);
    switch_to(stream ? stream_of(*stream) : own_stream_.get());
    while (!in_flight_.empty() &&
           CU_TRY(cuEventQuery, in_flight_.front().done.get()) == CUDA_SUCCESS) {
      retire_oldest();
    }
    executor_->check_fault();
  }

  Tensor allocate(DType dtype, std::vector<std::int64_t> shape) override {
    const GpuScope scope(gpu_);
    return pool_->allocate(dtype, std::move(shape), stream_);
  }

  Tensor to_device(const Tensor& tensor) override {
    if (tensor.device().kind == Device::Kind::kCuda) return tensor;
    const GpuScope scope(gpu_);
    Tensor copy = allocate(tensor.dtype(), tensor.shape());
    if (tensor.byte_size() == 0) return copy;
    if (auto staged = upload(gpu_, tensor, address_of(bytes_of(copy)), stream_))
      keep_until_done({*std::move(staged)});
    pool_->record(stream_);
    return copy;
  }

  Tensor densify(const StridedTensor& source, DType dtype) override {
    const GpuScope scope(gpu_);
    const int rank = static_cast<int>(source.shape.size());
    SymbolValues symbols = source.shape;
    symbols.insert(symbols.end(), source.strides.begin(), source.strides.end());
    std::int64_t span = 1;
    for (int axis = 0; axis < rank; ++axis)
      span += (source.shape[axis] - 1) * std::abs(source.strides[axis]);
    symbols.push_back(span * static_cast<std::int64_t>(size_of(source.dtype)));

    std::unique_ptr<Block>& block = copiers_[{source.dtype, dtype, rank}];
    plan::TuningCache untuned;
    if (!block) {
      block = std::make_unique<Block>(gpu_, strided_copy_plan(source.dtype, dtype, rank), symbols,
                                      Precision::kFp32, untuned);
    }
    const Tensor input(source.dtype, source.shape, source.memory, source.device);
    Tensor output = allocate(dtype, source.shape);
    run(*block, symbols, {&input, 1}, {&output, 1});
    return output;
  }

  std::vector<Tensor> to_host(std::span<const Tensor> tensors) override {
    const GpuScope scope(gpu_);
    executor_->wait_for_loops(pool_->last_work());
    std::vector<Tensor> copies(tensors.begin(), tensors.end());
    for (Tensor& tensor : copies) {
      if (tensor.device().kind == Device::Kind::kCpu) continue;
      Pool::await(tensor, stream_);
      tensor = start_download(gpu_, tensor, stream_);
    }
    pool_->record(stream_);
    synchronize();
    for (Tensor& tensor : copies) tensor = finish_download(tensor);
    return copies;
  }

  void run(const plan::Block& block, const SymbolValues& symbols, std::span<const Tensor> inputs,
           std::span<const Tensor> outputs) override {
    enqueue(inputs, outputs, [&] {
      executor_->run(static_cast<const Block&>(block), symbols, inputs, outputs, stream_);
    });
    for (const Tensor& output : outputs) pool_->note_writing(output);
  }

  void launch(std::span<const Tensor> tensors,
              const std::function<void(std::uintptr_t)>& work) override {
    enqueue({}, tensors, [&] { work(address_of(stream_)); });
  }

  std::vector<plan::StepReport> profile(const plan::Block& block, const SymbolValues& symbols,
                                        std::span<const Tensor> inputs,
                                        std::span<const Tensor> outputs) override {
    const GpuScope scope(gpu_);
    run(block, symbols, inputs, outputs);
    synchronize();
    return executor_->profile(static_cast<const Block&>(block), symbols, inputs, outputs);
  }

  void synchronize() override {
    const GpuScope scope(gpu_);
    executor_->wait_for_loops(pool_->last_work());
    CU(cuEventSynchronize, pool_->last_work());
    while (!in_flight_.empty()) retire_oldest();
    executor_->check_fault();
  }

 private:
  struct InFlight {
    Owned<CUevent> done;
    std::vector<Tensor> tensors;
  };

  template <class Work>
  void enqueue(std::span<const Tensor> read, std::span<const Tensor> written, Work work) {
    const GpuScope scope(gpu_);
    for (const Tensor& tensor : read) Pool::await(tensor, stream_);
    // The caller may go on with a result on this stream.
    for (const Tensor& tensor : written) Pool::share(tensor, stream_);
    std::vector<Tensor> foreign;
    for (const auto tensors : {read, written}) {
      std::ranges::copy_if(tensors, std::back_inserter(foreign),
                           [&](const Tensor& tensor) { return !pool_->owns(tensor); });
    }
    work();
    pool_->record(stream_);
    if (!foreign.empty()) keep_until_done(std::move(foreign));
  }

  /// Runs share the arena, so each waits for the one before, whatever its stream.
  void switch_to(CUstream stream) {
    if (stream != stream_) CU(cuStreamWaitEvent, stream, pool_->last_work(), 0);
    stream_ = stream;
  }

  void keep_until_done(std::vector<Tensor> tensors) {
    if (spare_events_.empty()) spare_events_.push_back(make_event(gpu_));
    in_flight_.push_back({std::move(spare_events_.back()), std::move(tensors)});
    spare_events_.pop_back();
    CU(cuEventRecord, in_flight_.back().done.get(), stream_);
  }

  void retire_oldest() {
    spare_events_.push_back(std::move(in_flight_.front().done));
    in_flight_.pop_front();
  }

  const Gpu& gpu_;
  Owned<CUstream> own_stream_;
  CUstream stream_;
  std::shared_ptr<Pool> pool_;
  std::map<std::tuple<DType, DType, int>, std::unique_ptr<Block>> copiers_;
  std::unique_ptr<Executor> executor_;
  std::deque<InFlight> in_flight_;
  std::vector<Owned<CUevent>> spare_events_;
};

}  // namespace

std::unique_ptr<plan::Queue> make_queue(const Gpu& gpu) {
  const GpuScope scope(gpu);
  return std::make_unique<Queue>(gpu);
}

}  // namespace ingot::cuda
