#include "engine/output_plan.h"

#include <algorithm>
#include <unordered_map>

#include "base/checked.h"
#include "engine/output_fields.h"
#include "plan/views.h"

namespace ingot::engine {
namespace {

constexpr std::int64_t kMostSharedBytes = 64 << 10;
constexpr std::int64_t kAlignment = 64;
/// A large value is not handed over for the sake of views that cover less than this part of it.
constexpr std::int64_t kMostWaste = 16;

/// A value as a strided view of another.
struct View {
  ir::Value* base = nullptr;
  /// From the base outwards.
  std::vector<const ir::Node*> nodes;
  plan::Layout layout;
};

View whole(ir::Value* value) { return {value, {}, plan::dense_layout(value->shape)}; }

/// Every device reads and writes these in place.
bool is_plain(DType dtype) {
  return dtype != DType::kString && !(is_float(dtype) && size_of(dtype) == 1) &&
         (dtype == DType::kBool || bit_width(dtype) >= 8);
}

/// Goes back as far as forward strides can say.
View trace(ir::Value* value) {
  std::vector<const ir::Node*> nodes;
  while (is_plain(value->dtype) && value->producer && is_view(value->producer->primitive)) {
    nodes.push_back(value->producer);
    value = value->producer->inputs[0];
  }
  View view = whole(value);
  for (; !nodes.empty(); nodes.pop_back()) {
    const ir::Node& node = *nodes.back();
    const auto* slice = node.as<ir::Slice>();
    const auto is_forward = [](const Dim& step) { return is_at_most(0, step); };
    const std::optional<plan::Layout> layout = plan::layout_of_view(node, view.layout);
    if (!layout || (slice && !std::ranges::all_of(slice->steps, is_forward))) {
      view = whole(node.output());
    } else {
      view.nodes.push_back(&node);
      view.layout = *layout;
    }
  }
  return view;
}

bool is_known(const Dim& dim, const SymbolValues& symbols) {
  return std::ranges::all_of(dim.symbols(), [&](const Symbol& symbol) {
    return symbol.id < std::ssize(symbols) && symbols[symbol.id] != kUnknownSize;
  });
}

bool is_known(const Shape& shape, const SymbolValues& symbols) {
  return std::ranges::all_of(shape, [&](const Dim& dim) { return is_known(dim, symbols); });
}

/// Zero if it is not known.
std::int64_t bytes_at(DType dtype, const Shape& shape, const SymbolValues& symbols) {
  if (!is_known(shape, symbols)) return 0;
  return checked_mul(checked_count(evaluate(shape, symbols)), size_of(dtype));
}

/// A lone view is copied by the schedule itself, which costs less than a second launch.
std::vector<View> shared_views(const std::vector<ir::Value*>& outputs, const SymbolValues& usual) {
  struct Sharing {
    int count = 0;
    double bytes = 0;
  };
  std::vector<View> views;
  std::unordered_map<const ir::Value*, Sharing> sharing;
  for (ir::Value* output : outputs) {
    Sharing& group = sharing[views.emplace_back(trace(output)).base];
    ++group.count;
    group.bytes += static_cast<double>(bytes_at(output->dtype, output->shape, usual));
  }
  for (std::size_t i = 0; i < views.size(); ++i) {
    const ir::Value* base = views[i].base;
    const auto bytes = static_cast<double>(bytes_at(base->dtype, base->shape, usual));
    const bool wastes = bytes > kMostSharedBytes && bytes > kMostWaste * sharing[base].bytes;
    if (sharing[base].count == 1 || wastes) views[i] = whole(outputs[i]);
  }
  return views;
}

ir::Value* replay(const View& view, ir::Graph& graph, ir::Value* value) {
  for (const ir::Node* node : view.nodes) {
    ir::Node& copy =
        graph.insert(graph.nodes.end(), node->primitive, {value}, {node->output()->type()});
    copy.origins = node->origins;
    value = copy.output();
  }
  return value;
}

Tensor as_bytes(const Tensor& tensor) {
  return {DType::kUint8,
          {static_cast<std::int64_t>(tensor.byte_size())},
          tensor.memory(),
          tensor.device()};
}

}  // namespace

OutputPlan::OutputPlan(MeaningfulModel& model, plan::Backend& backend, const SymbolValues& usual,
                       plan::TuningCache& tuning)
    : device_(backend.device()) {
  for (const onnx::TensorInfo& output : model.outputs) names_.push_back(output.name);
  const std::vector<View> views = shared_views(model.graph->outputs, usual);
  auto copies = std::make_unique<ir::Graph>(model.graph->symbols);
  std::unordered_map<const ir::Value*, int> positions;
  model.graph->outputs.clear();
  for (int i = 0; i < std::ssize(views); ++i) {
    const View& view = views[i];
    const auto [entry, is_new] = positions.try_emplace(view.base, sources_.size());
    if (is_new) {
      sources_.push_back({view.base->type()});
      model.graph->outputs.push_back(view.base);
      copies->add_input(view.base->type());
    }
    Source& source = sources_[entry->second];
    outputs_.push_back({entry->second, view.layout, model.meanings[i]});
    if (view.nodes.empty() && source.whole < 0) {
      source.whole = source.name_id = i;
    } else {
      copies->outputs.push_back(replay(view, *copies, copies->inputs[entry->second].get()));
    }
  }
  for (int i = 0; i < std::ssize(sources_); ++i) {
    if (sources_[i].whole >= 0) continue;
    const std::string& name = model.graph->outputs[i]->name;
    sources_[i].name_id = add_name(name.empty() ? fmt::format("value_{}", i) : name);
  }
  if (sources_.size() > 1) shared_name_id_ = add_name("small_outputs");
  if (!copies->outputs.empty()) {
    copier_ = std::make_unique<plan::Schedule>(std::move(copies), backend, usual, tuning);
  }
}

int OutputPlan::add_name(const std::string& name) {
  if (std::ranges::find(names_, name) != names_.end()) return add_name(name + "_");
  names_.push_back(name);
  return static_cast<int>(names_.size()) - 1;
}

std::vector<Tensor> OutputPlan::run(const Compute& compute, plan::Queue& queue,
                                    SymbolValues& symbols,
                                    std::span<const Tensor> destinations) const {
  if (!copier_) return compute(destinations);
  std::vector<Tensor> for_sources(destinations.empty() ? 0 : sources_.size());
  std::vector<Tensor> for_copies;
  for (int i = 0; i < std::ssize(destinations); ++i) {
    const int source = outputs_[i].source;
    (sources_[source].whole == i ? for_sources[source] : for_copies.emplace_back()) =
        destinations[i];
  }
  const std::vector<Tensor> values = compute(for_sources);
  const std::vector<Tensor> copies = copier_->run(queue, symbols, values, for_copies);
  std::vector<Tensor> results;
  auto next = copies.begin();
  for (const Output& output : outputs_) {
    const bool is_whole = sources_[output.source].whole == std::ssize(results);
    results.push_back(is_whole ? values[output.source] : *next++);
  }
  return results;
}

OutputPlan::Placement OutputPlan::place(const SymbolValues& symbols) const {
  const auto is_small = [&](const Source& source) {
    const auto& [dtype, shape] = source.type;
    return is_plain(dtype) && is_known(shape, symbols) &&
           bytes_at(dtype, shape, symbols) <= kMostSharedBytes;
  };
  Placement placement{.shares = std::ranges::count_if(sources_, is_small) > 1};
  int next = placement.shares ? 1 : 0;
  for (const Source& source : sources_) {
    const bool shared = placement.shares && is_small(source);
    placement.buffers.push_back(shared ? 0 : next++);
    placement.offsets.push_back(shared ? round_up(placement.shared_bytes, kAlignment) : 0);
    if (!shared) continue;
    placement.shared_bytes =
        placement.offsets.back() + bytes_at(source.type.dtype, source.type.shape, symbols);
  }
  return placement;
}

PackedOutputs OutputPlan::run_packed(const Compute& compute, plan::Queue& queue,
                                     SymbolValues& symbols) const {
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    if (sources_[outputs_[i].source].type.dtype != DType::kString) continue;
    fail(ErrorCode::kInvalidValue, "output '{}' is text, which no buffer of bytes holds; use run",
         names_[i]);
  }
  const Placement placement = place(symbols);
  std::vector<Tensor> buffers;
  std::vector<Tensor> destinations(sources_.size());
  if (placement.shares) buffers.push_back(queue.allocate(DType::kUint8, {placement.shared_bytes}));
  for (std::size_t i = 0; placement.shares && i < sources_.size(); ++i) {
    if (placement.buffers[i] != 0) continue;
    const std::shared_ptr<void> memory(buffers[0].memory(),
                                       bytes_of(buffers[0]) + placement.offsets[i]);
    destinations[i] = {sources_[i].type.dtype, evaluate(sources_[i].type.shape, symbols), memory,
                       device_};
  }
  const std::vector<Tensor> values = compute(destinations);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!destinations[i].defined()) buffers.push_back(as_bytes(values[i]));
  }
  buffers = queue.to_host(buffers);
  // The gaps would otherwise show what the memory held before.
  std::int64_t end = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!destinations[i].defined()) continue;
    std::fill(bytes_of(buffers[0]) + end, bytes_of(buffers[0]) + placement.offsets[i], std::byte{});
    end = placement.offsets[i] + static_cast<std::int64_t>(values[i].byte_size());
  }
  return {std::move(buffers), describe(symbols, placement)};
}

