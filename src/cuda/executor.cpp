#include "cuda/executor.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/phase.h"
#include "cuda/control_flow.h"
#include "cuda/launch.h"

namespace ingot::cuda {
namespace {

constexpr std::size_t kMostBindings = 256;
/// Launching a kernel, or adding it to a graph, takes about as long as changing this many nodes.
constexpr std::size_t kLaunchCost = 3;

}  // namespace

Executor::Executor(const Gpu& gpu, CUstream own_stream) : gpu_(gpu), own_stream_(own_stream) {
  void* word = nullptr;
  CU(cuMemHostAlloc, &word, 2 * sizeof(int), CU_MEMHOSTALLOC_DEVICEMAP);
  fault_.reset(static_cast<int*>(word), [](int* used) { CU_TRY(cuMemFreeHost, used); });
  std::fill_n(fault_.get(), 2, 0);
}

CUdeviceptr Executor::reserve_arena(std::int64_t bytes) {
  if (bytes > arena_bytes_ || !arena_) {
    // With room to grow, since every graph must then be made again.
    const std::int64_t wanted = std::max(bytes, arena_bytes_ + arena_bytes_ / 4);
    by_key_.clear();
    entries_.clear();
    arena_.reset();
    arena_bytes_ = 0;
    arena_ = allocate_device(gpu_, wanted);
    arena_bytes_ = wanted;
  }
  return address_of(arena_.get());
}

Executor::Entry& Executor::bind(const Block& block, const SymbolValues& symbols) {
  Key key{&block, {}};
  for (const int id : block.plan().symbol_ids) key.second.push_back(symbols[id]);
  if (const auto found = by_key_.find(key); found != by_key_.end()) {
    entries_.splice(entries_.begin(), entries_, found->second);
    return entries_.front();
  }

  Entry entry{key, Binding(block, symbols)};
  entry.binding.place(reserve_arena(entry.binding.arena_bytes));
  if (histories_.try_emplace(&block, static_cast<int>(steps_.size())).second) {
    for (const plan::Step& step : block.plan().steps) steps_.push_back(&step);
  }
  entry.first_code = histories_.at(&block).first_step + 1;
  const auto sibling = std::ranges::find_if(
      entries_, [&](const Entry& it) { return it.binding.launches == entry.binding.launches; });
  if (sibling != entries_.end()) {
    entry.replay = sibling->replay;
    if (!entry.replay) entry.debt = sibling->debt;
  }

  if (entries_.size() >= kMostBindings + histories_.size()) {
    by_key_.erase(entries_.back().key);
    entries_.pop_back();
  }
  entries_.push_front(std::move(entry));
  by_key_[key] = entries_.begin();
  return entries_.front();
}

Frame Executor::frame_of(const Entry& entry, int index, CUstream stream) {
  const Binding& binding = entry.binding;
  const Binding::Launch& launch = binding.launches[index];
  return {binding.symbols,
          binding.buffers,
          handles_,
          stream,
          binding.workspace,
          address_of(const_cast<int*>(fault_.get())),
          launch.choice->packed,
          entry.first_code + launch.step};
}

void Executor::follow(const Entry& entry, CUstream stream,
                      const std::function<void(int, const Frame&)>& launch) {
  const Binding& binding = entry.binding;
  follow_steps(
      binding.controls, stream, [&](int i) { launch(i, frame_of(entry, i, stream)); },
      [&](int i) {
        return binding.buffers[binding.plan().steps[binding.launches[i].step].outputs[0].buffer];
      });
}

bool Executor::build_graph(Entry& entry) try {
  entry.replay = std::make_shared<Replay>(gpu_, entry.binding, own_stream_,
                                          [&](int i) { return frame_of(entry, i, own_stream_); });
  entry.debt = 0;
  return true;
} catch (const Error& error) {
  // Other code spoils a capture by waiting for the whole GPU. The steps are launched one by one
  // this time, which reports any real failure.
  if (std::getenv("INGOT_LOG_TUNING") != nullptr)
    fmt::print(stderr, "no graph: {}\n", error.what());
  return false;
}

bool Executor::prepare_graph(Entry& entry) {
  const Binding& binding = entry.binding;
  if (binding.launches.size() < 2) return false;
  // A graph is made once doing without has cost as much, or at once if it spares the host
  // decisions.
  const std::size_t price = kLaunchCost * binding.launches.size();
  const auto stale = entry.replay ? entry.replay->stale_for(binding) : std::nullopt;
  if (!stale) {
    if (entry.debt >= price || binding.has_control_flow) return build_graph(entry);
    entry.debt += price;
    return false;
  }
  if (!entry.replay->holds_sizes_of(binding)) {
    if (entry.debt >= price) return build_graph(entry);
    entry.debt += stale->size();
  }
  entry.replay->update(binding, *stale, [&](int i) { return frame_of(entry, i, own_stream_); });
  return true;
}

/// A decoder's lengths grow by one with each run, so the next run is prepared while the GPU works.
void Executor::look_ahead(const Entry& entry) try {
  const Block& block = *entry.binding.block;
  History& history = histories_.at(&block);
  const Sizes& sizes = entry.key.second;
  if (sizes == history.sizes) return;
  Sizes change = std::exchange(history.sizes, sizes);
  std::ranges::transform(sizes, change, change.begin(), std::minus{});
  const bool is_steady = std::exchange(history.change, change) == change &&
                         std::ranges::all_of(change, [](auto by) { return by == 0 || by == 1; });
  if (!is_steady || entry.binding.has_control_flow) return;

  SymbolValues symbols = entry.binding.symbols;
  for (std::size_t i = 0; i < change.size(); ++i) symbols[block.plan().symbol_ids[i]] += change[i];
  // Binding may drop the entry.
  const std::vector<CUdeviceptr> addresses = entry.binding.buffers;
  Entry& next = bind(block, symbols);
  for (const Binding::Port& port : next.binding.ports) {
    if (!port.staged) next.binding.buffers[port.buffer] = addresses[port.buffer];
  }
  if (const auto stale = next.replay ? next.replay->stale_for(next.binding) : std::nullopt) {
    next.replay->update(next.binding, *stale,
                        [&](int i) { return frame_of(next, i, own_stream_); });
  }
} catch (const Error&) {
  // Those sizes are not valid, and may never come.
  return;
}

void Executor::run(const Block& block, const SymbolValues& symbols, std::span<const Tensor> inputs,
                   std::span<const Tensor> outputs, CUstream stream) {
  Entry& entry = bind(block, symbols);
  Binding& binding = entry.binding;
  for (const auto& [step, error] : binding.refusals)
    refusals_.insert_or_assign(entry.first_code + step, error);
  binding.attach(inputs, outputs, stream);
  if (prepare_graph(entry)) {
    entry.replay->launch(stream);
    has_run_control_flow_ = has_run_control_flow_ || binding.has_control_flow;
  } else {
    follow(entry, stream, [&](int i, const Frame& frame) { binding.start(i, frame); });
  }
  binding.copy_out(outputs, stream);
  look_ahead(entry);
}

std::vector<plan::StepReport> Executor::profile(const Block& block, const SymbolValues& symbols,
                                                std::span<const Tensor> inputs,
                                                std::span<const Tensor> outputs) {
  Entry& entry = bind(block, symbols);
  Binding& binding = entry.binding;
  binding.attach(inputs, outputs, own_stream_);
  std::vector<plan::StepReport> reports = block.describe();
  std::map<int, double> times;
  follow(entry, own_stream_, [&](int i, const Frame& frame) {
    const Binding::Launch& launch = binding.launches[i];
    binding.start(i, frame);
    // Timing repeats a step, which a boundary cannot bear.
    if (binding.controls[i] != plan::Control::kNone) return;
    if (!times.contains(i)) times[i] = milliseconds_of(gpu_, launch.choice->tactic, frame);
    const plan::Work work = plan::work_of(block.plan().steps[launch.step], symbols);
    plan::StepReport& report = reports[launch.step];
    report.tactic = to_text(launch.choice->tactic.id);
    report.milliseconds += times[i];
    report.work = {report.work.flops + work.flops, report.work.bytes + work.bytes};
  });
  binding.copy_out(outputs, own_stream_);
  CU(cuStreamSynchronize, own_stream_);
  return reports;
}

void Executor::wait_for_loops(CUevent done) {
  while (has_run_control_flow_ && CU_TRY(cuEventQuery, done) == CUDA_ERROR_NOT_READY) {
    if (!is_cancelled()) continue;
    // A loop stops at any fault.
    *fault_ = 1;
    CU(cuEventSynchronize, done);
    std::fill_n(fault_.get(), 2, 0);
    check_cancelled();
  }
  has_run_control_flow_ = false;
}

void Executor::check_fault() {
  const int code = *fault_;
  if (code == 0) return;
  const int refusal = fault_.get()[1];
  std::fill_n(fault_.get(), 2, 0);
  if (refusal != 0) throw Error(refusals_.at(refusal));
  const Error error(
      {make_diagnostic(ErrorCode::kInvalidValue,
                       code < 0 ? ir::kOverflowText : "an index or a length is out of range")});
  const std::vector<ir::Origin>& origins = steps_.at(std::abs(code) - 1)->origins;
  if (origins.empty()) throw Error(error);
  // Of the layers fused into the step, the one that takes indices is to blame.
  const auto gather = std::ranges::find_if(
      origins, [](const ir::Origin& origin) { return origin.op_type.starts_with("Gather"); });
  const ir::Origin& origin = code > 0 && gather != origins.end() ? *gather : origins.front();
  throw at_node(error, origin.index, origin.name, origin.op_type);
}

}  // namespace ingot::cuda
