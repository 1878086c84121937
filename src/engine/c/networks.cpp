// Networks, their layers and their dimensions.
#include "base/elements.h"
#include "engine/c/calls.h"
#include "ingot/network.h"

namespace ingot::c {
template <>
inline constexpr const char* kKind<Network> = "network";
template <>
inline constexpr const char* kKind<NetworkTensor> = "network tensor";
template <>
inline constexpr const char* kKind<Layer> = "layer";
template <>
inline constexpr const char* kKind<Recurrence> = "recurrence";
template <>
inline constexpr const char* kKind<Rnn> = "rnn";
template <>
inline constexpr const char* kKind<IfConditional> = "conditional";
template <>
inline constexpr const char* kKind<Loop> = "loop";
template <>
inline constexpr const char* kKind<Dimension> = "dimension";
template <>
inline constexpr const char* kKind<Attributes> = "attributes";
}  // namespace ingot::c

using namespace ingot;
using namespace ingot::c;

namespace {

NetworkTensor value_of(ingot_handle handle) { return *get<NetworkTensor>(handle); }

template <class T>
std::optional<T> unless_zero(ingot_handle handle) {
  return handle ? std::optional(*get<T>(handle)) : std::nullopt;
}

Operand operand_of(ingot_handle handle) {
  if (!handle) return {};
  const ObjectPtr object = find_object(handle);
  if (const auto* value = as<NetworkTensor>(object)) return *value;
  if (const auto* tensor = as<Tensor>(object)) return *tensor;
  if (const auto* dimension = as<Dimension>(object)) return *dimension;
  const auto* list = as<List>(object);
  if (!list) refuse_kind(object, "network tensor, tensor, dimension or list of dimensions");
  Dimensions dimensions;
  for (const auto& [name, item] : list->entries) dimensions.push_back(*get<Dimension>(item));
  return dimensions;
}

std::string name_or_empty(const std::optional<NetworkTensor>& tensor) {
  return tensor ? tensor->name() : "";
}

constexpr const char* kOwnerKinds = "network or layer";

template <class T>
Attribute one_or_all(const Tensor& tensor, std::vector<T> values) {
  return tensor.rank() == 0 ? Attribute(values[0]) : Attribute(std::move(values));
}

Attribute plain_attribute(const Tensor& tensor) {
  if (tensor.rank() > 1) {
    fail(ErrorCode::kInvalidValue, "the attribute has rank {}; expected 0 or 1", tensor.rank());
  }
  if (is_float(tensor.dtype())) return one_or_all(tensor, to_doubles(tensor));
  if (tensor.dtype() != DType::kString) return one_or_all(tensor, to_integers(tensor));
  const auto strings = elements<std::string>(tensor);
  return one_or_all(tensor, std::vector(strings.begin(), strings.end()));
}

ingot_status set_attribute(ingot_handle attributes, const char* name,
                           const std::function<Attribute()>& value) {
  return call([&] {
    change_object(attributes, [&](const ObjectPtr& object) {
      Attributes changed = *get<Attributes>(object);
      changed[text(name)] = value();
      return box(std::move(changed));
    });
  });
}

}  // namespace

ingot_status ingot_network_create(int32_t line, ingot_handle* network) {
  return give_handle(network, [&] { return Network(line_of(line)); });
}

ingot_status ingot_network_from_onnx(const char* path, int32_t line, ingot_handle* network) {
  return give_handle(network, [&] { return Network::from_onnx(text(path), line_of(line)); });
}

ingot_status ingot_network_save_onnx(ingot_handle network, const char* path) {
  return call([&] { get<Network>(network)->save_onnx(text(path)); });
}

ingot_status ingot_build_network(ingot_handle network, ingot_handle options, ingot_handle* engine) {
  return give_handle(engine, [&] {
    const Options chosen = options_of(options);
    return build(*get<Network>(network), chosen.build, chosen.runtime);
  });
}

