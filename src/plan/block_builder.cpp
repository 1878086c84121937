#include "plan/block_builder.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "eval/eval.h"
#include "plan/append.h"
#include "plan/memory.h"
#include "plan/views.h"

namespace ingot::plan {
namespace {

/// A larger table that a Map can make from positions alone is made in each run, not stored.
constexpr std::int64_t kMostGeneratedElements = 1 << 20;

Dim bytes_of(DType dtype, const Shape& shape) {
  return element_count(shape) * static_cast<std::int64_t>(size_of(dtype));
}

/// One element of a Map that is the same everywhere.
Weight fill_weight(const ir::Node& fill) {
  const DType dtype = fill.output()->dtype;
  return {dtype, {}, [dtype, program = fill.program] {
            ir::Graph graph;
            const ir::Node& node =
                graph.insert(graph.nodes.end(), ir::Map{}, {}, {{dtype, {}}}, program);
            return eval::try_constant(*node.output()).value();
          }};
}

bool is_program_operand(const ir::Node& node, int input) {
  return (node.is<ir::Map>() || has_epilogue(node.primitive)) &&
         input >= own_input_count(node.primitive);
}

bool is_attention_bias(const ir::Node& node, int input) {
  return node.is<ir::Attention>() && input == 3;
}

/// The shape under which the step sees an input.
Shape shape_in_step(const ir::Node& node, int input) {
  Shape shape = node.inputs[input]->shape;
  const Shape& output = node.output()->shape;
  if (is_program_operand(node, input)) return is_fetched(node.program, input) ? shape : output;
  if (is_attention_bias(node, input)) {
    return {output[0], output[2], output[1], node.inputs[1]->shape[2]};
  }
  if (node.is<ir::MatMul>() && node.inputs[1]->rank() > 2) {
    std::copy(output.begin(), output.end() - 2, shape.begin());
  }
  return shape;
}

Operand repeated(Operand operand, const Shape& shape) {
  operand.layout = repeated(std::move(operand.layout), shape);
  return operand;
}

class BlockBuilder {
 public:
  BlockBuilder(const WeightProgram& weights, const Backend& backend)
      : weights_(weights), backend_(backend) {}

  Plan build(const BlockGraph& block) {
    for (int i = 0; i < std::ssize(block.inputs); ++i) {
      const ir::Value* input = block.inputs[i];
      operands_[input] = add_buffer(Buffer::Kind::kInput, i, input->dtype, input->shape);
    }
    for (const ir::Node* node : block.nodes) add_node(*node);
    for (int i = 0; i < std::ssize(block.outputs); ++i) add_output(block.outputs[i], i);
    plan_.symbol_ids = symbols_mentioned(plan_, plan_.steps);
    find_lifetimes(plan_);
    return std::move(plan_);
  }

 private:
  Operand add_buffer(Buffer::Kind kind, int index, DType dtype, const Shape& shape) {
    plan_.buffers.push_back({kind, index, bytes_of(dtype, shape)});
    return {static_cast<int>(plan_.buffers.size()) - 1, dtype, dense_layout(shape)};
  }

  Operand add_weight(Weight weight) {
    Operand operand = add_buffer(Buffer::Kind::kWeight, static_cast<int>(plan_.weights.size()),
                                 weight.dtype, to_shape(weight.shape));
    plan_.weights.push_back(std::move(weight));
    return operand;
  }

  void add_step(Step step) { plan_.steps.push_back(std::move(step)); }

  /// The node's outputs, after the state that its boundaries share.
  std::vector<Operand> add_control_outputs(const ir::Node& node) {
    std::vector<Operand> outputs = {add_buffer(Buffer::Kind::kScratch, 0, DType::kInt64, {2})};
    for (const auto& output : node.outputs) {
      outputs.push_back(operands_[output.get()] =
                            add_buffer(Buffer::Kind::kScratch, 0, output->dtype, output->shape));
    }
    return outputs;
  }