std::vector<LogicalOutputDesc> OutputPlan::describe(const SymbolValues& symbols) const {
  return describe(symbols, place(symbols));
}

std::vector<LogicalOutputDesc> OutputPlan::describe(const SymbolValues& symbols,
                                                    const Placement& placement) const {
  std::vector<LogicalOutputDesc> descs(outputs_.size());
  for (int i = 0; i < std::ssize(descs); ++i) {
    const auto& [position, layout, meaning] = outputs_[i];
    const Source& source = sources_[position];
    const DType dtype = source.type.dtype;
    LogicalOutputDesc& desc = descs[i];
    desc.logical_index = desc.logical_name_id = i;
    desc.backend_output_index = position;
    desc.backend_name_id = source.name_id;
    desc.physical_index = placement.buffers[position];
    desc.segment_name_id =
        placement.shares && desc.physical_index == 0 ? shared_name_id_ : source.name_id;
    desc.logical_name = names_[i];
    desc.backend_name = names_[desc.backend_name_id];
    desc.segment_name = names_[desc.segment_name_id];
    desc.memory_index = device_.kind == Device::Kind::kCpu ? 0 : 1 + device_.index;
    desc.dtype = name_of(dtype);
    meaning.describe(desc);
    for (const Dim& dim : layout.shape) {
      desc.shape.push_back(is_known(dim, symbols) ? dim.evaluate(symbols) : -1);
    }
    if (dtype == DType::kString || !is_known(layout.shape, symbols) ||
        !is_known(layout.strides, symbols) || !is_known(layout.offset, symbols)) {
      continue;
    }
    const auto element = static_cast<std::int64_t>(size_of(dtype));
    // An axis of one gets the stride that NumPy would give it.
    desc.stride_bytes =
        plan::is_dense(layout) ? dense_strides(desc.shape) : evaluate(layout.strides, symbols);
    for (std::int64_t& stride : desc.stride_bytes) stride = checked_mul(stride, element);
    desc.size_bytes = span_of(desc, dtype).end;
    const std::int64_t first = desc.size_bytes == 0 ? 0 : layout.offset.evaluate(symbols);
    desc.byte_offset = placement.offsets[position] + first * element;
  }
  return descs;
}

}  // namespace ingot::engine
