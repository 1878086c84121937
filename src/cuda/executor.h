// Runs blocks in one arena, as one CUDA graph for each shape that recurs.
#pragma once

#include <list>
#include <map>
#include <span>

#include "cuda/block.h"

namespace ingot::cuda {

/// For one thread at a time, with the GPU current. The caller orders runs on different streams.
class Executor {
 public:
  /// Captures on `own_stream`.
  Executor(const Gpu& gpu, CUstream own_stream);
  ~Executor();

  void run(const Block& block, const SymbolValues& symbols, std::span<const Tensor> inputs,
           std::span<const Tensor> outputs, CUstream stream);
  /// Runs the block on the executor's own stream, which must be idle, timing each step.
  std::vector<plan::StepReport> profile(const Block& block, const SymbolValues& symbols,
                                        std::span<const Tensor> inputs,
                                        std::span<const Tensor> outputs);
  /// Comes before any other wait for `done`, since a loop may never end. Throws if cancelled.
  void wait_for_loops(CUevent done);
  /// Throws, once, if a kernel has met an index out of range or an overflow.
  void check_fault();

 private:
  struct Binding;
  using Key = std::pair<const Block*, std::vector<std::int64_t>>;

  Binding& bind(const Block& block, const SymbolValues& symbols);
  CUdeviceptr reserve_arena(std::int64_t bytes);
  Frame frame_of(const Binding& binding, int index, CUstream stream);
  void follow(const Binding& binding, CUstream stream,
              const std::function<void(int, const Frame&)>& launch);
  void build_graph(Binding& binding);

  const Gpu& gpu_;
  CUstream own_stream_;
  LibraryHandles handles_;
  DeviceMemory arena_;
  std::int64_t arena_bytes_ = 0;
  /// The most recently used first.
  std::list<Binding> bindings_;
  std::map<Key, std::list<Binding>::iterator> by_key_;
  /// Host memory that kernels write to.
  std::shared_ptr<volatile int> fault_;
  bool has_run_loops_ = false;
  /// A step's fault code is one more than its index here.
  std::vector<const plan::Step*> steps_;
  std::map<const Block*, int> first_step_;
};

}  // namespace ingot::cuda