ingot_status ingot_network_add_input(ingot_handle network, const char* name, int32_t dtype,
                                     const int64_t* shape, const char* const* axis_names,
                                     size_t rank, ingot_handle* network_tensor) {
  return give_handle(network_tensor, [&] {
    std::vector<InputAxis> axes;
    for (const std::int64_t size : array(shape, rank)) {
      const char* axis = axis_names && size == -1 ? axis_names[axes.size()] : nullptr;
      axes.push_back(axis ? InputAxis(text(axis)) : InputAxis(size));
    }
    return get<Network>(network)->add_input(text(name), to_dtype(dtype), axes);
  });
}

ingot_status ingot_network_add_constant(ingot_handle network, const char* name, ingot_handle tensor,
                                        ingot_handle* network_tensor) {
  return give_handle(network_tensor, [&] {
    return get<Network>(network)->add_constant(text(name), *get<Tensor>(tensor));
  });
}

ingot_status ingot_network_add_layer(ingot_handle network, const char* type,
                                     const ingot_handle* operands, size_t count,
                                     ingot_handle attributes, int32_t output_count,
                                     ingot_handle* layer) {
  return give_handle(layer, [&] {
    std::vector<Operand> inputs;
    for (const ingot_handle operand : array(operands, count)) inputs.push_back(operand_of(operand));
    LayerOptions options;
    if (output_count != 0) options.outputs = output_count;
    return get<Network>(network)->add_layer(
        text(type), inputs, unless_zero<Attributes>(attributes).value_or(Attributes()), options);
  });
}

ingot_status ingot_network_mark_output(ingot_handle network, const char* name,
                                       ingot_handle network_tensor) {
  return call([&] { get<Network>(network)->mark_output(text(name), value_of(network_tensor)); });
}

ingot_status ingot_network_unmark_output(ingot_handle network, const char* name) {
  return call([&] { get<Network>(network)->unmark_output(text(name)); });
}

ingot_status ingot_network_find_tensor(ingot_handle network, const char* name,
                                       ingot_handle* network_tensor) {
  return give_handle(network_tensor, [&] { return get<Network>(network)->tensor(text(name)); });
}

ingot_status ingot_network_layers(ingot_handle network, ingot_handle* list) {
  return give_handle(list, [&] { return list_of(get<Network>(network)->layers(), &Layer::name); });
}

ingot_status ingot_inputs(ingot_handle owner, ingot_handle* list) {
  return give_handle(list, [&] {
    const ObjectPtr object = find_object(owner);
    if (const auto* layer = as<Layer>(object)) return list_of(layer->inputs(), name_or_empty);
    if (const auto* network = as<Network>(object)) return list_of(network->inputs(), name_or_empty);
    refuse_kind(object, kOwnerKinds);
  });
}

ingot_status ingot_outputs(ingot_handle owner, ingot_handle* list) {
  return give_handle(list, [&] {
    const ObjectPtr object = find_object(owner);
    if (const auto* layer = as<Layer>(object)) return list_of(layer->outputs(), name_or_empty);
    const auto* network = as<Network>(object);
    if (!network) refuse_kind(object, kOwnerKinds);
    List outputs;
    for (const auto& [name, tensor] : network->outputs()) {
      outputs.entries.emplace_back(name, box(tensor));
    }
    return outputs;
  });
}

ingot_status ingot_layer_kind(ingot_handle layer, char* buffer, size_t capacity, size_t* count) {
  return give_text(buffer, capacity, count, [&] { return get<Layer>(layer)->kind(); });
}

ingot_status ingot_layer_output(ingot_handle layer, ingot_handle* network_tensor) {
  return give_handle(network_tensor, [&] { return get<Layer>(layer)->output(); });
}

ingot_status ingot_layer_set_input(ingot_handle layer, int32_t index, ingot_handle network_tensor) {
  return call([&] { get<Layer>(layer)->set_input(index, value_of(network_tensor)); });
}

ingot_status ingot_attributes_create(ingot_handle* attributes) {
  return give_handle(attributes, [] { return Attributes(); });
}

ingot_status ingot_attributes_set(ingot_handle attributes, const char* name, ingot_handle tensor) {
  return set_attribute(attributes, name,
                       [&] { return plain_attribute(to_host(*get<Tensor>(tensor))); });
}

ingot_status ingot_attributes_set_int(ingot_handle attributes, const char* name, int64_t value) {
  return set_attribute(attributes, name, [&] { return value; });
}

