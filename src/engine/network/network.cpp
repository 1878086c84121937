#include "ingot/network.h"

#include <algorithm>

#include "base/elements.h"
#include "engine/core.h"
#include "engine/guarded.h"
#include "engine/network/access.h"
#include "engine/network/export.h"
#include "engine/network/expression.h"
#include "onnx/editing.h"
#include "onnx/reader.h"

namespace ingot {

using network::Definition;
using network::edit;
using network::kNone;
using network::read;

namespace {

constexpr std::int64_t kDefaultOpset = 23;

std::shared_ptr<Definition> empty_network(std::optional<int> line,
                                          std::optional<std::int64_t> opset) {
  onnx::Model header{.ir_version = 11,
                     .opsets = {{"", opset.value_or(kDefaultOpset)}},
                     .graph = {.name = "network"},
                     .producer_name = "ingot",
                     .producer_version = version()};
  return std::make_shared<Definition>(line, std::move(header), opset.has_value());
}

onnx::Dimension declare(const Definition& network, const InputAxis& axis) {
  if (const auto* name = std::get_if<std::string>(&axis)) return {.name = *name};
  const auto* given = std::get_if<Dimension>(&axis);
  if (given) network::Expression::of(*given).check_owner(&network);
  const Dim size = given ? network::Expression::of(*given).size : std::get<std::int64_t>(axis);
  if (!size.is_constant()) return {.name = network.input_axis_name(size)};
  if (size.value() < -1) {
    fail(ErrorCode::kInvalidValue, "an input's size is {}; expected at least 0, or -1 for any",
         size.value());
  }
  return size == -1 ? onnx::Dimension{} : onnx::Dimension{size.value()};
}

/// ONNX declares no expressions, but a Split into one part checks one.
int with_size(Definition& network, int value, std::int64_t axis, const Dimension& size) {
  return network.op("Split", {value, value_of(network, Dimensions{size})}, {{"axis", axis}});
}

[[noreturn]] void fail_absent(const char* role, const std::string& name) {
  fail(ErrorCode::kInvalidValue, "the network has no {} '{}'", role, name);
}

}  // namespace

Network::Network(std::optional<int> line, std::optional<std::int64_t> opset)
    : NetworkHandle(empty_network(line, opset), 0) {}

Network Network::from_onnx(const std::string& path, std::optional<int> line) try {
  return Network(
      engine::guarded([&] { return network::open_model(onnx::read_model(path), line); }));
} catch (const Error& error) {
  throw error.on_line(line);
}

NetworkTensor Network::add_input(const std::string& name, DType dtype,
                                 const std::vector<InputAxis>& shape) const {
  return edit(*this, [&](Definition& network, int) {
    std::vector<onnx::Dimension> declared;
    for (const InputAxis& axis : shape) declared.push_back(declare(network, axis));
    int value = network.add_input(name, {onnx::Type::Kind::kTensor, dtype, declared});
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const auto* size = std::get_if<Dimension>(&shape[axis]);
      if (size && !size->is_constant() && declared[axis].name.empty())
        value = with_size(network, value, axis, *size);
    }
    return *tensor_handle(network, value);
  });
}

NetworkTensor Network::add_constant(const std::string& name, const Tensor& array) const {
  return edit(*this, [&](Definition& network, int) {
    const int value = network.add_constant(network::weight_of(network::host_copy(array), name));
    return *tensor_handle(network, value);
  });
}

void Network::mark_output(const std::string& name, const NetworkTensor& tensor) const {
  edit(*this, [&](Definition& network, int) {
    const int value = value_of(network, tensor);
    if (name.empty()) fail(ErrorCode::kInvalidValue, "an output's name must not be empty");
    const int namesake = network.find(name);
    const bool is_input = namesake != kNone && network.values[namesake].layer == kNone;
    if ((is_input && namesake != value) || !network.output_names.insert(name).second) {
      fail(ErrorCode::kInvalidValue, "the network already has an {} named '{}'",
           is_input ? "input" : "output", name);
    }
    network.outputs.push_back({name, value});
  });
}

