// A device that interprets steps with the reference evaluator, and checks the planner's promises.
#pragma once

#include <cstring>
#include <functional>

#include "eval/eval.h"
#include "plan/backend.h"
#include "plan/memory.h"
#include "support/tensors.h"

namespace ingot::test {

/// Its memory is the host's under another name, which the host's code refuses to touch.
constexpr Device kFakeDevice{Device::Kind::kCuda, 7};

inline Tensor relocated(const Tensor& tensor, Device device) {
  return {tensor.dtype(), tensor.shape(), tensor.memory(), device};
}

class FakeBlock : public plan::Block {
 public:
  explicit FakeBlock(plan::Plan plan) : plan_(std::move(plan)) {
    for (const plan::Weight& weight : plan_.weights) {
      weights_.push_back(weight.compute());
      EXPECT_EQ(weights_.back().shape(), weight.shape);
    }
  }

  const plan::Plan& plan() const override { return plan_; }

  std::vector<plan::StepReport> describe() const override {
    std::vector<plan::StepReport> reports;
    for (const plan::Step& step : plan_.steps) reports.push_back({name_of(step.primitive), "fake"});
    return reports;
  }

  void run(const SymbolValues& all_symbols, std::span<const Tensor> inputs,
           std::span<const Tensor> outputs) const {
    SymbolValues symbols(all_symbols.size(), kUnknownSize);
    for (const int id : plan_.symbol_ids) symbols[id] = all_symbols[id];
    const plan::ArenaLayout layout = place_buffers(plan_, symbols, 16);
    const Tensor arena = uninitialized(DType::kUint8, {layout.bytes});
    std::memset(bytes_of(arena), 0xFF, layout.bytes);
    std::vector<std::span<std::byte>> buffers;
    for (const plan::Buffer& buffer : plan_.buffers) {
      const auto bytes = static_cast<std::size_t>(buffer.bytes.evaluate(symbols));
      if (buffer.kind == plan::Buffer::Kind::kScratch) {
        buffers.emplace_back(bytes_of(arena) + layout.offsets[buffers.size()], bytes);
        continue;
      }
      const bool is_weight = buffer.kind == plan::Buffer::Kind::kWeight;
      const bool is_input = buffer.kind == plan::Buffer::Kind::kInput;
      const Tensor& tensor =
          is_weight ? weights_[buffer.index] : (is_input ? inputs : outputs)[buffer.index];
      EXPECT_TRUE(is_weight || tensor.device() == kFakeDevice);
      EXPECT_EQ(tensor.byte_size(), bytes);
      buffers.emplace_back(bytes_of(tensor), bytes);
    }
    for (const plan::Step& step : plan_.steps) run_step(step, buffers, symbols);
  }

 private:
  static StridedTensor view_of(const plan::Operand& operand, std::span<std::byte> buffer,
                               const SymbolValues& symbols) {
    StridedTensor view{operand.dtype, evaluate(operand.layout.shape, symbols),
                       evaluate(operand.layout.strides, symbols)};
    if (std::ranges::count(view.shape, 0) > 0) return view;
    const std::int64_t offset = operand.layout.offset.evaluate(symbols);
    std::int64_t lowest = offset;
    std::int64_t highest = offset;
    for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
      (view.strides[axis] < 0 ? lowest : highest) += (view.shape[axis] - 1) * view.strides[axis];
    }
    if (lowest < 0 || (highest + 1) * size_of(view.dtype) > buffer.size()) {
      fail(ErrorCode::kInternalError, "an operand reaches outside its buffer");
    }
    view.memory = {std::shared_ptr<void>(), &buffer[offset * size_of(view.dtype)]};
    return view;
  }

  static void run_step(const plan::Step& step, const std::vector<std::span<std::byte>>& buffers,
                       SymbolValues& symbols) {
    ir::Graph graph;
    std::vector<ir::Type> types;
    for (const plan::Operand& output : step.outputs) {
      EXPECT_TRUE(is_dense(output.layout));
      types.push_back({output.dtype, output.layout.shape});
      // Spoils any input that wrongly shares these bytes.
      std::ranges::fill(buffers[output.buffer], std::byte{0xFF});
    }
    std::vector<Tensor> inputs;
    for (const plan::Operand& input : step.inputs) {
      inputs.push_back(densify(view_of(input, buffers[input.buffer], symbols)));
    }
    const std::vector<Tensor> results = eval::run_node(
        graph.insert(graph.nodes.end(), step.primitive, {}, types, step.program), inputs, symbols);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const plan::Operand& output = step.outputs[i];
      copy_elements(strided(results[i]), view_of(output, buffers[output.buffer], symbols));
    }
  }

  plan::Plan plan_;
  std::vector<Tensor> weights_;
};

class FakeQueue : public plan::Queue {
 public:
  void begin(std::optional<std::uintptr_t>) override {}
  void synchronize() override { ++waits; }

  Tensor allocate(DType dtype, std::vector<std::int64_t> shape) override {
    return relocated(uninitialized(dtype, std::move(shape)), kFakeDevice);
  }
  Tensor to_device(const Tensor& tensor) override {
    if (tensor.device() == kFakeDevice) return tensor;
    ++uploads;
    return relocated(ingot::densify(strided(tensor)), kFakeDevice);
  }
  Tensor densify(const StridedTensor& source, DType dtype) override {
    const Tensor dense =
        ingot::densify({source.dtype, source.shape, source.strides, source.memory});
    return relocated(convert(dense, dtype), kFakeDevice);
  }
  std::vector<Tensor> to_host(std::span<const Tensor> tensors) override {
    ++waits;
    std::vector<Tensor> results;
    for (const Tensor& tensor : tensors) results.push_back(relocated(tensor, {}));
    return results;
  }
  void run(const plan::Block& block, const SymbolValues& symbols, std::span<const Tensor> inputs,
           std::span<const Tensor> outputs) override {
    static_cast<const FakeBlock&>(block).run(symbols, inputs, outputs);
  }
  /// Each step takes one millisecond.
  std::vector<plan::StepReport> profile(const plan::Block& block, const SymbolValues& symbols,
                                        std::span<const Tensor> inputs,
                                        std::span<const Tensor> outputs) override {
    run(block, symbols, inputs, outputs);
    std::vector<plan::StepReport> reports = block.describe();
    for (std::size_t i = 0; i < reports.size(); ++i) {
      reports[i].milliseconds = 1;
      reports[i].work = work_of(block.plan().steps[i], symbols);
    }
    return reports;
  }

  int uploads = 0;
  int waits = 0;
};

class FakeBackend : public plan::Backend {
 public:
  Device device() const override { return kFakeDevice; }
  std::string description() const override { return "fake"; }
  passes::Options pass_options() const override { return {}; }
  bool supports(const ir::Node& node) const override {
    return node.output()->dtype != DType::kString && !lacks(node);
  }
  bool accepts(const ir::Node&, int, const plan::Layout&) const override { return takes_strides; }
  std::unique_ptr<plan::Block> compile(plan::Plan plan, const SymbolValues&,
                                       plan::TuningCache&) override {
    plans.push_back(plan);
    return std::make_unique<FakeBlock>(std::move(plan));
  }
  std::unique_ptr<plan::Queue> make_queue() override { return std::make_unique<FakeQueue>(); }

  std::function<bool(const ir::Node&)> lacks = [](const ir::Node&) { return false; };
  bool takes_strides = true;
  /// Every plan compiled so far.
  std::vector<plan::Plan> plans;
};

}  // namespace ingot::test
