#include "plan/schedule.h"

#include <algorithm>
#include <chrono>
#include <unordered_map>
#include <utility>

#include "base/fail.h"
#include "base/phase.h"
#include "eval/control.h"
#include "eval/eval.h"
#include "eval/symbols.h"
#include "plan/device_operator.h"
#include "plan/partition.h"

namespace ingot::plan {
namespace {

/// Smaller inputs of a loop stay where they are: they are often conditions and sizes.
constexpr std::size_t kLeastBytesToUploadAhead = 64;

/// A graph or a region, compiled.
struct Region {
  Partition partition;
  /// By stage; null for the host's.
  std::vector<std::unique_ptr<Block>> blocks;
  /// As listed in the partition.
  std::vector<Tensor> constants;
};

using Regions = std::unordered_map<const ir::Graph*, Region>;
/// Summed over the trips of loops.
using Timings = std::unordered_map<const Stage*, std::vector<StepReport>>;

bool is_control(const ir::Node& node) { return node.is<ir::If>() || node.is<ir::Loop>(); }

bool only_checks_or_renames(const ir::Node& node) {
  return node.is<ir::Require>() || node.is<ir::Reshape>();
}

bool launches_itself(const ir::Node& node, Device device) {
  return device.kind != Device::Kind::kCpu && DeviceOperator::of(node) != nullptr;
}

void check_runnable(const ir::Node& node, Device device) {
  const DeviceOperator* plugin = DeviceOperator::of(node);
  if (plugin == nullptr || plugin->on_host || launches_itself(node, device)) return;
  const std::string cause =
      fmt::format("the plugin {} has no CPU implementation", node.as<ir::Opaque>()->name);
  throw eval::at_node(Error({make_diagnostic(ErrorCode::kUnsupportedNode, cause)}), node);
}

void check_destination(const Tensor& given, int index, DType dtype,
                       const std::vector<std::int64_t>& shape, Device device) {
  if (given.dtype() == dtype && given.shape() == shape && given.device() == device) return;
  fail(ErrorCode::kInvalidValue,
       "the memory given for output {} is {}{} on {}; expected {}{} on {}", index,
       name_of(given.dtype()), to_text(given.shape()), name_of(given.device()), name_of(dtype),
       to_text(shape), name_of(device));
}

void add_timings(std::vector<StepReport>& total, std::vector<StepReport> more) {
  for (std::size_t i = 0; i < total.size(); ++i) {
    more[i].milliseconds += total[i].milliseconds;
    more[i].work.flops += total[i].work.flops;
    more[i].work.bytes += total[i].work.bytes;
  }
  total = std::move(more);
}

/// One run of a schedule.
class Run : public eval::RegionRunner {
 public:
  Run(const Regions& regions, Device device, Queue& queue, SymbolValues& symbols,
      std::span<const Tensor> destinations, Timings* timings)
      : regions_(regions),
        device_(device),
        queue_(queue),
        symbols_(symbols),
        destinations_(destinations),
        timings_(timings) {}

  std::vector<Tensor> run_model(const Region& model, std::span<const Tensor> inputs) {
    const Partition& partition = model.partition;
    std::vector<Tensor> slots = run_stages(model, inputs);
    std::vector<Tensor> outputs(partition.outputs.size());
    // Backwards, so that a result moves out of its slot only after any copies of it are made.
    for (int i = static_cast<int>(outputs.size()) - 1; i >= 0; --i) {
      const int slot = partition.outputs[i];
      outputs[i] = partition.destinations[slot] == i ? std::move(slots[slot])
                                                     : copy_through_host(slots[slot], i);
    }
    return outputs;
  }

  std::vector<Tensor> run(const ir::Graph& graph, std::span<const Tensor> inputs) override {
    const Region& region = regions_.at(&graph);
    return read(run_stages(region, inputs), region.partition.outputs);
  }

  /// Waits for the device only if it holds one of the tensors.
  std::vector<Tensor> to_host(std::span<const Tensor> tensors) override {
    std::vector<Tensor> results(tensors.begin(), tensors.end());
    std::vector<Tensor> fetched;
    const auto on_device = [this](const Tensor& tensor) { return tensor.device() == device_; };
    std::ranges::copy_if(tensors, std::back_inserter(fetched), on_device);
    if (fetched.empty()) return results;
    fetched = queue_.to_host(fetched);
    auto next = fetched.begin();
    for (Tensor& result : results) {
      if (on_device(result)) result = std::move(*next++);
    }
    return results;
  }

