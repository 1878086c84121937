#include "cuda/executor.h"

#include <algorithm>

#include "base/fail.h"
#include "base/phase.h"
#include "cuda/control_flow.h"
#include "cuda/launch.h"
#include "plan/memory.h"

namespace ingot::cuda {
namespace {

using Kind = plan::Buffer::Kind;
using Tensors = std::span<const Tensor>;

constexpr std::size_t kMostBindings = 256;
/// Kernels count elements in 32 bits.
constexpr std::int64_t kMostElements = std::numeric_limits<int>::max() - (1 << 20);

bool has_work(const plan::Step& step, const SymbolValues& symbols) {
  return std::ranges::any_of(step.outputs, [&](const plan::Operand& output) {
    return checked_count(evaluate(output.layout.shape, symbols)) > 0;
  });
}

}  // namespace

/// A block at one set of sizes.
struct Executor::Binding {
  struct Launch {
    int step = 0;
    const Block::Choice* choice = nullptr;
    /// Of its buffers, the callers' that it uses in place.
    std::vector<int> external;
    CUgraphNode node = nullptr;
  };
  /// An input or output. A library's nodes and those inside a branch or loop cannot be given new
  /// addresses, so what one touches is copied through the arena.
  struct Port {
    int buffer = 0;
    bool staged = false;
    /// An output whose start the caller has filled.
    bool is_appended = false;
  };

  Key key;
  SymbolValues symbols;
  std::vector<Launch> launches;
  /// Of each launch.
  std::vector<plan::Control> controls;
  std::vector<Port> ports;
  std::vector<CUdeviceptr> buffers;
  /// What the graph's nodes hold.
  std::vector<CUdeviceptr> captured_buffers;
  CUdeviceptr workspace = 0;
  int first_code = 0;
  int runs = 0;
  Owned<CUgraph> graph;
  Owned<CUgraphExec> executable;

  const plan::Plan& plan() const { return key.first->plan(); }

  void list_launches() {
    std::vector<bool> staged(plan().buffers.size());
    std::vector<bool> appended(staged.size());
    int depth = 0;
    for (int index = 0; index < std::ssize(plan().steps); ++index) {
      const plan::Step& step = plan().steps[index];
      if (step.outputs[0].layout.offset != 0) appended[step.outputs[0].buffer] = true;
      if (!has_work(step, symbols)) continue;
      Launch& launch = launches.emplace_back(Launch{index, &key.first->choice(index, symbols)});
      controls.push_back(step.control);
      if (step.control == plan::Control::kIf || step.control == plan::Control::kLoop) ++depth;
      const bool is_fixed = depth > 0 || launch.choice->tactic.library_call;
      if (step.control == plan::Control::kEndIf || step.control == plan::Control::kNextTrip)
        --depth;
      for (const auto* operands : {&step.inputs, &step.outputs}) {
        for (const plan::Operand& operand : *operands) {
          const plan::Buffer& buffer = plan().buffers[operand.buffer];
          const std::int64_t count =
              buffer.bytes.evaluate(symbols) / static_cast<std::int64_t>(size_of(operand.dtype));
          if (count > kMostElements) {
            fail(ErrorCode::kUnsupportedNodeShape,
                 "a tensor has {} elements; on a GPU, the limit is {}", count, kMostElements);
          }
          if (buffer.kind != Kind::kInput && buffer.kind != Kind::kOutput) continue;
          if (is_fixed) {
            staged[operand.buffer] = true;
          } else {
            launch.external.push_back(operand.buffer);
          }
        }
      }
    }
    for (int buffer = 0; buffer < std::ssize(staged); ++buffer) {
      const Kind kind = plan().buffers[buffer].kind;
      if (kind == Kind::kInput || kind == Kind::kOutput)
        ports.push_back({buffer, staged[buffer], appended[buffer]});
    }
  }

  void start(int index, const Frame& frame) const {
    const auto can_overlap = [](const Tactic& tactic) {
      return tactic.kernel && tactic.kernel->can_overlap;
    };
    launch(launches[index].choice->tactic, frame,
           index > 0 && can_overlap(launches[index - 1].choice->tactic));
  }