ingot_status ingot_attributes_set_float(ingot_handle attributes, const char* name, double value) {
  return set_attribute(attributes, name, [&] { return value; });
}

ingot_status ingot_attributes_set_string(ingot_handle attributes, const char* name,
                                         const char* value) {
  return set_attribute(attributes, name, [&] { return text(value); });
}

ingot_status ingot_attributes_set_tensor(ingot_handle attributes, const char* name,
                                         ingot_handle tensor) {
  return set_attribute(attributes, name, [&] { return *get<Tensor>(tensor); });
}

ingot_status ingot_network_add_conditional(ingot_handle network, const char* name,
                                           ingot_handle* conditional) {
  return give_handle(conditional,
                     [&] { return get<Network>(network)->add_if_conditional(name ? name : ""); });
}

ingot_status ingot_conditional_set_condition(ingot_handle conditional, ingot_handle condition,
                                             ingot_handle* layer) {
  return give_handle(
      layer, [&] { return get<IfConditional>(conditional)->set_condition(value_of(condition)); });
}

ingot_status ingot_conditional_add_input(ingot_handle conditional, ingot_handle network_tensor,
                                         ingot_handle* layer) {
  return give_handle(
      layer, [&] { return get<IfConditional>(conditional)->add_input(value_of(network_tensor)); });
}

ingot_status ingot_conditional_add_output(ingot_handle conditional, ingot_handle if_true,
                                          ingot_handle if_false, ingot_handle* layer) {
  return give_handle(layer, [&] {
    return get<IfConditional>(conditional)->add_output(value_of(if_true), value_of(if_false));
  });
}

ingot_status ingot_network_add_loop(ingot_handle network, const char* name, ingot_handle* loop) {
  return give_handle(loop, [&] { return get<Network>(network)->add_loop(name ? name : ""); });
}

ingot_status ingot_loop_set_count(ingot_handle loop, ingot_handle count, ingot_handle* layer) {
  return give_handle(layer, [&] { return get<Loop>(loop)->set_count(operand_of(count)); });
}

ingot_status ingot_loop_set_while(ingot_handle loop, ingot_handle condition, ingot_handle* layer) {
  return give_handle(layer, [&] { return get<Loop>(loop)->set_while(value_of(condition)); });
}

ingot_status ingot_loop_add_iterator(ingot_handle loop, ingot_handle network_tensor, int32_t axis,
                                     int32_t reverse, ingot_handle* layer) {
  return give_handle(layer, [&] {
    return get<Loop>(loop)->add_iterator(value_of(network_tensor), axis, reverse != 0);
  });
}

ingot_status ingot_loop_add_recurrence(ingot_handle loop, ingot_handle initial,
                                       const int32_t* varying_axes, size_t count,
                                       ingot_handle* recurrence) {
  return give_handle(recurrence, [&] {
    const auto axes = array(varying_axes, count);
    return get<Loop>(loop)->add_recurrence(operand_of(initial), {axes.begin(), axes.end()});
  });
}

ingot_status ingot_recurrence_set_next(ingot_handle recurrence, ingot_handle next) {
  return call([&] { get<Recurrence>(recurrence)->set_next(value_of(next)); });
}

ingot_status ingot_loop_add_output(ingot_handle loop, ingot_handle network_tensor, const char* kind,
                                   int32_t axis, ingot_handle length, ingot_handle* layer) {
  return give_handle(layer, [&] {
    return get<Loop>(loop)->add_output(value_of(network_tensor), parse_loop_output(text(kind)),
                                       axis, unless_zero<Dimension>(length));
  });
}

ingot_status ingot_network_add_rnn(ingot_handle network, ingot_handle x, const char* cell,
                                   int32_t layers, int64_t hidden_size, int32_t bidirectional,
                                   const char* input_mode, ingot_handle* rnn) {
  return give_handle(rnn, [&] {
    return get<Network>(network)->add_rnn(
        value_of(x), {text(cell), layers, hidden_size, bidirectional != 0, text(input_mode)});
  });
}

ingot_status ingot_rnn_data_length(ingot_handle rnn, int64_t* length) {
  return give_value(length, [&] { return get<Rnn>(rnn)->data_length(); });
}

