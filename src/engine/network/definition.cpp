#include "engine/network/definition.h"

#include <algorithm>

#include "base/elements.h"
#include "engine/line.h"
#include "engine/network/expression.h"
#include "engine/network/nodes.h"
#include "onnx/operators.h"

namespace ingot::network {
namespace {

/// Inference knows every domain. From the default opset on, later ones only add to an operator.
onnx::Opsets inference_opsets(onnx::Opsets opsets, bool keeps_opset) {
  static const onnx::Opsets newest = [] {
    onnx::Opsets all{{"", onnx::kNewestOpset}};
    for (const onnx::SupportedOperator& entry : onnx::supported_operators()) {
      all[entry.domain] = std::max(all[entry.domain], entry.first_opset);
    }
    return all;
  }();
  if (!keeps_opset) return newest;
  opsets.insert(newest.begin(), newest.end());
  return opsets;
}

}  // namespace

Definition::Definition(std::optional<int> line, onnx::Model header, bool keeps_opset)
    : line(line),
      header(std::move(header)),
      keeps_opset_(keeps_opset),
      importer_(inference_opsets(this->header.opsets, keeps_opset), this->header.functions) {
  engine::check_line(line);
}

std::string Definition::free_name(const std::string& wanted) {
  std::string name = wanted;
  while (keys_.contains(name) || by_name_.contains(name)) {
    name = fmt::format("{}_{}", wanted, next_suffix_++);
  }
  return name;
}

std::string Definition::new_key(const std::string& name) {
  return *keys_.insert(free_name(name)).first;
}

void Definition::check_free(const std::string& name) const {
  if (name.empty()) fail(ErrorCode::kInvalidValue, "a tensor's name must not be empty");
  if (by_name_.contains(name)) {
    fail(ErrorCode::kInvalidValue, "the network already has a tensor named '{}'", name);
  }
}

int Definition::add_value(const std::string& name, std::string key, int layer) {
  check_free(name);
  values.push_back({name, std::move(key), layer});
  return by_name_[name] = static_cast<int>(values.size()) - 1;
}

void Definition::rename(int value, const std::string& name) {
  if (name == values[value].name) return;
  check_free(name);
  by_name_.erase(values[value].name);
  by_name_[name] = value;
  values[value].name = name;
}

int Definition::find(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? kNone : found->second;
}

int Definition::add_input(const std::string& name, onnx::Type type) {
  const int value = add_value(name, new_key(name), kNone);
  importer_.add_input({values[value].key, type});
  const Shape shape = type_of(value).shape;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const std::optional<Symbol> symbol = shape[axis].as_symbol();
    if (!symbol) continue;
    const bool is_named = (*type.shape)[axis].name == symbol->name;
    input_axes_.try_emplace(symbol->id, InputAxis{value, axis, is_named ? symbol->name : ""});
  }
  inputs.push_back({value, std::move(type)});
  return value;
}

int Definition::add_constant(const onnx::TensorPtr& tensor) {
  const int value = add_value(tensor->name, new_key(tensor->name), std::ssize(layers));
  importer_.add_initializer(with_name(tensor, values[value].key));
  layers.push_back(
      {.kind = LayerKind::kConstant, .name = tensor->name, .outputs = {value}, .constant = tensor});
  return value;
}

void Definition::infer(const LayerData& layer, int index, std::vector<std::string> output_keys) {
  onnx::Node node = layer.node;
  node.name = layer.name;
  node.outputs = std::move(output_keys);
  for (const int input : layer.inputs) {
    if (input != kNone && values[input].key.empty()) type_of(input);
    node.inputs.push_back(input == kNone ? "" : values[input].key);
  }
  importer_.add_node(node, index);
}

void Definition::note_opset(const onnx::Node& node) {
  const onnx::Operator* entry = onnx::find_operator(node.domain, node.op_type);
  const std::int64_t needed = entry ? entry->first_opset : 1;
  std::int64_t& version = header.opsets.try_emplace(node.domain, needed).first->second;
  if (!keeps_opset_) version = std::max(version, needed);
}

int Definition::add_operator(LayerData layer, const std::vector<std::string>& output_names,
                             bool infer) {
  const int index = static_cast<int>(layers.size());
  std::vector<std::string> keys;
  for (const std::string& name : output_names) {
    keys.push_back(name.empty() || !infer ? "" : new_key(name));
    layer.outputs.push_back(name.empty() ? kNone : add_value(name, keys.back(), index));
  }
  if (infer) this->infer(layer, index, std::move(keys));
  note_opset(layer.node);
  layers.push_back(std::move(layer));
  return index;
}

int Definition::op(const std::string& type, std::vector<int> inputs,
                   std::vector<onnx::Attribute> attributes) {
  const std::string name = layer_name({}, type);
  LayerData layer{.name = name,
                  .inputs = std::move(inputs),
                  .node = {.op_type = type, .attributes = std::move(attributes)}};
  return layers[add_operator(std::move(layer), {free_name(name)})].outputs[0];
}

int Definition::add_layer(LayerData layer, const std::vector<ir::Type>& outputs) {
  const int index = static_cast<int>(layers.size());
  layer.name = layer_name(layer.name, kind_of(layer));
  for (const ir::Type& type : outputs) {
    const std::string key = new_key(layer.name);
    importer_.add_placeholder(key, type.dtype, type.shape);
    layer.outputs.push_back(add_value(key, key, index));
  }
  layers.push_back(std::move(layer));
  return index;
}