  /// Follows the boundary that starts the region, whose state and kind it shares.
  void add_refusal(const ir::Graph& region) {
    const Step& start = plan_.steps.back();
    Step refusal{start.primitive, {}, {}, {start.outputs[0]}, start.origins, Control::kRefusal};
    for (const ir::Node& node : region.nodes) {
      if (node.is<ir::Require>()) refusal.requirements.push_back(&node);
    }
    if (!refusal.requirements.empty()) add_step(std::move(refusal));
  }

  /// Returns the region's outputs, dense. Nothing that it works out is used after it.
  std::vector<Operand> add_region(const ir::Graph& region, std::span<const Operand> inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) operands_[region.inputs[i].get()] = inputs[i];
    add_refusal(region);
    for (const ir::Node& node : region.nodes) {
      if (is_view(node.primitive) || node.is<ir::Require>()) continue;
      if (!weights_.is_constant(node.output())) add_node(node);
    }
    std::vector<Operand> outputs;
    outputs.reserve(region.outputs.size());
    for (const ir::Value* output : region.outputs) outputs.push_back(dense(output));
    const auto forget = [&](const auto& value) {
      operands_.erase(value.get()), dense_.erase(value.get());
    };
    std::ranges::for_each(region.inputs, forget);
    for (const ir::Node& node : region.nodes) std::ranges::for_each(node.outputs, forget);
    return outputs;
  }

  void add_branches(const ir::Node& node, const ir::If& branches) {
    std::vector<Operand> inputs;
    for (const ir::Value* input : node.inputs) inputs.push_back(resolve(input));
    const std::vector<Operand> outputs = add_control_outputs(node);
    add_step({ir::If{}, {}, {inputs[0]}, {outputs[0]}, node.origins, Control::kIf});
    for (const auto& [region, end] :
         {std::pair(branches.if_true, Control::kElse), {branches.if_false, Control::kEndIf}}) {
      add_step({ir::If{},
                {},
                add_region(*region, std::span(inputs).subspan(1)),
                outputs,
                node.origins,
                end});
    }
  }

  /// The buffers of the carried outputs hold the carried values throughout.
  void add_loop(const ir::Node& node, const ir::Loop& loop) {
    const int captured = 2 + loop.carried_count;
    std::vector<Operand> inputs;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      inputs.push_back(i < captured ? dense(node.inputs[i]) : resolve(node.inputs[i]));
    }
    const Operand limit = inputs[0];
    const std::vector<Operand> outputs = add_control_outputs(node);
    Step entry{ir::Loop{}, {}, {inputs[1], limit}, {outputs[0]}, node.origins, Control::kLoop};
    for (int i = 2; i < captured; ++i) {
      entry.inputs.push_back(inputs[i]);
      entry.outputs.push_back(inputs[i] = outputs[i - 1]);
    }
    add_step(std::move(entry));

    inputs[0] = {outputs[0].buffer, DType::kInt64, dense_layout(loop.body->inputs[0]->shape)};
    inputs[1] =
        add_weight({DType::kBool, {}, [] {
                      return tensor_of_integers(DType::kBool, {}, std::array<std::int64_t, 1>{1});
                    }});
    inputs[1].layout = dense_layout(loop.body->inputs[1]->shape);
    Step next{ir::Loop{}, {}, {}, {outputs[0]}, node.origins, Control::kNextTrip};
    const std::vector<Operand> results = add_region(*loop.body, inputs);
    for (int i = 0; i < std::ssize(results); ++i) {
      const int buffer = results[i].buffer;
      if (i > 0 && buffer == outputs[i].buffer) continue;
      // The state changes only once the copies are made.
      const bool is_overwritten =
          std::ranges::contains(outputs.begin() + 1, outputs.end(), buffer, &Operand::buffer);
      next.inputs.push_back(is_overwritten ? copy(results[i], node.output()) : results[i]);
      i == 0 ? next.inputs.push_back(limit) : next.outputs.push_back(outputs[i]);
    }
    add_step(std::move(next));
  }

