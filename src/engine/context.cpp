#include <atomic>

#include "engine/core.h"
#include "engine/guarded.h"
#include "ingot/engine.h"

namespace ingot {

struct engine::ContextState {
  explicit ContextState(const std::shared_ptr<Core>& core)
      : core(core), queue(core->backend().make_queue()), stream(core->state_pairs(), *queue) {}

  bool keeps_state() const { return !core->state_pairs().pairs().empty(); }

  std::shared_ptr<Core> core;
  std::unique_ptr<plan::Queue> queue;
  StreamState stream;
  std::atomic_flag busy;
};

namespace {

template <class Work>
auto exclusively(engine::ContextState& state, Work work) {
  if (state.busy.test_and_set(std::memory_order_acquire)) {
    fail(ErrorCode::kInvalidValue,
         "this context is in use by another thread; give each thread its own context, or call the "
         "engine's run");
  }
  struct Release {
    std::atomic_flag& busy;
    ~Release() { busy.clear(std::memory_order_release); }
  } const release{state.busy};
  try {
    return engine::guarded([&] { return work(*state.core, *state.queue); });
  } catch (const Error& error) {
    throw error.on_line(state.core->options().line);
  }
}

/// Waits, because only a run that is known to have succeeded may change the state. So it can
/// borrow its scratch memory, and a stream costs only its state.
Outputs run_with_state(engine::ContextState& context, const NamedTensors& inputs,
                       std::optional<Stream> stream, const NamedTensors& destinations,
                       bool to_host) {
  const NamedTensors all = context.stream.with_state(inputs);
  const engine::StatePairs& pairs = context.core->state_pairs();
  for (const NamedTensor& destination : destinations) {
    for (const auto& [input, output] : context.core->options().state) {
      if (output != destination.name) continue;
      fail(ErrorCode::kInvalidValue, "output '{}' is state, which the context keeps", output);
    }
  }
  const engine::CompiledModel& compiled = context.core->compiled_for(all);
  const engine::QueuePool::Loan loan = context.core->pool().borrow();
  plan::Queue& queue = *loan;
  const Outputs outputs = compiled.enqueue(queue, all, stream, destinations);
  std::vector<Tensor> visible = pairs.without_state(outputs);
  if (to_host) {
    visible = queue.to_host(visible);
  } else {
    queue.synchronize();
  }
  context.stream.advance(outputs);
  return {pairs.output_names(), std::move(visible)};
}

}  // namespace

Context Engine::context() const {
  return engine::guarded([&] { return Context(std::make_shared<engine::ContextState>(core_)); });
}

Outputs Context::run(const NamedTensors& inputs) const {
  return exclusively(*state_, [&](engine::Core& core, plan::Queue& queue) {
    if (!state_->keeps_state()) return core.compiled_for(inputs).run(queue, inputs);
    return run_with_state(*state_, inputs, engine::stream_for(inputs), {}, true);
  });
}

Outputs Context::enqueue(const NamedTensors& inputs, Stream stream,
                         const NamedTensors& destinations) const {
  return exclusively(*state_, [&](engine::Core& core, plan::Queue& queue) {
    if (state_->keeps_state()) return run_with_state(*state_, inputs, stream, destinations, false);
    return core.compiled_for(inputs).enqueue(queue, inputs, stream, destinations);
  });
}

void Context::synchronize() const {
  exclusively(*state_, [](engine::Core&, plan::Queue& queue) { queue.synchronize(); });
}

Tensor Context::to_device(const Tensor& tensor, Stream stream) const {
  return exclusively(*state_, [&](engine::Core& core, plan::Queue& queue) {
    const bool elsewhere = tensor.device() != core.backend().device();
    const Tensor source = elsewhere ? to_host(tensor) : tensor;
    queue.begin(stream);
    return queue.to_device(source);
  });
}

std::vector<Step> Context::profile(const NamedTensors& inputs) const {
  return exclusively(*state_, [&](engine::Core& core, plan::Queue& queue) {
    const NamedTensors all = state_->stream.with_state(inputs);
    return core.compiled_for(all).profile(queue, all);
  });
}

std::optional<int> Context::line() const { return state_->core->options().line; }

void Context::reset() const {
  exclusively(*state_, [&](engine::Core&, plan::Queue&) { state_->stream.reset(); });
}

void Context::reset(const std::vector<std::int64_t>& rows, std::optional<int> axis) const {
  exclusively(*state_, [&](engine::Core&, plan::Queue&) { state_->stream.reset_rows(rows, axis); });
}

NamedTensors Context::state() const {
  return exclusively(*state_, [&](engine::Core&, plan::Queue&) { return state_->stream.copy(); });
}

void Context::set_state(const NamedTensors& state) const {
  exclusively(*state_, [&](engine::Core&, plan::Queue&) { state_->stream.set(state); });
}

}  // namespace ingot
