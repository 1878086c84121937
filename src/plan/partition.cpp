#include "plan/partition.h"

#include <algorithm>
#include <deque>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "plan/append.h"
#include "plan/regions.h"
#include "plan/size_arithmetic.h"

namespace ingot::plan {
namespace {

bool needs_host(const ir::Node& node) {
  return !node.defines.empty() || node.is<ir::Require>() || node.is<ir::ReadSizes>() ||
         node.is<ir::Opaque>();
}

void release_after_last_use(Partition& partition) {
  std::vector<bool> needed_later(partition.slot_count);
  for (const int slot : partition.outputs) needed_later[slot] = true;
  for (auto stage = partition.stages.rbegin(); stage != partition.stages.rend(); ++stage) {
    for (const auto* slots : {&stage->inputs, &stage->outputs}) {
      for (const int slot : *slots) {
        if (slot == kNoSlot || needed_later[slot]) continue;
        needed_later[slot] = true;
        stage->released.push_back(slot);
      }
    }
  }
}

/// Gathers device nodes in an open block. A host node ends that block only if it reads one of its
/// results; any other, a Require above all, runs ahead of it.
class Partitioner {
 public:
  Partitioner(const ir::Graph& graph, const WeightProgram& weights, const Backend& backend)
      : graph_(graph), weights_(weights), backend_(backend) {}

  Partition run() {
    for (const auto& input : graph_.inputs) {
      const int slot = new_slot();
      if (!weights_.is_constant(input.get())) slots_[input.get()] = slot;
    }
    const bool is_whole_model = &graph_ == &weights_.graph();
    result_.outputs.assign(graph_.outputs.size(), kNoSlot);
    for (int i = 0; is_whole_model && i < std::ssize(graph_.outputs); ++i) {
      output_indices_[graph_.outputs[i]].push_back(i);
    }
    for (const ir::Node& node : graph_.nodes) add_node(node);
    for (int i = 0; i < std::ssize(graph_.outputs); ++i) {
      if (result_.outputs[i] != kNoSlot) continue;
      if (is_whole_model && can_copy(graph_.outputs[i]->dtype)) {
        write_model_output(i);
      } else {
        result_.outputs[i] = slot_of(graph_.outputs[i]);
      }
    }
    close_block();
    for (Stage* stage : order_) result_.stages.push_back(std::move(*stage));
    release_after_last_use(result_);
    return std::move(result_);
  }

 private:
  int new_slot() {
    result_.destinations.push_back(-1);
    return result_.slot_count++;
  }

  /// Whether the device has a Map that copies the type, as its views may need.
  bool can_copy(DType dtype) {
    const auto [entry, is_new] = can_copy_.try_emplace(dtype);
    if (is_new) {
      ir::Graph probe;
      const ir::Type type{dtype, {2}};
      entry->second = backend_.supports(probe.insert(
          probe.nodes.end(), ir::Map{}, {probe.add_input(type)}, {type}, copy_program(dtype)));
    }
    return entry->second;
  }

  bool is_constant(const ir::Node& node) const {
    return !node.outputs.empty() && weights_.is_constant(node.output());
  }

  bool suits_device(const ir::Node& node) {
    if (is_append(node)) return can_copy(node.output()->dtype);
    if (needs_host(node)) return false;
    if (is_view(node.primitive)) return can_copy(node.output()->dtype);
    const std::vector<ir::Graph*> regions = regions_of(node);
    if (regions.empty()) return backend_.supports(node);
    const auto is_plain = [&](const auto& value) { return can_copy(value->dtype); };
    const auto suits = [&](const ir::Graph* region) {
      return std::ranges::all_of(region->nodes, [&](const ir::Node& inner) {
        return inner.is<ir::Require>() || is_constant(inner) || suits_device(inner);
      });
    };
    return backend_.runs_regions() && !node.outputs.empty() && has_settled_sizes(node) &&
           std::ranges::all_of(node.inputs, is_plain) &&
           std::ranges::all_of(node.outputs, is_plain) && std::ranges::all_of(regions, suits);
  }

  bool is_size_use(const ir::Node& node, int input) {
    if (node.is<ir::ReadSizes>()) return true;
    return input < (node.is<ir::If>() ? 1 : node.is<ir::Loop>() ? 2 : 0) && !suits_device(node);
  }

  void add_node(const ir::Node& node) {
    if (is_constant(node) || sizes_.is_all_that_needs(node)) return;
    if (!suits_device(node)) return add_host_node(node, host_inputs(node));
    if (is_view(node.primitive)) {
      roots_[node.output()] = root_of(node.inputs[0]);
    } else {
      for (const ir::Value* input : node.inputs) make_reachable(input);
      open_->block.nodes.push_back(&node);
      for (const auto& output : node.outputs) makers_[output.get()] = open_;
    }
    for (const auto& output : node.outputs) {
      const auto indices = output_indices_.find(output.get());
      if (indices == output_indices_.end()) continue;
      // Only a second use as an output needs a copy.
      for (const int index : indices->second) {
        if (index == indices->second.front() || can_copy(output->dtype)) write_model_output(index);
      }
    }
  }