 private:
  static std::vector<Tensor> read(const std::vector<Tensor>& slots,
                                  const std::vector<int>& wanted) {
    std::vector<Tensor> tensors;
    tensors.reserve(wanted.size());
    for (const int slot : wanted) tensors.push_back(slot == kNoSlot ? Tensor() : slots[slot]);
    return tensors;
  }

  std::vector<Tensor> run_stages(const Region& region, std::span<const Tensor> inputs) {
    const Partition& partition = region.partition;
    std::vector<Tensor> slots(partition.slot_count);
    std::ranges::copy(inputs, slots.begin());
    for (std::size_t i = 0; i < region.constants.size(); ++i) {
      slots[partition.constants[i].first] = region.constants[i];
    }
    for (std::size_t i = 0; i < partition.stages.size(); ++i) {
      const Stage& stage = partition.stages[i];
      std::vector<Tensor> results = stage.host_node != nullptr
                                        ? run_host_node(stage, read(slots, stage.inputs))
                                        : run_block(*region.blocks[i], stage, partition, slots);
      for (std::size_t j = 0; j < results.size(); ++j)
        slots[stage.outputs[j]] = std::move(results[j]);
      for (const int slot : stage.released) slots[slot] = {};
    }
    return slots;
  }

  std::vector<Tensor> run_block(const Block& block, const Stage& stage, const Partition& partition,
                                const std::vector<Tensor>& slots) {
    std::vector<Tensor> inputs;
    inputs.reserve(stage.inputs.size());
    for (const int slot : stage.inputs) inputs.push_back(queue_.to_device(slots[slot]));
    std::vector<Tensor> outputs;
    outputs.reserve(stage.outputs.size());
    for (std::size_t i = 0; i < stage.outputs.size(); ++i) {
      const ir::Value& value = *stage.block.outputs[i];
      std::vector<std::int64_t> shape = evaluate(value.shape, symbols_);
      const Tensor* given =
          destination(partition.destinations[stage.outputs[i]], value.dtype, shape);
      if (given != nullptr) {
        outputs.push_back(*given);
      } else {
        outputs.push_back(queue_.allocate(value.dtype, std::move(shape)));
      }
    }
    if (timings_ == nullptr) {
      queue_.run(block, symbols_, inputs, outputs);
    } else {
      add_timings((*timings_)[&stage], queue_.profile(block, symbols_, inputs, outputs));
    }
    return outputs;
  }

  std::vector<Tensor> run_host_node(const Stage& stage, std::vector<Tensor> inputs) {
    const ir::Node& node = *stage.host_node;
    if (only_checks_or_renames(node)) return eval::run_node(node, inputs, symbols_);
    if (is_control(node)) return run_control(node, std::move(inputs));
    if (timings_ == nullptr) return compute(node, inputs);

    using Clock = std::chrono::steady_clock;
    const Clock::time_point start = Clock::now();
    std::vector<Tensor> results = compute(node, inputs);
    queue_.synchronize();
    const std::chrono::duration<double, std::milli> elapsed = Clock::now() - start;
    add_timings((*timings_)[&stage], {{.milliseconds = elapsed.count()}});
    return results;
  }

  std::vector<Tensor> compute(const ir::Node& node, std::span<const Tensor> inputs) try {
    if (!launches_itself(node, device_)) return eval::run_node(node, to_host(inputs), symbols_);
    std::vector<Tensor> tensors;
    for (const Tensor& input : inputs) tensors.push_back(queue_.to_device(input));
    for (const auto& output : node.outputs) {
      tensors.push_back(queue_.allocate(output->dtype, evaluate(output->shape, symbols_)));
    }
    const std::span<const Tensor> outputs = std::span(tensors).subspan(inputs.size());
    queue_.launch(tensors, [&](std::uintptr_t stream) {
      DeviceOperator::of(node)->launch(std::span(tensors).first(inputs.size()), outputs, stream);
    });
    return {outputs.begin(), outputs.end()};
  } catch (const Error& error) {
    throw eval::at_node(error, node);
  }

