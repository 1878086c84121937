// Each lane is a thread that takes one item through all the stages, on contexts of its own. So one
// lane's transfers overlap another's kernels, and a fault belongs to exactly one item.
#include "ingot/pipeline.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include "base/elements.h"
#include "base/phase.h"
#include "cuda/backend.h"
#include "engine/guarded.h"
#include "engine/pipeline/chain.h"
#include "ingot/progress.h"

namespace ingot {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidValue;
constexpr int kMostLanes = 64;
/// One uploads, one computes and one downloads.
constexpr int kGpuLanes = 3;

struct Item {
  enum class Phase : std::uint8_t { kWaiting, kRunning, kFinished };
  NamedTensors inputs;
  std::int64_t index = 0;
  Phase phase = Phase::kWaiting;
  std::optional<Outputs> outputs;
  std::exception_ptr error;
};
/// Items are spliced out under the lock and destroyed after it, since freeing a caller's tensor may
/// take a lock of the caller's.
using Items = std::list<Item>;

NamedTensors copied(NamedTensors inputs, Device device) {
  for (NamedTensor& input : inputs) {
    const bool is_valid = input.strides.empty() || std::ssize(input.strides) == input.tensor.rank();
    if (!input.tensor.defined() || input.tensor.device() != Device() || !is_valid) continue;
    StridedTensor source = strided(input.tensor);
    if (!input.strides.empty()) source.strides = std::exchange(input.strides, {});
    input.tensor =
        device == Device() ? densify(source) : cuda::copy_for_upload(source, device.index);
  }
  return inputs;
}

void check_options(const PipelineOptions& options) {
  if (options.capacity < 1) fail(kInvalid, "capacity is {}; expected at least 1", options.capacity);
  if (options.lanes < 0 || options.lanes > kMostLanes) {
    fail(kInvalid, "lanes is {}; expected 1 to {}, or 0 for the default", options.lanes,
         kMostLanes);
  }
}

}  // namespace

class engine::PipelineState {
 public:
  PipelineState(std::vector<Engine> stages, PipelineOptions options)
      : options_(std::move(options)), chain_(std::move(stages), options_.routes) {}
  PipelineState(const PipelineState&) = delete;
  PipelineState& operator=(const PipelineState&) = delete;

  ~PipelineState() {
    stop(false);
    for (std::thread& lane : lanes_) lane.join();
  }

  void start() {
    for (int lane = lane_count(); lane > 0; --lane) {
      std::vector<Context> contexts;
      for (const Engine& stage : chain_.stages()) contexts.push_back(stage.context());
      lanes_.emplace_back([this, contexts] { work(contexts); });
    }
  }

  const Chain& chain() const { return chain_; }
  bool is_forked() const { return getpid() != process_; }

  bool push(const NamedTensors& inputs, std::optional<double> timeout) {
    Items incoming(1);
    incoming.front().inputs =
        options_.copy_inputs ? guarded([&] { return copied(inputs, chain_.stages()[0].device()); })
                             : inputs;
    Items evicted;
    Lock lock = locked();
    const auto has_room = [&] { return std::ssize(items_) < options_.capacity; };
    if (options_.policy == QueuePolicy::kBlock)
      wait(lock, timeout, [&] { return closed_ || has_room(); });
    if (closed_) fail(kInvalid, "the pipeline is closed, and takes no more items");
    incoming.front().index = counts_.pushed++;
    if (!has_room() && options_.policy != QueuePolicy::kKeepLatest) {
      ++counts_.dropped;
      return false;
    }
    if (!has_room()) evict(evicted);
    items_.splice(items_.end(), incoming);
    changed_.notify_all();
    return true;
  }

  std::optional<PipelineResult> pull(std::optional<double> timeout) {
    Items taken;
    Lock lock = locked();
    const auto is_ready = [&] {
      return !items_.empty() && items_.front().phase == Item::Phase::kFinished;
    };
    wait(lock, timeout, [&] { return is_ready() || (closed_ && items_.empty()); });
    if (!is_ready()) return std::nullopt;
    taken.splice(taken.end(), items_, items_.begin());
    ++counts_.pulled;
    changed_.notify_all();
    Item& item = taken.front();
    if (item.error) std::rethrow_exception(item.error);
    return PipelineResult{item.index, std::move(item.outputs).value()};
  }

  void close(bool drain) {
    stop(drain);
    Lock lock = locked();
    wait(lock, {}, [&] {
      return std::ranges::count(items_, Item::Phase::kFinished, &Item::phase) == std::ssize(items_);
    });
  }