  std::vector<int> host_inputs(const ir::Node& node) {
    const std::vector<ir::Graph*> regions = regions_of(node);
    std::vector<int> slots;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const auto knows_it = [&](const ir::Graph* region) {
        return weights_.is_constant(capturing_input(node, i, *region));
      };
      const bool unneeded = !regions.empty() && std::ranges::all_of(regions, knows_it);
      if (is_size_use(node, i) && sizes_.gives(node.inputs[i])) {
        slots.push_back(size_slot_of(node.inputs[i]));
      } else {
        slots.push_back(unneeded ? kNoSlot : slot_of(node.inputs[i]));
      }
    }
    return slots;
  }

  /// The slot in which the host works out the value by itself, whether or not the device does too.
  int size_slot_of(const ir::Value* value) {
    if (value->producer == nullptr || weights_.is_constant(value)) return slot_of(value);
    if (const auto known = size_slots_.find(value); known != size_slots_.end())
      return known->second;
    Stage stage{.host_node = value->producer, .follows_from_inputs = true};
    for (const ir::Value* input : value->producer->inputs)
      stage.inputs.push_back(size_slot_of(input));
    stage.outputs = {size_slots_[value] = new_slot()};
    order_.push_back(&stages_.emplace_back(std::move(stage)));
    return size_slots_[value];
  }

  void add_host_node(const ir::Node& node, std::vector<int> inputs) {
    const auto pending = [this](int slot) { return open_slots_.contains(slot); };
    if (std::ranges::any_of(inputs, pending)) close_block();
    Stage& stage = stages_.emplace_back(Stage{.host_node = &node, .inputs = std::move(inputs)});
    stage.follows_from_inputs = node.is<ir::ReadSizes>() && sizes_.gives(node.inputs[0]);
    for (const auto& output : node.outputs) {
      stage.outputs.push_back(slots_[output.get()] = new_slot());
    }
    order_.push_back(&stage);
  }

  void close_block() {
    if (open_->outputs.empty() && open_->block.nodes.empty()) return;
    order_.push_back(open_);
    open_ = &stages_.emplace_back();
    open_slots_ = std::unordered_set<int>();
    open_inputs_ = std::unordered_set<const ir::Value*>();
  }

  /// The value that a chain of views starts from.
  const ir::Value* root_of(const ir::Value* value) const {
    const auto root = roots_.find(value);
    return root == roots_.end() ? value : root->second;
  }

  bool is_made_in_open_block(const ir::Value* value) const {
    const auto maker = makers_.find(value);
    return maker != makers_.end() && maker->second == open_;
  }

  /// Gives the open block the input that it needs to reach the value, if any.
  void make_reachable(const ir::Value* value) {
    const ir::Value* root = root_of(value);
    if (weights_.is_constant(root) || is_made_in_open_block(root)) return;
    if (!open_inputs_.insert(root).second) return;
    open_->inputs.push_back(slot_of(root));
    open_->block.inputs.push_back(root);
  }

  int add_block_output(Stage& stage, const ir::Value* value) {
    const int slot = new_slot();
    stage.block.outputs.push_back(value);
    stage.outputs.push_back(slot);
    if (&stage == open_) open_slots_.insert(slot);
    return slot;
  }

  void write_model_output(int index) {
    const ir::Value* value = graph_.outputs[index];
    make_reachable(value);
    const int slot = add_block_output(*open_, value);
    slots_.try_emplace(value, slot);
    result_.outputs[index] = slot;
    result_.destinations[slot] = index;
  }

  /// The slot that holds the value as a dense tensor, arranging for one if there is none.
  int slot_of(const ir::Value* value) {
    if (const auto known = slots_.find(value); known != slots_.end()) return known->second;
    if (weights_.is_constant(value)) {
      result_.constants.emplace_back(new_slot(), value);
      return slots_[value] = result_.constants.back().first;
    }
    if (const auto maker = makers_.find(value); maker != makers_.end()) {
      return slots_[value] = add_block_output(*maker->second, value);
    }
    // What remains is a view. Reshaping a finished tensor touches no element.
    const ir::Value* source = value->producer->inputs[0];
    if (value->producer->is<ir::Reshape>() && !roots_.contains(source) &&
        !is_made_in_open_block(source)) {
      add_host_node(*value->producer, {slot_of(source)});
      return slots_.at(value);
    }
    make_reachable(value);
    return slots_[value] = add_block_output(*open_, value);
  }

  const ir::Graph& graph_;
  const WeightProgram& weights_;
  const Backend& backend_;
  Partition result_;

  std::deque<Stage> stages_;
  std::vector<Stage*> order_;
  Stage* open_ = &stages_.emplace_back();
  std::unordered_set<int> open_slots_;
  std::unordered_set<const ir::Value*> open_inputs_;

  std::unordered_map<const ir::Value*, int> slots_;
  std::unordered_map<const ir::Value*, int> size_slots_;
  std::unordered_map<const ir::Value*, Stage*> makers_;
  std::unordered_map<const ir::Value*, const ir::Value*> roots_;
  std::unordered_map<const ir::Value*, std::vector<int>> output_indices_;
  std::map<DType, bool> can_copy_;
  SizeArithmetic sizes_{graph_, std::bind_front(&Partitioner::is_size_use, this)};
};

}  // namespace

Partition partition(const ir::Graph& graph, const WeightProgram& weights, const Backend& backend) {
  return Partitioner(graph, weights, backend).run();
}

}  // namespace ingot::plan