NetworkTensor Network::unmark_output(const std::string& name) const {
  return edit(*this, [&](Definition& network, int) {
    const auto found = std::ranges::find(network.outputs, name, &network::Port::name);
    if (found == network.outputs.end()) fail_absent("output", name);
    const NetworkTensor tensor = *tensor_handle(network, found->value);
    network.outputs.erase(found);
    network.output_names.erase(name);
    return tensor;
  });
}

void Network::replace_input(const std::string& name, const NetworkTensor& tensor) const {
  edit(*this, [&](Definition& network, int) {
    const int old = network.find(name);
    if (old == kNone || network.values[old].layer != kNone) fail_absent("input", name);
    const int value = value_of(network, tensor);
    if (!network::can_stand_for(network.type_of(value), network.type_of(old))) {
      fail(ErrorCode::kInvalidValue, "'{}' is {}, and cannot replace input '{}', which is {}",
           network.values[value].name, network.type_text(value), name, network.type_text(old));
    }
    network.layers.push_back({.name = network.layer_name({}, "Identity"),
                              .inputs = {value},
                              .outputs = {old},
                              .node = {.op_type = "Identity"}});
    network.values[old].layer = static_cast<int>(network.layers.size()) - 1;
    std::erase_if(network.inputs, [&](const network::Input& input) { return input.value == old; });
  });
}

std::vector<NetworkTensor> Network::inputs() const {
  return read(*this, [](Definition& network, int) {
    std::vector<NetworkTensor> tensors;
    for (const network::Input& input : network.inputs) {
      const bool has_default = network.values[input.value].layer != kNone;
      if (!has_default) tensors.push_back(*tensor_handle(network, input.value));
    }
    return tensors;
  });
}

std::vector<std::pair<std::string, NetworkTensor>> Network::outputs() const {
  return read(*this, [](Definition& network, int) {
    std::vector<std::pair<std::string, NetworkTensor>> tensors;
    for (const auto& [name, value] : network.outputs) {
      tensors.emplace_back(name, *tensor_handle(network, value));
    }
    return tensors;
  });
}

std::vector<Layer> Network::layers() const {
  return read(*this, [](Definition& network, int) {
    std::vector<Layer> layers;
    layers.reserve(network.layers.size());
    for (int i = 0; i < std::ssize(network.layers); ++i) {
      layers.emplace_back(network.shared_from_this(), i);
    }
    return layers;
  });
}

NetworkTensor Network::tensor(const std::string& name) const {
  return read(*this, [&](Definition& network, int) {
    if (network.find(name) == kNone) fail_absent("tensor", name);
    return *tensor_handle(network, network.find(name));
  });
}

std::int64_t Network::opset() const {
  return read(*this, [](Definition& network, int) { return network.header.opsets.at(""); });
}

std::map<std::string, std::string> Network::metadata() const {
  return read(*this, [](Definition& network, int) {
    const onnx::Metadata& entries = network.header.metadata;
    return std::map<std::string, std::string>(entries.begin(), entries.end());
  });
}

void Network::set_metadata(const std::string& key, const std::string& value) const {
  edit(*this, [&](Definition& network, int) {
    std::erase_if(network.header.metadata, [&](const auto& entry) { return entry.first == key; });
    network.header.metadata.emplace_back(key, value);
  });
}

void Network::save_onnx(const std::string& path) const {
  read(*this,
       [&](Definition& network, int) { onnx::save_model(to_model(network, network.line), path); });
}

Engine build(const Network& network, const BuildOptions& options, const RuntimeOptions& runtime) {
  BuildOptions held = options;
  if (!held.line) held.line = network.line();
  return engine::guarded([&] {
    onnx::Model model = read(network, [&](Definition& definition, int) {
      if (definition.line && definition.line != held.line) {
        fail(ErrorCode::kInvalidValue, "line is {}, but the network is held to line {}", *held.line,
             *definition.line);
      }
      return to_model(definition, held.line);
    });
    return engine::Core::make_engine({std::move(model), held}, runtime);
  });
}

}  // namespace ingot