  std::vector<Tensor> run_control(const ir::Node& node, std::vector<Tensor> inputs) {
    for (Tensor& input : inputs) {
      // Otherwise every trip would upload it again.
      if (node.is<ir::Loop>() && input.dtype() != DType::kString &&
          input.byte_size() >= kLeastBytesToUploadAhead) {
        input = queue_.to_device(input);
      }
    }
    try {
      return eval::run_control(node, inputs, symbols_, *this);
    } catch (const Error& error) {
      throw eval::at_node(error, node);
    }
  }

  /// The caller's memory for an output of the model, or null.
  const Tensor* destination(int index, DType dtype, const std::vector<std::int64_t>& shape) const {
    if (index < 0 || destinations_.empty() || !destinations_[index].defined()) return nullptr;
    check_destination(destinations_[index], index, dtype, shape, device_);
    return &destinations_[index];
  }

  /// For an output of a type that the device cannot copy. Strings stay on the host.
  Tensor copy_through_host(const Tensor& value, int index) {
    const Tensor source = to_host({&value, 1})[0];
    const Tensor* given = destination(index, source.dtype(), source.shape());
    if (given == nullptr) {
      const Tensor copy = densify(strided(source));
      return copy.dtype() == DType::kString ? copy : queue_.to_device(copy);
    }
    if (device_.kind != Device::Kind::kCpu) {
      fail(ErrorCode::kUnsupportedNodeDatatype,
           "output {} is {}, which {} cannot write into the caller's memory", index,
           name_of(source.dtype()), name_of(device_));
    }
    copy_elements(strided(source), strided(*given));
    return *given;
  }

  const Regions& regions_;
  Device device_;
  Queue& queue_;
  SymbolValues& symbols_;
  std::span<const Tensor> destinations_;
  Timings* timings_;
};

std::string type_text(DType dtype, const Shape& shape) { return name_of(dtype) + to_text(shape); }

/// Checks, new names and arithmetic on sizes are not.
bool is_layer(const Stage& stage) {
  const ir::Node& node = *stage.host_node;
  return !only_checks_or_renames(node) && (!stage.follows_from_inputs || node.is<ir::ReadSizes>());
}

LayerReport report_host_node(const Stage& stage) {
  const ir::Node& node = *stage.host_node;
  const auto* opaque = node.as<ir::Opaque>();
  if (DeviceOperator::of(node) != nullptr && !node.outputs.empty()) {
    return {{opaque->name, "plugin"},
            false,
            type_text(node.output()->dtype, node.output()->shape),
            node.origins};
  }
  const bool on_reference = !is_control(node) && !node.is<ir::ReadSizes>();
  return {{opaque != nullptr ? opaque->name : name_of(node.primitive), on_reference ? "reference"
                                                                       : stage.follows_from_inputs
                                                                           ? "from inputs"
                                                                           : "host"},
          on_reference,
          node.outputs.empty() ? "" : type_text(node.output()->dtype, node.output()->shape),
          node.origins};
}

/// Each If or Loop is followed by the layers of its regions.
void report(const Regions& regions, const Region& region, const Timings& timings,
            std::vector<LayerReport>& layers) {
  for (std::size_t i = 0; i < region.blocks.size(); ++i) {
    const Stage& stage = region.partition.stages[i];
    const auto timed = timings.find(&stage);
    if (const Block* block = region.blocks[i].get()) {
      const std::vector<StepReport> steps =
          timed != timings.end() ? timed->second : block->describe();
      for (std::size_t j = 0; j < steps.size(); ++j) {
        const Step& step = block->plan().steps.at(j);
        const Operand& output = step.outputs[0];
        layers.push_back(
            {steps[j], false, type_text(output.dtype, output.layout.shape), step.origins});
        layers.back().place = {&region.partition, i, &block->plan(), j};
      }
    } else if (is_layer(stage)) {
      layers.push_back(report_host_node(stage));
      layers.back().place = {&region.partition, i};
      if (timed != timings.end()) layers.back().step.milliseconds = timed->second[0].milliseconds;
      for (const ir::Graph* inner : regions_of(*stage.host_node)) {
        report(regions, regions.at(inner), timings, layers);
      }
    }
  }
}

Plan with_progress(Plan plan) {
  const Phase phase("preparing weights", plan.weights.size());
  for (Weight& weight : plan.weights) {
    weight.compute = [phase, compute = std::move(weight.compute)] {
      phase.advance();
      return compute();
    };
  }
  return plan;
}

/// A symbol that the caller has no usual value for takes the one nearest to 1.
SymbolValues with_every_symbol(SymbolValues usual, const ir::SymbolTable& table) {
  usual.resize(table.symbols().size(), kUnknownSize);
  for (const Symbol& symbol : table.symbols()) {
    if (usual[symbol.id] != kUnknownSize) continue;
    usual[symbol.id] = std::clamp<std::int64_t>(1, symbol.bounds.least, symbol.bounds.most);
  }
  return usual;
}

}  // namespace

struct Schedule::Stages {
  Stages(std::unique_ptr<ir::Graph> graph, Backend& backend, const SymbolValues& usual,
         TuningCache& tuning)
      : weights(std::make_shared<WeightProgram>(std::move(graph))), device(backend.device()) {
    const ir::Graph& whole = weights->graph();
    model = &compile(whole, backend, with_every_symbol(usual, *whole.symbols), tuning);
  }

