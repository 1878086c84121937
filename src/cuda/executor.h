// Runs blocks in one arena, as CUDA graphs once their launches recur.
#pragma once

#include <list>
#include <map>
#include <span>

#include "cuda/replay.h"

namespace ingot::cuda {

/// For one thread at a time, with the GPU current. The caller orders runs on different streams.
class Executor {
 public:
  /// Captures on `own_stream`.
  Executor(const Gpu& gpu, CUstream own_stream);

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
  using Sizes = std::vector<std::int64_t>;
  using Key = std::pair<const Block*, Sizes>;

  struct Entry {
    Key key;
    Binding binding;
    int first_code = 0;
    std::shared_ptr<Replay> replay = nullptr;
    /// What it has cost to have no graph of its own, in changed nodes.
    std::size_t debt = 0;
  };
  struct History {
    int first_step = 0;
    Sizes sizes = {};
    /// From the sizes before those.
    Sizes change = {};
  };

  Entry& bind(const Block& block, const SymbolValues& symbols);
  CUdeviceptr reserve_arena(std::int64_t bytes);
  Frame frame_of(const Entry& entry, int index, CUstream stream);
  void follow(const Entry& entry, CUstream stream,
              const std::function<void(int, const Frame&)>& launch);
  /// Returns whether the entry's graph is now ready to launch.
  bool prepare_graph(Entry& entry);
  bool build_graph(Entry& entry);
  void look_ahead(const Entry& entry);

  const Gpu& gpu_;
  CUstream own_stream_;
  LibraryHandles handles_;
  DeviceMemory arena_;
  std::int64_t arena_bytes_ = 0;
  /// The most recently used first.
  std::list<Entry> entries_;
  std::map<Key, std::list<Entry>::iterator> by_key_;
  std::map<const Block*, History> histories_;
  /// Host memory that kernels write to: the code of any fault, then that of a refusal.
  std::shared_ptr<volatile int> fault_;
  /// By code, as of the latest run.
  std::map<int, Error> refusals_;
  bool has_run_control_flow_ = false;
  /// A step's fault code is one more than its index here.
  std::vector<const plan::Step*> steps_;
};

}  // namespace ingot::cuda