  bool has_control_flow() const {
    return std::ranges::count(controls, plan::Control::kNone) < std::ssize(controls);
  }

  const Tensor& tensor_of(const Port& port, Tensors inputs, Tensors outputs) const {
    const plan::Buffer& buffer = plan().buffers[port.buffer];
    return (buffer.kind == Kind::kInput ? inputs : outputs)[buffer.index];
  }

  void attach(Tensors inputs, Tensors outputs, CUstream stream) {
    for (const Port& port : ports) {
      const Tensor& tensor = tensor_of(port, inputs, outputs);
      const CUdeviceptr address = address_of(bytes_of(tensor));
      if (!port.staged) {
        buffers[port.buffer] = address;
      } else if (plan().buffers[port.buffer].kind == Kind::kInput || port.is_appended) {
        CU(cuMemcpyDtoDAsync, buffers[port.buffer], address, tensor.byte_size(), stream);
      }
    }
  }

  void copy_out(Tensors outputs, CUstream stream) const {
    for (const Port& port : ports) {
      if (!port.staged || plan().buffers[port.buffer].kind != Kind::kOutput) continue;
      const Tensor& tensor = tensor_of(port, {}, outputs);
      CU(cuMemcpyDtoDAsync, address_of(bytes_of(tensor)), buffers[port.buffer], tensor.byte_size(),
         stream);
    }
  }
};

Executor::Executor(const Gpu& gpu, CUstream own_stream) : gpu_(gpu), own_stream_(own_stream) {
  void* word = nullptr;
  CU(cuMemHostAlloc, &word, sizeof(int), CU_MEMHOSTALLOC_DEVICEMAP);
  fault_.reset(static_cast<int*>(word), [](int* used) { CU_TRY(cuMemFreeHost, used); });
  *fault_ = 0;
}

Executor::~Executor() = default;

CUdeviceptr Executor::reserve_arena(std::int64_t bytes) {
  if (bytes > arena_bytes_ || !arena_) {
    // With room to grow, since every graph must then be made again.
    const std::int64_t wanted = std::max(bytes, arena_bytes_ + arena_bytes_ / 4);
    by_key_.clear();
    bindings_.clear();
    arena_.reset();
    arena_bytes_ = 0;
    arena_ = allocate_device(gpu_, wanted);
    arena_bytes_ = wanted;
  }
  return address_of(arena_.get());
}

Executor::Binding& Executor::bind(const Block& block, const SymbolValues& symbols) {
  const plan::Plan& plan = block.plan();
  Key key{&block, {}};
  for (const int id : plan.symbol_ids) key.second.push_back(symbols[id]);
  if (const auto found = by_key_.find(key); found != by_key_.end()) {
    bindings_.splice(bindings_.begin(), bindings_, found->second);
    return bindings_.front();
  }

  Binding binding{key, symbols};
  binding.list_launches();
  plan::ArenaLayout layout = plan::place_buffers(plan, symbols, kAlignment);
  const auto append = [&](std::int64_t bytes) {
    layout.bytes = round_up(layout.bytes, kAlignment) + bytes;
    return layout.bytes - bytes;
  };
  for (const Binding::Port& port : binding.ports) {
    if (port.staged)
      layout.offsets[port.buffer] = append(plan.buffers[port.buffer].bytes.evaluate(symbols));
  }
  std::int64_t workspace = 0;
  for (const Binding::Launch& launch : binding.launches) {
    workspace = std::max(workspace, launch.choice->tactic.workspace_bytes.evaluate(symbols));
  }
  const std::int64_t workspace_at = append(workspace);

  const CUdeviceptr arena = reserve_arena(layout.bytes);
  binding.workspace = arena + workspace_at;
  binding.buffers = block.weight_addresses();
  for (std::size_t i = 0; i < plan.buffers.size(); ++i) {
    if (plan.buffers[i].kind != Kind::kWeight) binding.buffers[i] = arena + layout.offsets[i];
  }
  if (first_step_.try_emplace(&block, steps_.size()).second) {
    for (const plan::Step& step : plan.steps) steps_.push_back(&step);
  }
  binding.first_code = first_step_[&block] + 1;

  if (bindings_.size() >= kMostBindings + first_step_.size()) {
    by_key_.erase(bindings_.back().key);
    bindings_.pop_back();
  }
  bindings_.push_front(std::move(binding));
  by_key_[key] = bindings_.begin();
  return bindings_.front();
}

Frame Executor::frame_of(const Binding& binding, int index, CUstream stream) {
  const Binding::Launch& launch = binding.launches[index];
  return {binding.symbols,
          binding.buffers,
          handles_,
          stream,
          binding.workspace,
          address_of(const_cast<int*>(fault_.get())),
          launch.choice->packed,
          binding.first_code + launch.step};
}

void Executor::follow(const Binding& binding, CUstream stream,
                      const std::function<void(int, const Frame&)>& launch) {
  follow_steps(
      binding.controls, stream, [&](int i) { launch(i, frame_of(binding, i, stream)); },
      [&](int i) {
        return binding.buffers[binding.plan().steps[binding.launches[i].step].outputs[0].buffer];
      });
}

void Executor::build_graph(Binding& binding) try {
  const auto add = [&](int i, CUstream stream, CUgraphConditionalHandle condition) {
    Frame frame = frame_of(binding, i, stream);
    frame.condition = condition;
    binding.start(i, frame);
    if (!binding.launches[i].external.empty()) binding.launches[i].node = last_node(stream);
  };
  binding.graph =
      capture(gpu_, own_stream_, [&] { capture_steps(gpu_, binding.controls, own_stream_, add); });
  binding.executable = instantiate(gpu_, binding.graph.get());
  binding.captured_buffers = binding.buffers;
} catch (const Error& error) {
  // Other code spoils a capture by waiting for the whole GPU. The steps are launched one by one
  // this time, which reports any real failure.
  if (std::getenv("INGOT_LOG_TUNING") != nullptr)
    fmt::print(stderr, "no graph: {}\n", error.what());
  binding.graph.reset();
}

void Executor::run(const Block& block, const SymbolValues& symbols, std::span<const Tensor> inputs,
                   std::span<const Tensor> outputs, CUstream stream) {
  Binding& binding = bind(block, symbols);
  binding.attach(inputs, outputs, stream);
  // A graph repays its making only if the shape comes again, or if it spares the host decisions.
  if (!binding.executable && binding.launches.size() > 1 &&
      (binding.runs++ > 0 || binding.has_control_flow()))
    build_graph(binding);
  if (binding.executable) {
    for (int i = 0; i < std::ssize(binding.launches); ++i) {
      const Binding::Launch& launch = binding.launches[i];
      const auto has_moved = [&](int buffer) {
        return binding.buffers[buffer] != binding.captured_buffers[buffer];
      };
      if (!std::ranges::any_of(launch.external, has_moved)) continue;
      readdress(binding.executable.get(), launch.node, *launch.choice->tactic.kernel,
                frame_of(binding, i, stream));
    }
    binding.captured_buffers = binding.buffers;
    CU(cuGraphLaunch, binding.executable.get(), stream);
    has_run_loops_ = has_run_loops_ || binding.has_control_flow();
  } else {
    follow(binding, stream, [&](int i, const Frame& frame) { binding.start(i, frame); });
  }
  binding.copy_out(outputs, stream);
}

std::vector<plan::StepReport> Executor::profile(const Block& block, const SymbolValues& symbols,
                                                std::span<const Tensor> inputs,
                                                std::span<const Tensor> outputs) {
  Binding& binding = bind(block, symbols);
  binding.attach(inputs, outputs, own_stream_);
  std::vector<plan::StepReport> reports = block.describe();
  std::map<int, double> times;
  follow(binding, own_stream_, [&](int i, const Frame& frame) {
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
  while (has_run_loops_ && CU_TRY(cuEventQuery, done) == CUDA_ERROR_NOT_READY) {
    if (!is_cancelled()) continue;
    // A loop stops at any fault.
    *fault_ = 1;
    CU(cuEventSynchronize, done);
    *fault_ = 0;
    check_cancelled();
  }
  has_run_loops_ = false;
}

void Executor::check_fault() {
  const int code = *fault_;
  if (code == 0) return;
  *fault_ = 0;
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