  void add_append(const ir::Node& node) {
    const ir::Value* whole = node.output();
    const Operand source = resolve(node.inputs[0]);
    Operand end = add_buffer(Buffer::Kind::kScratch, 0, whole->dtype, whole->shape);
    plan_.buffers[end.buffer].is_appended = true;
    operands_[whole] = end;
    end.layout = dense_layout(source.layout.shape);
    end.layout.offset = element_count(whole->shape) - element_count(source.layout.shape);
    if (Step* maker = sole_map_of(node.inputs[0], source)) {
      plan_.buffers[source.buffer].bytes = 0;
      maker->outputs[0].buffer = end.buffer;
      maker->outputs[0].layout.offset = end.layout.offset;
      return;
    }
    add_step({ir::Map{}, copy_program(source.dtype), {source}, {end}, node.origins});
  }

  /// The step that writes exactly the value, for one user alone; null unless it is a Map.
  Step* sole_map_of(const ir::Value* value, const Operand& operand) {
    if (!is_whole_buffer(value, operand)) return nullptr;
    while (value->users.size() == 1 && value->producer && is_view(value->producer->primitive))
      value = value->producer->inputs[0];
    if (value->users.size() != 1 || !value->producer || !value->producer->is<ir::Map>())
      return nullptr;
    const auto step = std::find_if(plan_.steps.rbegin(), plan_.steps.rend(), [&](const Step& it) {
      return it.outputs[0].buffer == operand.buffer;
    });
    return step == plan_.steps.rend() ? nullptr : &*step;
  }

  void add_node(const ir::Node& node) {
    if (const auto* branches = node.as<ir::If>()) return add_branches(node, *branches);
    if (const auto* loop = node.as<ir::Loop>()) return add_loop(node, *loop);
    if (is_append(node)) return add_append(node);
    Step step{.primitive = node.primitive, .program = node.program, .origins = node.origins};
    for (int i = 0; i < std::ssize(node.inputs); ++i) step.inputs.push_back(step_input(node, i));
    for (const auto& output : node.outputs) {
      step.outputs.push_back(add_buffer(Buffer::Kind::kScratch, 0, output->dtype, output->shape));
      operands_[output.get()] = step.outputs.back();
    }
    add_step(std::move(step));
  }

  /// A scratch buffer that holds exactly the value becomes the output, so nothing is copied.
  void add_output(const ir::Value* value, int index) {
    Operand operand = resolve(value);
    const Buffer& holder = plan_.buffers[operand.buffer];
    if (holder.kind != Buffer::Kind::kScratch || !is_whole_buffer(value, operand)) {
      operand = copy(operand, value);
    }
    plan_.buffers[operand.buffer].kind = Buffer::Kind::kOutput;
    plan_.buffers[operand.buffer].index = index;
  }

  bool is_whole_buffer(const ir::Value* value, const Operand& operand) const {
    if (!is_dense(operand.layout) || operand.layout.offset != 0) return false;
    // A Reshape keeps the count, even where the expressions do not show it.
    while (value->producer != nullptr && value->producer->is<ir::Reshape>() &&
           !weights_.is_constant(value) &&
           plan_.buffers[operand.buffer].bytes != bytes_of(value->dtype, value->shape)) {
      value = value->producer->inputs[0];
    }
    return plan_.buffers[operand.buffer].bytes == bytes_of(value->dtype, value->shape);
  }

  Operand step_input(const ir::Node& node, int input) {
    const ir::Value* value = node.inputs[input];
    const Shape shape = shape_in_step(node, input);
    if (is_program_operand(node, input)) return repeated(resolve(value), shape);

    const auto usable = [&](const Operand& operand) {
      return is_dense(operand.layout) || backend_.accepts(node, input, operand.layout);
    };
    const bool packed_ahead = weights_.is_constant(value) && !is_attention_bias(node, input);
    Operand operand = repeated(packed_ahead ? dense(value) : resolve(value), shape);
    if (usable(operand)) return operand;
    // A copy is smaller before its axes are repeated.
    if (usable(repeated({.layout = dense_layout(value->shape)}, shape))) {
      return repeated(dense(value), shape);
    }
    return copy(operand, value);
  }

