// What a device provides. It runs blocks of steps; the schedule around them handles other
// control flow, sizes that depend on data, and the nodes that the device lacks.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/elements.h"
#include "base/fail.h"
#include "passes/passes.h"
#include "plan/plan.h"

namespace ingot::plan {

/// Tactics chosen by timing, by a description of the problem that includes the target. It comes
/// from engine files, so a back end checks each entry and ignores one that it cannot use.
struct Tactic {
  std::string name;
  std::vector<std::int64_t> settings;
};
using TuningCache = std::map<std::string, Tactic>;

struct StepReport {
  /// The primitive, and how the device computes it.
  std::string kind;
  std::string tactic;
  /// Only `Queue::profile` fills these.
  double milliseconds = 0;
  Work work;
};

/// Puts staged weights in place. Call it while no thread is in a run; it waits for enqueued work.
using Commit = std::function<void()>;

/// A compiled plan, with its weights on the device. Shared by all queues; only a commit changes it.
class Block {
 public:
  virtual ~Block() = default;
  virtual const Plan& plan() const = 0;
  /// One per step.
  virtual std::vector<StepReport> describe() const = 0;
  /// Computes and packs again the plan's weights that are `stale`, while runs go on with the old
  /// ones. Changes nothing: the result copies them to the same addresses. It is null if the new
  /// values need other kernels.
  virtual Commit stage_weights(std::span<const int> /*stale*/) {
    fail(ErrorCode::kRefitFailed, "this device cannot replace weights");
  }
};

/// The arena and the ordered work of one context, used by one thread at a time. The blocks that it
/// has run must outlive it; the tensors that it made need not.
class Queue {
 public:
  virtual ~Queue() = default;

  /// Starts a run on the caller's stream (0 is CUDA's default one), or else on the queue's own.
  /// Throws if an earlier run has since failed.
  virtual void begin(std::optional<std::uintptr_t> stream) = 0;
  /// Device memory that belongs to the caller.
  virtual Tensor allocate(DType dtype, std::vector<std::int64_t> shape) = 0;
  /// The tensor itself if it is there already. The host's copy may change once this returns.
  virtual Tensor to_device(const Tensor& tensor) = 0;
  /// A dense copy, on the device, of an array that is on the device.
  virtual Tensor densify(const StridedTensor& source, DType dtype) = 0;
  /// Waits for the work so far, and throws if it failed.
  virtual std::vector<Tensor> to_host(std::span<const Tensor> tensors) = 0;
  /// May return before the work is done; keeps its tensors alive until then.
  virtual void run(const Block& block, const SymbolValues& symbols, std::span<const Tensor> inputs,
                   std::span<const Tensor> outputs) = 0;
  /// Has a plugin enqueue work on these tensors, and keeps them alive until it is done.
  virtual void launch(std::span<const Tensor> /*tensors*/,
                      const std::function<void(std::uintptr_t stream)>& work) {
    work(0);
  }
  /// Like `run`, but waits, and times each step.
  virtual std::vector<StepReport> profile(const Block& block, const SymbolValues& symbols,
                                          std::span<const Tensor> inputs,
                                          std::span<const Tensor> outputs) = 0;
  /// Waits for the work so far, and throws if it failed.
  virtual void synchronize() = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual Device device() const = 0;
  /// "NVIDIA H100 80GB HBM3", or "AVX-512, 2 threads".
  virtual std::string description() const = 0;
  virtual passes::Options pass_options() const = 0;

  /// Whether a block may hold branches and loops, where the host has no part in them.
  virtual bool runs_regions() const { return false; }
  /// Asked of nodes that compute. The rest run on the reference evaluator.
  virtual bool supports(const ir::Node& node) const = 0;
  /// Whether one of the primitive's own inputs may have this layout, which is not dense. If not,
  /// a Map copies it first. A program's operands may have any layout.
  virtual bool accepts(const ir::Node& node, int input, const Layout& layout) const = 0;

  /// `usual` holds a likely value of every symbol, to tune for. Any other must run too.
  virtual std::unique_ptr<Block> compile(Plan plan, const SymbolValues& usual,
                                         TuningCache& tuning) = 0;
  virtual std::unique_ptr<Queue> make_queue() = 0;
};

}  // namespace ingot::plan
