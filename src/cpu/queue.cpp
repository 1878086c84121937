#include "cpu/queue.h"

#include <algorithm>
#include <chrono>
#include <list>
#include <unordered_map>
#include <utility>

#include "base/fail.h"
#include "base/phase.h"
#include "cpu/block.h"

namespace ingot::cpu {
namespace {

/// How many sets of sizes a queue remembers for each block.
constexpr std::size_t kShapesKept = 32;

class Queue final : public plan::Queue {
 public:
  explicit Queue(std::shared_ptr<ThreadPool> pool) : pool_(std::move(pool)) {}

  void begin(std::optional<std::uintptr_t> /*stream*/) override {}
  void synchronize() override {}

  Tensor allocate(DType dtype, std::vector<std::int64_t> shape) override {
    return uninitialized(dtype, std::move(shape));
  }

  Tensor to_device(const Tensor& tensor) override {
    if (tensor.device() != Device{}) {
      fail(ErrorCode::kInvalidValue, "given a tensor on {}; an engine on the cpu expects it there",
           name_of(tensor.device()));
    }
    return tensor;
  }

  Tensor densify(const StridedTensor& source, DType dtype) override {
    return convert(ingot::densify(source), dtype);
  }

  std::vector<Tensor> to_host(std::span<const Tensor> tensors) override {
    return {tensors.begin(), tensors.end()};
  }

  void run(const plan::Block& block, const SymbolValues& symbols, std::span<const Tensor> inputs,
           std::span<const Tensor> outputs) override {
    execute(static_cast<const Block&>(block), symbols, inputs, outputs, [](std::size_t) {});
  }

  std::vector<plan::StepReport> profile(const plan::Block& block, const SymbolValues& symbols,
                                        std::span<const Tensor> inputs,
                                        std::span<const Tensor> outputs) override {
    using Clock = std::chrono::steady_clock;
    std::vector<plan::StepReport> reports = block.describe();
    std::vector<Clock::time_point> starts(reports.size() + 1);
    execute(static_cast<const Block&>(block), symbols, inputs, outputs,
            [&](std::size_t step) { starts[step] = Clock::now(); });
    starts.back() = Clock::now();
    plan::Work owed;
    for (std::size_t i = 0; i < reports.size(); ++i) {
      reports[i].milliseconds =
          std::chrono::duration<double, std::milli>(starts[i + 1] - starts[i]).count();
      const plan::Work work = plan::work_of(block.plan().steps[i], symbols);
      owed = {owed.flops + work.flops, owed.bytes + work.bytes};
      if (!static_cast<const Block&>(block).is_deferred(i))
        reports[i].work = std::exchange(owed, {});
    }
    return reports;
  }

 private:
  struct Binding {
    /// The block's revision, and then the values of the plan's symbols.
    Extents sizes;
    BoundBlock block;
  };

  template <class BeforeStep>
  void execute(const Block& block, const SymbolValues& symbols, std::span<const Tensor> inputs,
               std::span<const Tensor> outputs, const BeforeStep& before_step) {
    const BoundBlock& bound = bind(block, symbols);
    Frame frame = frame_for(block, bound, inputs, outputs);
    const ThreadPool::Visit visit(*pool_);
    std::size_t step = 0;
    try {
      for (; step < bound.tasks.size(); ++step) {
        check_cancelled();
        before_step(step);
        frame.upcoming = bound.upcoming[step];
        if (bound.tasks[step]) bound.tasks[step](frame);
      }
    } catch (const Error& error) {
      block.blame(step, error);
    }
  }

  const BoundBlock& bind(const Block& block, const SymbolValues& symbols) {
    sizes_.assign(1, block.revision());
    for (const int id : block.plan().symbol_ids) sizes_.push_back(symbols[id]);
    std::list<Binding>& recent = bindings_[&block];
    const auto found = std::ranges::find(recent, sizes_, &Binding::sizes);
    if (found != recent.end()) {
      recent.splice(recent.begin(), recent, found);
    } else {
      recent.push_front({sizes_, block.bind(symbols)});
      if (recent.size() > kShapesKept) recent.pop_back();
    }
    return recent.front().block;
  }

  Frame frame_for(const Block& block, const BoundBlock& bound, std::span<const Tensor> inputs,
                  std::span<const Tensor> outputs) {
    const std::int64_t locals = checked_add(bound.arena_bytes, bound.shared_bytes);
    reserve(checked_add(locals, checked_mul(bound.local_bytes, pool_->size())));
    std::byte* arena = arena_.get();
    buffers_.clear();
    for (const plan::Buffer& buffer : block.plan().buffers) {
      using Kind = plan::Buffer::Kind;
      const std::size_t i = buffers_.size();
      buffers_.push_back(buffer.kind == Kind::kScratch  ? arena + bound.offsets[i]
                         : buffer.kind == Kind::kWeight ? block.weight(i)
                         : buffer.kind == Kind::kInput  ? bytes_of(inputs[buffer.index])
                                                        : bytes_of(outputs[buffer.index]));
    }
    return {*pool_, buffers_.data(), arena + bound.arena_bytes, arena + locals, bound.local_bytes};
  }

  void reserve(std::int64_t bytes) {
    if (arena_ && bytes <= arena_bytes_) return;
    // Room to spare keeps a growing sequence from allocating at every step.
    arena_bytes_ = checked_add(bytes, arena_ ? bytes / 4 : 0);
    arena_.reset();
    arena_ = allocate_bytes(arena_bytes_);
  }

  std::shared_ptr<ThreadPool> pool_;
  /// The most recently used come first.
  std::unordered_map<const Block*, std::list<Binding>> bindings_;
  std::shared_ptr<std::byte> arena_;
  std::int64_t arena_bytes_ = 0;
  /// Kept between runs, so that a run allocates nothing.
  Extents sizes_;
  std::vector<std::byte*> buffers_;
};

}  // namespace

std::unique_ptr<plan::Queue> make_queue(std::shared_ptr<ThreadPool> pool) {
  return std::make_unique<Queue>(std::move(pool));
}

}  // namespace ingot::cpu
