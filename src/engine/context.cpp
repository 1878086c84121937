#include <atomic>

#include "engine/core.h"
#include "engine/guarded.h"
#include "ingot/engine.h"

namespace ingot {

struct engine::ContextState {
  explicit ContextState(const std::shared_ptr<Core>& core)
      : core(core), queue(core->backend().make_queue()) {}

  std::shared_ptr<Core> core;
  std::unique_ptr<plan::Queue> queue;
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
  return engine::guarded([&] { return work(*state.core, *state.queue); });
}

}  // namespace

Context Engine::context() const {
  return engine::guarded([&] { return Context(std::make_shared<engine::ContextState>(core_)); });
}

Outputs Context::run(const NamedTensors& inputs) const {
  return exclusively(*state_, [&](engine::Core& core, plan::Queue& queue) {
    return core.compiled_for(inputs).run(queue, inputs);
  });
}

Outputs Context::enqueue(const NamedTensors& inputs, Stream stream,
                         const NamedTensors& destinations) const {
  return exclusively(*state_, [&](engine::Core& core, plan::Queue& queue) {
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
    return core.compiled_for(inputs).profile(queue, inputs);
  });
}

}  // namespace ingot
