// Engines chained on one device, fed and emptied while they work.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/outputs.h"

namespace ingot {

namespace engine {
class PipelineState;
}

/// What `push` does when the pipeline is full.
enum class QueuePolicy : std::uint8_t { kBlock, kKeepLatest, kDropIncoming };

/// "block", "keep-latest" or "drop-incoming".
QueuePolicy parse_queue_policy(std::string_view name);

/// From inputs of a stage to the names that feed them.
using Routes = std::map<std::string, std::string>;

struct PipelineOptions {
  /// None, or one for each stage after the first. An input that is not listed is fed by its own
  /// name. A name is the latest earlier stage's output, or else an input of the first stage.
  std::vector<Routes> routes;
  /// How many items may have been pushed and not yet pulled.
  int capacity = 8;
  QueuePolicy policy = QueuePolicy::kBlock;
  /// How many items are worked on at once. Zero means 3 on a GPU, and 1 on the CPU or where a stage
  /// keeps state.
  int lanes = 0;
  /// If false, pushed host memory must not change until its item is pulled, as GPU memory never
  /// may.
  bool copy_inputs = true;
};

struct PipelineResult {
  /// How many pushes came before this item's, dropped ones included.
  std::int64_t index = 0;
  /// The last stage's, on the host.
  Outputs outputs;
};

/// Every item that was pushed is in exactly one of the other counts.
struct PipelineCounts {
  std::int64_t pushed = 0;
  std::int64_t pending = 0;
  /// Failed items too.
  std::int64_t pulled = 0;
  std::int64_t dropped = 0;
  std::int64_t cancelled = 0;
};

/// A shared owning handle, safe from any thread. The last one to go cancels what is left.
/// `watch_progress` can end a call that waits.
class Pipeline {
 public:
  /// Refuses, all at once, the inputs that nothing feeds and those fed the wrong type or shape.
  explicit Pipeline(std::vector<Engine> stages, PipelineOptions options = {});
  // Moving copies, so that no handle is ever empty.
  Pipeline(const Pipeline&) = default;
  Pipeline& operator=(const Pipeline&) = default;

  /// A stage's descriptors with their `route_slot`, given shapes of the first stage's inputs.
  std::vector<LogicalOutputDesc> output_descs(int stage, const ShapeHints& shapes = {}) const;

  /// False if the item was dropped: by the policy, or after waiting that many seconds for room.
  bool push(const NamedTensors& inputs, std::optional<double> timeout = {}) const;
  /// The oldest item, or its stage's error. Nothing after that many seconds, or once the pipeline
  /// is closed and empty.
  std::optional<PipelineResult> pull(std::optional<double> timeout = {}) const;
  /// Refuses further pushes, and waits for the work. With `drain`, every item is finished and can
  /// still be pulled. Without, all are discarded, and those under way are cancelled.
  void close(bool drain = true) const;
  PipelineCounts counts() const;

 private:
  std::shared_ptr<engine::PipelineState> state_;
};

}  // namespace ingot