  PipelineCounts counts() {
    const Lock lock = locked();
    PipelineCounts counts = counts_;
    counts.pending = std::ssize(items_);
    return counts;
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  int lane_count() const {
    const auto keeps_state = [](const Engine& x) { return !x.build_options().state.empty(); };
    if (std::ranges::any_of(chain_.stages(), keeps_state)) {
      if (options_.lanes <= 1) return 1;
      fail(kInvalid, "lanes is {}; a stage that keeps state needs 1", options_.lanes);
    }
    if (options_.lanes > 0) return options_.lanes;
    return chain_.stages()[0].device().kind == Device::Kind::kCpu ? 1 : kGpuLanes;
  }

  Lock locked() {
    if (is_forked()) fail(kInvalid, "a pipeline does not survive a fork; make one in the child");
    return Lock(mutex_);
  }

  template <class Done>
  void wait(Lock& lock, std::optional<double> timeout, Done done) {
    using Seconds = std::chrono::duration<double>;
    constexpr double kSlice = 0.05;
    if (timeout && !(*timeout >= 0))
      fail(kInvalid, "the timeout is {}; expected seconds", *timeout);
    const auto began = std::chrono::steady_clock::now();
    while (!done()) {
      const double left =
          timeout ? *timeout - Seconds(std::chrono::steady_clock::now() - began).count() : kSlice;
      if (left <= 0 || changed_.wait_for(lock, Seconds(std::min(left, kSlice)), done)) return;
      lock.unlock();
      check_cancelled();
      lock.lock();
    }
  }

  Items::iterator oldest(Item::Phase phase) {
    return std::ranges::find(items_, phase, &Item::phase);
  }

  /// Never an item under way: a quick producer would then let none finish.
  void evict(Items& evicted) {
    auto victim = oldest(Item::Phase::kWaiting);
    if (victim == items_.end()) victim = oldest(Item::Phase::kFinished);
    if (victim == items_.end()) return;
    evicted.splice(evicted.end(), items_, victim);
    ++counts_.dropped;
  }

  void cancel(Items::iterator item, Items& discarded) {
    discarded.splice(discarded.end(), items_, item);
    ++counts_.cancelled;
  }

  void stop(bool drain) {
    Items discarded;
    const Lock lock = locked();
    closed_ = true;
    if (!drain) cancelled_ = true;
    for (auto next = items_.begin(); cancelled_ && next != items_.end();) {
      const auto item = next++;
      if (item->phase != Item::Phase::kRunning) cancel(item, discarded);
    }
    changed_.notify_all();
  }

  /// Only its lane touches a running item.
  void compute(const std::vector<Context>& contexts, Item& item) const {
    const NamedTensors inputs = std::move(item.inputs);
    try {
      watch_progress([this](const Progress&) { return !cancelled_; },
                     [&] {
                       item.outputs =
                           guarded([&] { return chain_.run(contexts, inputs, cancelled_); });
                     });
    } catch (const Error&) {
      item.error = std::current_exception();
    }
  }

  void work(const std::vector<Context>& contexts) {
    while (true) {
      Items discarded;
      Lock lock(mutex_);
      changed_.wait(lock, [&] { return closed_ || oldest(Item::Phase::kWaiting) != items_.end(); });
      const auto item = oldest(Item::Phase::kWaiting);
      if (item == items_.end()) return;
      item->phase = Item::Phase::kRunning;
      lock.unlock();
      compute(contexts, *item);
      lock.lock();
      item->phase = Item::Phase::kFinished;
      if (cancelled_) cancel(item, discarded);
      changed_.notify_all();
    }
  }

  const PipelineOptions options_;
  const Chain chain_;
  const pid_t process_ = getpid();
  std::mutex mutex_;
  std::condition_variable changed_;
  /// Oldest first.
  Items items_;
  PipelineCounts counts_;
  bool closed_ = false;
  std::atomic<bool> cancelled_ = false;
  std::vector<std::thread> lanes_;
};

QueuePolicy parse_queue_policy(std::string_view name) {
  if (name == "block") return QueuePolicy::kBlock;
  if (name == "keep-latest") return QueuePolicy::kKeepLatest;
  if (name == "drop-incoming") return QueuePolicy::kDropIncoming;
  fail(kInvalid, "the policy is '{}'; expected block, keep-latest or drop-incoming", name);
}

Pipeline::Pipeline(std::vector<Engine> stages, PipelineOptions options) {
  check_options(options);
  engine::guarded([&] {
    // A forked child has none of the lanes, and so could never join them.
    state_.reset(new engine::PipelineState(std::move(stages), std::move(options)),
                 [](const engine::PipelineState* state) {
                   if (!state->is_forked()) delete state;
                 });
    state_->start();
  });
}

std::vector<LogicalOutputDesc> Pipeline::output_descs(int stage, const ShapeHints& shapes) const {
  return state_->chain().output_descs(stage, shapes);
}

bool Pipeline::push(const NamedTensors& inputs, std::optional<double> timeout) const {
  return state_->push(inputs, timeout);
}

std::optional<PipelineResult> Pipeline::pull(std::optional<double> timeout) const {
  return state_->pull(timeout);
}

void Pipeline::close(bool drain) const { state_->close(drain); }

PipelineCounts Pipeline::counts() const { return state_->counts(); }

}  // namespace ingot