int Definition::add_alias(LayerData layer) {
  layer.name = layer_name(layer.name, kind_of(layer));
  layer.node.op_type = "Identity";
  const std::string output = free_name(layer.name);
  return add_operator(std::move(layer), {output});
}

int Definition::add_control(Control control) {
  if (control.name.empty()) {
    control.name = fmt::format("{}_{}", control.is_loop ? "loop" : "conditional", controls.size());
  }
  controls.push_back(std::move(control));
  return static_cast<int>(controls.size()) - 1;
}

std::vector<ir::Type> Definition::try_inputs(int index, const std::vector<int>& inputs) {
  LayerData layer = layers[index];
  layer.inputs = inputs;
  std::vector<std::string> keys;
  for (const int output : layer.outputs) keys.push_back(output == kNone ? "" : new_key(layer.name));
  infer(layer, index, keys);
  std::vector<ir::Type> types;
  for (const std::string& key : keys) {
    const onnx::TensorInfo info = key.empty() ? onnx::TensorInfo() : importer_.describe(key);
    types.push_back({info.dtype, info.shape});
  }
  return types;
}

ir::Type Definition::type_of(int value) const {
  if (values[value].key.empty()) {
    fail(ErrorCode::kUnsupportedNodeShape,
         "the type of '{}' is not known, since it follows an If whose branches differ in rank",
         values[value].name);
  }
  onnx::TensorInfo info = importer_.describe(values[value].key);
  return {info.dtype, std::move(info.shape)};
}

std::string Definition::type_text(int value) const {
  const ir::Type type = type_of(value);
  return name_of(type.dtype) + to_text(type.shape);
}

std::optional<Shape> Definition::known_sizes(int value) const {
  return importer_.known_sizes(values[value].key);
}

Dimension Definition::axis_of(int value, int axis) {
  Expression leaf{type_of(value).shape[axis], shared_from_this(), line, value, axis};
  // Read from the input, such a size ties nothing to the branch or loop that the tensor is in.
  if (const std::optional<Symbol> symbol = leaf.size.as_symbol()) {
    if (const auto found = input_axes_.find(symbol->id); found != input_axes_.end()) {
      leaf.tensor = found->second.value;
      leaf.axis = found->second.axis;
    }
  }
  return Expression::leaf(std::move(leaf),
                          [&](const Symbol& symbol) { return input_axes_.contains(symbol.id); });
}

Dim Definition::new_size(Interval bounds) {
  return importer_.new_size(fmt::format("size_{}", next_suffix_++), bounds);
}

std::string Definition::input_axis_name(const Dim& size) const {
  const std::optional<Symbol> symbol = size.as_symbol();
  const auto found = symbol ? input_axes_.find(symbol->id) : input_axes_.end();
  const bool is_input = found != input_axes_.end() && values[found->second.value].layer == kNone;
  return is_input ? found->second.name : "";
}

std::string Definition::layer_name(const std::string& wanted, const std::string& kind) const {
  return wanted.empty() ? fmt::format("{}_{}", kind, layers.size()) : wanted;
}

Error Definition::at_layer(const Error& error, int layer) const {
  return at_node(error, layer, layers[layer].name, kind_of(layers[layer]));
}

Definition::Checkpoint Definition::checkpoint() const {
  return {values.size(), layers.size(), inputs.size(), header.opsets};
}

void Definition::roll_back(const Checkpoint& checkpoint) {
  if (inputs.size() > checkpoint.inputs) {
    inputs.resize(checkpoint.inputs);
    std::erase_if(input_axes_,
                  [&](const auto& entry) { return entry.second.value >= checkpoint.values; });
  }
  for (; values.size() > checkpoint.values; values.pop_back()) by_name_.erase(values.back().name);
  layers.resize(checkpoint.layers);
  header.opsets = checkpoint.opsets;
}

std::string kind_of(const LayerData& layer) {
  static constexpr const char* kNames[] = {
      "",          "Constant", "Condition",  "ConditionalInput", "ConditionalOutput",
      "TripLimit", "Iterator", "Recurrence", "LoopOutput",       "RNNv2"};
  if (layer.kind != LayerKind::kOperator) return kNames[static_cast<int>(layer.kind)];
  const onnx::Node& node = layer.node;
  return node.domain.empty() ? node.op_type : node.domain + ":" + node.op_type;
}

bool can_stand_for(const ir::Type& replacement, const ir::Type& old) {
  const auto fits = [](const Dim& now, const Dim& was) { return !was.is_constant() || now == was; };
  return replacement.dtype == old.dtype && std::ranges::equal(replacement.shape, old.shape, fits);
}

bool always_differ(const Shape& a, const Shape& b) {
  return !std::ranges::equal(a, b, [](const Dim& x, const Dim& y) { return equal(x, y) != 0; });
}

Tensor host_copy(const Tensor& tensor) {
  if (!tensor.defined()) fail(ErrorCode::kInvalidValue, "the array is undefined");
  return tensor.device() == Device{} ? densify(strided(tensor)) : to_host(tensor);
}

onnx::TensorPtr weight_of(Tensor tensor, std::string name) {
  return std::make_shared<const LazyTensor>(in_memory(std::move(tensor), std::move(name)));
}

}  // namespace ingot::network