  const Region& compile(const ir::Graph& graph, Backend& backend, const SymbolValues& usual,
                        TuningCache& tuning) {
    const auto [entry, is_new] = regions.try_emplace(&graph);
    Region& region = entry->second;
    if (!is_new) return region;
    region.partition = partition(graph, *weights, backend);
    for (const auto& [slot, value] : region.partition.constants) {
      region.constants.push_back(weights->compute(value));
    }
    for (const Stage& stage : region.partition.stages) {
      if (stage.host_node == nullptr) {
        Plan plan = with_progress(make_plan(stage.block, *weights, backend));
        region.blocks.push_back(backend.compile(std::move(plan), usual, tuning));
        continue;
      }
      check_runnable(*stage.host_node, device);
      region.blocks.emplace_back();
      for (const ir::Graph* inner : regions_of(*stage.host_node))
        compile(*inner, backend, usual, tuning);
    }
    return region;
  }

  std::vector<Tensor> run(Queue& queue, SymbolValues& symbols, std::span<const Tensor> inputs,
                          std::span<const Tensor> destinations, Timings* timings) const {
    const ir::Graph& graph = weights->graph();
    if (inputs.size() != graph.inputs.size() ||
        (!destinations.empty() && destinations.size() != graph.outputs.size())) {
      fail(ErrorCode::kInvalidValue,
           "given {} inputs and memory for {} outputs; expected {} and {}", inputs.size(),
           destinations.size(), graph.inputs.size(), graph.outputs.size());
    }
    return Run(regions, device, queue, symbols, destinations, timings).run_model(*model, inputs);
  }

  std::vector<LayerReport> layers(const Timings& timings) const {
    std::vector<LayerReport> result;
    report(regions, *model, timings, result);
    return result;
  }

  std::shared_ptr<const WeightProgram> weights;
  Device device;
  Regions regions;
  const Region* model = nullptr;
};

Schedule::Schedule(std::unique_ptr<ir::Graph> graph, Backend& backend, const SymbolValues& usual,
                   TuningCache& tuning)
    : stages_(std::make_unique<Stages>(std::move(graph), backend, usual, tuning)) {}

Schedule::~Schedule() = default;

std::vector<Tensor> Schedule::run(Queue& queue, SymbolValues& symbols,
                                  std::span<const Tensor> inputs,
                                  std::span<const Tensor> destinations) const {
  return stages_->run(queue, symbols, inputs, destinations, nullptr);
}

std::vector<LayerReport> Schedule::profile(Queue& queue, SymbolValues& symbols,
                                           std::span<const Tensor> inputs) const {
  Timings timings;
  stages_->run(queue, symbols, inputs, {}, &timings);
  return stages_->layers(timings);
}

std::vector<LayerReport> Schedule::describe() const { return stages_->layers({}); }

const ir::Graph& Schedule::graph() const { return stages_->weights->graph(); }

WeightIndex Schedule::index_weights() {
  WeightIndex index;
  for (auto& [graph, region] : stages_->regions) {
    for (std::size_t i = 0; i < region.constants.size(); ++i) {
      index.add(stages_->weights->weight(region.partition.constants[i].second),
                region.constants[i]);
    }
    for (const std::unique_ptr<Block>& block : region.blocks) {
      if (block) index.add(*block);
    }
  }
  return index;
}

}  // namespace ingot::plan
