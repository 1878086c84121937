// A binding's launches as one CUDA graph, which other bindings with the same launches can take
// over.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "cuda/binding.h"

namespace ingot::cuda {

class Replay {
 public:
  /// Takes a launch's index.
  using FrameOf = std::function<Frame(int)>;

  /// Captures on `stream`.
  Replay(const Gpu& gpu, const Binding& binding, CUstream stream, const FrameOf& frame_of);

  bool holds_sizes_of(const Binding& binding) const { return symbols_ == binding.symbols; }
  /// The launches whose nodes hold other sizes or addresses; nothing if one of them is fixed.
  std::optional<std::vector<int>> stale_for(const Binding& binding) const;
  /// Launches already enqueued keep what they had.
  void update(const Binding& binding, const std::vector<int>& stale, const FrameOf& frame_of);
  void launch(CUstream stream) const;

 private:
  Owned<CUgraph> graph_;
  Owned<CUgraphExec> executable_;
  /// By launch; null for a fixed one.
  std::vector<CUgraphNode> nodes_;
  /// What the nodes hold. The buffers are empty after an update that failed.
  SymbolValues symbols_;
  std::vector<CUdeviceptr> buffers_;
  CUdeviceptr workspace_ = 0;
};

}  // namespace ingot::cuda