ingot_status ingot_rnn_tensor(ingot_handle rnn, const char* role, ingot_handle* network_tensor) {
  return give_handle(network_tensor, [&] {
    const auto held = get<Rnn>(rnn);
    const std::optional<NetworkTensor> tensors[] = {held->hidden_state(), held->cell_state(),
                                                    held->sequence_lengths(), held->final_hidden(),
                                                    held->final_cell()};
    return tensors[choose(
        role, {"hidden_state", "cell_state", "sequence_lengths", "final_hidden", "final_cell"})];
  });
}

ingot_status ingot_rnn_set_tensor(ingot_handle rnn, const char* role, ingot_handle network_tensor) {
  return call([&] {
    const std::array setters = {&Rnn::set_hidden_state, &Rnn::set_cell_state,
                                &Rnn::set_sequence_lengths};
    std::invoke(setters[choose(role, {"hidden_state", "cell_state", "sequence_lengths"})],
                *get<Rnn>(rnn), unless_zero<NetworkTensor>(network_tensor));
  });
}

ingot_status ingot_rnn_set_gate_weights(ingot_handle rnn, int32_t layer, const char* gate,
                                        int32_t reverse, const ingot_handle weights[4]) {
  return call([&] {
    check_pointer(weights);
    const auto part = [&](int i) { return unless_zero<Tensor>(weights[i]).value_or(Tensor()); };
    get<Rnn>(rnn)->set_gate_weights(layer, text(gate), {part(0), part(1), part(2), part(3)},
                                    reverse != 0);
  });
}

ingot_status ingot_rnn_gate_weights(ingot_handle rnn, int32_t layer, const char* gate,
                                    int32_t reverse, ingot_handle* list) {
  return give_handle(list, [&] {
    const GateWeights weights = get<Rnn>(rnn)->gate_weights(layer, text(gate), reverse != 0);
    const auto part = [](const Tensor& tensor) { return tensor.defined() ? box(tensor) : nullptr; };
    return List{{{"input", part(weights.input)},
                 {"recurrent", part(weights.recurrent)},
                 {"input_bias", part(weights.input_bias)},
                 {"recurrent_bias", part(weights.recurrent_bias)}}};
  });
}

ingot_status ingot_network_tensor_dimensions(ingot_handle network_tensor, ingot_handle* list) {
  return give_handle(list,
                     [&] { return list_of(value_of(network_tensor).shape(), &Dimension::text); });
}

ingot_status ingot_dimension_constant(int64_t value, ingot_handle* dimension) {
  return give_handle(dimension, [&] { return Dimension(value); });
}

ingot_status ingot_dimension_combine(const char* operation, ingot_handle a, ingot_handle b,
                                     ingot_handle* dimension) {
  using Combine = Dimension (*)(const Dimension&, const Dimension&);
  static constexpr Combine kOperations[] = {ingot::operator+,
                                            ingot::operator-,
                                            ingot::operator*,
                                            minimum,
                                            maximum,
                                            floor_div,
                                            ceil_div,
                                            equal,
                                            less};
  return give_handle(dimension, [&] {
    const std::size_t chosen = choose(operation, {"sum", "difference", "product", "min", "max",
                                                  "floor_div", "ceil_div", "equal", "less"});
    return kOperations[chosen](*get<Dimension>(a), *get<Dimension>(b));
  });
}

ingot_status ingot_dimension_read(ingot_handle dimension, ingot_dimension_info* info) {
  return give_value(info, [&]() -> ingot_dimension_info {
    const DimensionSnapshot snapshot = get<Dimension>(dimension)->snapshot();
    const auto& [least, most] = snapshot.bounds;
    return {snapshot.value.value_or(0), least.value_or(0), most.value_or(0),
            snapshot.is_constant,       least.has_value(), most.has_value(),
            snapshot.is_size_tensor};
  });
}

ingot_status ingot_dimension_text(ingot_handle dimension, char* buffer, size_t capacity,
                                  size_t* count) {
  return give_text(buffer, capacity, count, [&] { return get<Dimension>(dimension)->text(); });
}
