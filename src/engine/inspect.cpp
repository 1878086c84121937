#include "ingot/inspect.h"

#include <algorithm>
#include <map>

#include "engine/core.h"
#include "engine/guarded.h"
#include "plan/memory.h"
#include "plan/partition.h"

namespace ingot {
namespace {

using Kind = plan::Buffer::Kind;

void add_once(std::vector<int>& list, int value) {
  if (std::ranges::find(list, value) == list.end()) list.push_back(value);
}

/// Follows the layers in order, noting which one last wrote each slot and buffer.
class Linker {
 public:
  Linker(const std::vector<plan::LayerReport>& layers, SymbolValues symbols, int input_count)
      : symbols_(std::move(symbols)) {
    if (layers.empty()) return;
    const plan::Partition* model = layers.front().place.region;
    for (int i = 0; i < input_count; ++i) writers_[{model, i}] = {.input = i};
    for (const plan::LayerReport& layer : layers) add(layer.place);
    pass_through(*model, model->stages.size());
    for (int i = 0; i < std::ssize(model->outputs); ++i) {
      const int step = writers_[{model, model->outputs[i]}].step;
      if (step >= 0) graph_.links[step].outputs.push_back(i);
    }
  }

  StepGraph graph() && { return std::move(graph_); }

 private:
  struct Writer {
    int step = -1;
    int input = -1;
  };
  struct Region {
    /// The If or Loop that runs it.
    int owner = -1;
    std::size_t next_stage = 0;
  };

  int current() const { return static_cast<int>(graph_.links.size()) - 1; }

  void add(const plan::LayerPlace& place) {
    graph_.links.emplace_back();
    pass_through(*place.region, place.stage);
    const plan::Stage& stage = place.region->stages[place.stage];
    if (place.plan != nullptr) {
      if (place.step == 0) add_scratch(*place.plan);
      add_step(place, stage);
      return;
    }
    for (const int slot : stage.inputs) read_slot(place.region, slot);
    for (const int slot : stage.outputs) writers_[{place.region, slot}] = {.step = current()};
    last_host_step_ = current();
  }

  /// Stages that only check or rename are not layers.
  void pass_through(const plan::Partition& partition, std::size_t until) {
    Region& region = regions_.try_emplace(&partition, Region{last_host_step_}).first->second;
    for (; region.next_stage < until; ++region.next_stage) {
      const plan::Stage& stage = partition.stages[region.next_stage];
      if (stage.inputs.empty() || stage.outputs.empty()) continue;
      writers_[{&partition, stage.outputs[0]}] = writers_[{&partition, stage.inputs[0]}];
    }
    region.next_stage = until + 1;
  }

  void add_step(const plan::LayerPlace& place, const plan::Stage& stage) {
    const plan::Step& step = place.plan->steps[place.step];
    for (const plan::Operand& input : step.inputs) {
      if (input.buffer < 0) continue;
      const plan::Buffer& buffer = place.plan->buffers[input.buffer];
      if (buffer.kind == Kind::kInput) {
        read_slot(place.region, stage.inputs[buffer.index]);
      } else if (buffer.kind == Kind::kWeight) {
        graph_.links.back().weight_bytes += buffer.bytes.evaluate(symbols_);
      } else {
        for (const int writer : buffer_writers_[input.buffer]) read({.step = writer});
      }
    }
    for (const plan::Operand& output : step.outputs) {
      if (output.buffer < 0) continue;
      buffer_writers_[output.buffer].push_back(current());
      const plan::Buffer& buffer = place.plan->buffers[output.buffer];
      if (buffer.kind != Kind::kOutput) continue;
      writers_[{place.region, stage.outputs[buffer.index]}] = {.step = current()};
    }
  }

  void read_slot(const plan::Partition* region, int slot) {
    const auto found = writers_.find({region, slot});
    read(found != writers_.end() ? found->second : Writer{.step = regions_.at(region).owner});
  }

  void read(Writer writer) {
    if (writer.step >= 0) add_once(graph_.links.back().steps, writer.step);
    if (writer.input >= 0) add_once(graph_.links.back().inputs, writer.input);
  }

  void add_scratch(const plan::Plan& plan) {
    constexpr std::int64_t kAlignment = 64;
    buffer_writers_.assign(plan.buffers.size(), {});
    const plan::ArenaLayout arena = plan::place_buffers(plan, symbols_, kAlignment);
    graph_.scratch_bytes = std::max(graph_.scratch_bytes, arena.bytes);
    for (std::size_t i = 0; i < plan.buffers.size(); ++i) {
      const plan::Buffer& buffer = plan.buffers[i];
      const std::int64_t bytes =
          buffer.kind == Kind::kScratch ? buffer.bytes.evaluate(symbols_) : 0;
      if (bytes == 0) continue;
      graph_.scratch.push_back(
          {current() + buffer.first_step, current() + buffer.last_step, arena.offsets[i], bytes});
    }
  }

  SymbolValues symbols_;
  StepGraph graph_;
  std::map<const plan::Partition*, Region> regions_;
  std::map<std::pair<const plan::Partition*, int>, Writer> writers_;
  /// Of the present block.
  std::vector<std::vector<int>> buffer_writers_;
  int last_host_step_ = -1;
};

}  // namespace

ModelInfo model_info(const Engine& engine) {
  const onnx::Model& model = engine::Core::of(engine)->model();
  return {model.producer_name, model.graph.name, model.domain, model.doc_string,
          model.model_version};
}

RuntimeOptions runtime_options(const Engine& engine) { return engine::Core::of(engine)->runtime(); }

StepGraph step_graph(const Engine& engine, const NamedTensors& inputs) {
  return engine::guarded([&] {
    const engine::CompiledModel& compiled = engine::Core::of(engine)->compiled_for(inputs);
    const engine::Signature& signature = compiled.signature();
    SymbolValues symbols = signature.unbound_symbols();
    signature.match_inputs(inputs, engine.device(), symbols);
    for (std::size_t id = 0; id < symbols.size(); ++id) {
      if (symbols[id] == kUnknownSize)
        symbols[id] = std::max<std::int64_t>(compiled.usual()[id], 1);
    }
    const int input_count = static_cast<int>(signature.inputs().size());
    return Linker(compiled.schedule().describe(), symbols, input_count).graph();
  });
}

}  // namespace ingot
