// Handles in general, and those to tensors and layers.
#include "engine/guarded.h"
#include "engine/network/access.h"

namespace ingot {

using network::Access;
using network::Definition;
using network::edit;
using network::kNone;
using network::read;

namespace network {

std::shared_ptr<Definition> Access::network_of(const NetworkHandle& handle) {
  std::shared_ptr<Definition> network = handle.network_.load();
  if (!network) fail(ErrorCode::kInvalidValue, "this handle is closed");
  return network;
}

void Access::read(const NetworkHandle& handle, const Work& work) {
  const std::shared_ptr<Definition> network = network_of(handle);
  const std::lock_guard lock(network->mutex);
  try {
    engine::guarded([&] { work(*network); });
  } catch (const Error& error) {
    throw error.on_line(network->line);
  }
}

void Access::edit(const NetworkHandle& handle, const Work& work) {
  read(handle, [&](Definition& network) {
    if (network.is_being_edited) {
      fail(ErrorCode::kInvalidValue, "a plugin's callback must not change the network");
    }
    const Definition::Checkpoint before = network.checkpoint();
    network.is_being_edited = true;
    try {
      work(network);
      network.is_being_edited = false;
    } catch (...) {
      network.is_being_edited = false;
      network.roll_back(before);
      throw;
    }
  });
}

Layer add_boundary(const ControlFlow& owner, const char* kind,
                   const std::function<int(Definition&, int control)>& add) {
  return edit(owner, [&](Definition& network, int control) {
    try {
      return Layer(network.shared_from_this(), add(network, control));
    } catch (const Error& error) {
      throw at_node(error, std::ssize(network.layers), network.controls[control].name, kind);
    }
  });
}

std::optional<NetworkTensor> tensor_handle(Definition& network, int value) {
  if (value == kNone) return std::nullopt;
  return NetworkTensor(network.shared_from_this(), value);
}

}  // namespace network

namespace {

std::vector<std::optional<NetworkTensor>> handles_of(Definition& network,
                                                     const std::vector<int>& values) {
  std::vector<std::optional<NetworkTensor>> handles;
  for (const int value : values) handles.push_back(tensor_handle(network, value));
  return handles;
}

void replace_operand(Definition& network, int index, int position, const NetworkTensor& tensor) {
  network::LayerData& layer = network.layers[index];
  if (layer.kind != network::LayerKind::kOperator) {
    fail(ErrorCode::kInvalidValue, "only an ONNX operator's inputs can be replaced");
  }
  if (position < 0 || position >= std::ssize(layer.inputs)) {
    fail(ErrorCode::kInvalidValue, "it has no input {}; it has {}", position, layer.inputs.size());
  }
  std::vector<int> inputs = layer.inputs;
  inputs[position] = value_of(network, tensor);
  const std::vector<ir::Type> types = network.try_inputs(index, inputs);
  for (std::size_t i = 0; i < types.size(); ++i) {
    const int output = layer.outputs[i];
    if (output == kNone || network::can_stand_for(types[i], network.type_of(output))) continue;
    fail(ErrorCode::kInvalidValue, "the new input would change output {} from {} to {}{}", i,
         network.type_text(output), name_of(types[i].dtype), to_text(types[i].shape));
  }
  layer.inputs = std::move(inputs);
}

}  // namespace

NetworkHandle::NetworkHandle(std::shared_ptr<Definition> network, int index)
    : network_(std::move(network)), index_(index) {}

NetworkHandle::NetworkHandle(const NetworkHandle& other)
    : network_(other.network_.load()), index_(other.index_) {}

NetworkHandle& NetworkHandle::operator=(const NetworkHandle& other) {
  network_ = other.network_.load();
  index_ = other.index_;
  return *this;
}

std::optional<int> NetworkHandle::line() const { return Access::network_of(*this)->line; }

bool NetworkHandle::refers_to_same(const NetworkHandle& other) const {
  return network_.load() == other.network_.load() && index_ == other.index_;
}

void NetworkHandle::release() { network_ = nullptr; }

std::string NetworkTensor::name() const {
  return read(*this, [](Definition& network, int value) { return network.values[value].name; });
}

void NetworkTensor::set_name(const std::string& name) const {
  edit(*this, [&](Definition& network, int value) { network.rename(value, name); });
}

DType NetworkTensor::dtype() const {
  return read(*this, [](Definition& network, int value) { return network.type_of(value).dtype; });
}

Dimensions NetworkTensor::shape() const {
  return read(*this, [](Definition& network, int value) {
    Dimensions shape;
    const int rank = static_cast<int>(network.type_of(value).shape.size());
    for (int axis = 0; axis < rank; ++axis) shape.push_back(network.axis_of(value, axis));
    return shape;
  });
}

std::string Layer::name() const {
  return read(*this, [](Definition& network, int layer) { return network.layers[layer].name; });
}

void Layer::set_name(const std::string& name) const {
  edit(*this, [&](Definition& network, int layer) { network.layers[layer].name = name; });
}

std::string Layer::kind() const {
  return read(*this, [](Definition& network, int layer) { return kind_of(network.layers[layer]); });
}

std::vector<std::optional<NetworkTensor>> Layer::inputs() const {
  return read(*this, [](Definition& network, int layer) {
    return handles_of(network, network.layers[layer].inputs);
  });
}

std::vector<std::optional<NetworkTensor>> Layer::outputs() const {
  return read(*this, [](Definition& network, int layer) {
    return handles_of(network, network.layers[layer].outputs);
  });
}

NetworkTensor Layer::output() const {
  return read(*this, [](Definition& network, int index) {
    const network::LayerData& layer = network.layers[index];
    if (layer.outputs.empty() || layer.outputs[0] == kNone) {
      fail(ErrorCode::kInvalidValue, "layer '{}' ({}) has no output", layer.name, kind_of(layer));
    }
    return *tensor_handle(network, layer.outputs[0]);
  });
}

void Layer::set_input(int index, const NetworkTensor& tensor) const {
  edit(*this, [&](Definition& network, int layer) {
    try {
      replace_operand(network, layer, index, tensor);
    } catch (const Error& error) {
      throw network.at_layer(error, layer);
    }
  });
}

std::string ControlFlow::name() const {
  return read(*this, [](Definition& network, int index) { return network.controls[index].name; });
}

void ControlFlow::set_name(const std::string& name) const {
  edit(*this, [&](Definition& network, int index) { network.controls[index].name = name; });
}

}  // namespace ingot
