// One way to compute a step: a library call, a generated kernel, or the one and then the other.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cuda/runtime/driver.h"
#include "plan/backend.h"

namespace ingot::cuda {

/// Buffers that a tactic's operands may name besides the plan's.
constexpr int kWorkspaceBuffer = -1;
constexpr int kPackedBuffer = -2;
/// Its address is the handle of the enclosing conditional node, or null outside a graph.
constexpr int kConditionHandle = -3;

/// The libraries' handles, made when first needed, for one thread at a time.
struct LibraryHandles {
  std::shared_ptr<void> cublas;
  std::shared_ptr<void> cudnn;
};

/// Where everything is during one run of one step.
struct Frame {
  const SymbolValues& symbols;
  /// By the plan's buffer.
  const std::vector<CUdeviceptr>& buffers;
  LibraryHandles& handles;
  CUstream stream = nullptr;
  CUdeviceptr workspace = 0;
  /// Where a kernel writes `fault_code` for an index out of range, or its negative for an overflow.
  CUdeviceptr fault = 0;
  CUdeviceptr packed = 0;
  int fault_code = 0;
  CUgraphConditionalHandle condition = 0;

  CUdeviceptr address(const plan::Operand& operand) const;
};

struct Function {
  Owned<CUmodule> module;
  CUfunction handle = nullptr;
};

/// Its argument is one struct of 8-byte fields: the tensor maps, the fault address and code,
/// the pointers and the sizes.
struct Kernel {
  /// Of the kernel function and of its file.
  std::string name;
  std::string source;
  std::vector<std::function<CUtensorMap(const Frame&)>> tensor_maps;
  std::vector<plan::Operand> pointers;
  std::vector<Dim> sizes;
  Dim blocks = 0;
  int threads = 0;
  int shared_bytes = 0;
  /// Whether the GPU can start it before the previous kernel ends.
  bool can_overlap = false;
  /// Null until loaded.
  std::shared_ptr<const Function> function;
};

/// A weight that is rearranged at load into kPackedBuffer. A step's tactics of one name share it.
struct Packing {
  int weight = 0;
  std::int64_t bytes = 0;
  std::function<Tensor(const Tensor&)> pack;
};

struct Tactic {
  plan::Tactic id;
  std::function<void(const Frame&)> library_call;
  std::optional<Kernel> kernel;
  std::optional<Packing> packing;
  Dim workspace_bytes = 0;
  /// Whether it serves these sizes; null if it serves all.
  std::function<bool(const SymbolValues&)> fits;

  bool serves(const SymbolValues& symbols) const { return !fits || fits(symbols); }
};

/// Its inputs and then its outputs.
std::vector<plan::Operand> operands_of(const plan::Step& step);

struct Problem {
  const plan::Plan& plan;
  const plan::Step& step;
  const SymbolValues& usual;
  const Target& target;
  Precision precision;
  /// False if `usual` only typifies a class of other sizes, which merits less tuning.
  bool is_usual = true;

  const plan::Operand& input(int index) const { return step.inputs[index]; }
  const plan::Operand& output(int index = 0) const { return step.outputs[index]; }
  bool is_weight(const plan::Operand& operand) const;
  /// The index of the weight that the operand is the whole of, in its stored order.
  std::optional<int> whole_weight(const plan::Operand& operand) const;
  std::int64_t usually(const Dim& size) const { return size.evaluate(usual); }
};

/// Makes its tactic only if wanted, and only while the problem lives.
struct Candidate {
  plan::Tactic id;
  std::function<Tactic()> make;
  /// Never timed: it is taken where nothing else works.
  bool last_resort = false;

  Tactic build() const;
};
using Candidates = std::vector<Candidate>;

/// Every way to compute the step. The last needs no library, and serves all sizes.
Candidates candidates_for(const Problem& problem);

/// "hopper_product[64, 32]".
std::string to_text(const plan::Tactic& id);

}  // namespace ingot::cuda