  Operand copy(const Operand& source, const ir::Value* value) {
    Operand result = add_buffer(Buffer::Kind::kScratch, 0, source.dtype, source.layout.shape);
    add_step({ir::Map{},
              copy_program(source.dtype),
              {source},
              {result},
              value->producer != nullptr ? value->producer->origins : std::vector<ir::Origin>{}});
    return result;
  }

  /// The value in a dense layout, made at most once.
  Operand dense(const ir::Value* value) {
    value = weights_.source_of(value);
    if (const auto made = dense_.find(value); made != dense_.end()) return made->second;
    if (weights_.is_constant(value)) return dense_[value] = add_weight(weights_.weight(value));
    const Operand operand = resolve(value);
    return is_dense(operand.layout) ? operand : dense_[value] = copy(operand, value);
  }

  /// Where the value's elements lie. A loop, since a chain of views may be as long as the graph.
  Operand resolve(const ir::Value* wanted) {
    std::vector<const ir::Node*> views;
    const ir::Value* value = weights_.source_of(wanted);
    while (!operands_.contains(value)) {
      const ir::Node& producer = *value->producer;
      if (weights_.is_constant(value) && !producer.is<ir::Broadcast>()) {
        add_constant(producer, value);
      } else {
        views.push_back(&producer);
        value = weights_.source_of(producer.inputs[0]);
      }
    }
    Operand operand = operands_.at(value);
    for (; !views.empty(); views.pop_back()) {
      const ir::Node& view = *views.back();
      if (!layout_of_view(view, operand.layout)) operand = dense(view.inputs[0]);
      operand.layout = layout_of_view(view, operand.layout).value();
      operands_[view.output()] = operand;
    }
    return operand;
  }

  void add_constant(const ir::Node& producer, const ir::Value* value) {
    const bool generated = producer.is<ir::Map>() && producer.inputs.empty();
    if (generated && !uses_position(producer.program)) {
      Operand element = add_weight(fill_weight(producer));
      element.layout = {value->shape, Shape(value->shape.size())};
      operands_[value] = element;
    } else if (generated && element_count(value->shape).value() > kMostGeneratedElements &&
               backend_.supports(producer)) {
      add_node(producer);
    } else {
      operands_[value] = dense(value);
    }
  }

  const WeightProgram& weights_;
  const Backend& backend_;
  Plan plan_;
  std::unordered_map<const ir::Value*, Operand> operands_;
  std::unordered_map<const ir::Value*, Operand> dense_;
};

}  // namespace

ir::Program copy_program(DType dtype) { return {{ir::Op::kLoad, ir::held_type(dtype)}}; }

std::vector<int> symbols_mentioned(const Plan& plan, std::span<const Step> steps) {
  std::set<int> ids;
  const auto note = [&](const Dim& dim) {
    for (const Symbol& symbol : dim.symbols()) ids.insert(symbol.id);
  };
  for (const Step& step : steps) {
    std::ranges::for_each(attributes_of(step.primitive), note);
    for (const ir::Instruction& instruction : step.program) note(instruction.size);
    for (const ir::Node* node : step.requirements) std::ranges::for_each(dims_of(*node), note);
    for (const auto* operands : {&step.inputs, &step.outputs}) {
      for (const Operand& operand : *operands) {
        std::ranges::for_each(operand.layout.shape, note);
        std::ranges::for_each(operand.layout.strides, note);
        note(operand.layout.offset);
        note(plan.buffers[operand.buffer].bytes);
      }
    }
  }
  return {ids.begin(), ids.end()};
}

Plan make_plan(const BlockGraph& block, const WeightProgram& weights, const Backend& backend) {
  return BlockBuilder(weights, backend).build(block);
}

}  // namespace ingot::plan
