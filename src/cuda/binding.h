// A block at one set of sizes: what it launches, and where its buffers lie.
#pragma once

#include <span>
#include <vector>

#include "cuda/block.h"

namespace ingot::cuda {

struct Binding {
  using Tensors = std::span<const Tensor>;

  struct Launch {
    int step = 0;
    const Block::Choice* choice = nullptr;
    /// A library's nodes in a graph, and those of a branch or loop, cannot be given new arguments.
    bool is_fixed = false;

    bool operator==(const Launch&) const = default;
  };
  /// An input or output. One that a fixed launch touches is copied through the arena.
  struct Port {
    int buffer = 0;
    bool staged = false;
  };

  /// Until `place`, addresses are offsets into the arena.
  Binding(const Block& block, SymbolValues symbols);
  void place(CUdeviceptr arena);

  const plan::Plan& plan() const { return block->plan(); }
  /// Takes the caller's addresses, or copies what is staged.
  void attach(Tensors inputs, Tensors outputs, CUstream stream);
  void copy_out(Tensors outputs, CUstream stream) const;
  void start(int index, const Frame& frame) const;

  const Block* block;
  SymbolValues symbols;
  std::vector<Launch> launches;
  /// Of each launch.
  std::vector<plan::Control> controls;
  bool has_control_flow = false;
  /// By step: what a run raises if it enters a region that does not hold for these sizes.
  std::vector<std::pair<int, Error>> refusals;
  std::vector<Port> ports;
  std::vector<CUdeviceptr> buffers;
  CUdeviceptr workspace = 0;
  std::int64_t arena_bytes = 0;

 private:
  void list_launches();
  void lay_out();
};

}  // namespace ingot::cuda
