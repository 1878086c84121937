// ingot.Network and its handles. Calls release the GIL, since whoever holds a network's lock may
// need it for a plugin's callback.
#include "ingot/network.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "base/elements.h"
#include "base/fail.h"
#include "network.h"

namespace ingot::python {
namespace {

using namespace nb::literals;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;
using OptionalTensor = std::optional<NetworkTensor>;

bool is_list(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

std::optional<Dimensions> try_dimensions(nb::handle object) {
  if (!is_list(object)) return std::nullopt;
  Dimensions sizes;
  for (const nb::handle item : object) {
    const std::optional<Dimension> size = try_dimension(item);
    if (!size || PyBool_Check(item.ptr())) return std::nullopt;
    sizes.push_back(*size);
  }
  return sizes;
}

/// Python's own floats become float32, as in ONNX's attributes.
Tensor to_constant(const std::string& name, nb::handle object) {
  const Tensor array = to_array(name, object);
  const bool is_literal = is_list(object) || PyFloat_CheckExact(object.ptr());
  return is_literal && array.dtype() == DType::kFloat64 ? convert(array, DType::kFloat32) : array;
}

Operand to_operand(nb::handle object) {
  if (object.is_none()) return {};
  if (nb::isinstance<NetworkTensor>(object)) return nb::cast<NetworkTensor>(object);
  if (nb::isinstance<Dimension>(object)) return nb::cast<Dimension>(object);
  if (nb::isinstance<NetworkHandle>(object) || nb::isinstance<nb::str>(object)) {
    fail(ErrorCode::kInvalidValue, "an input is a {}; expected a tensor, such as a layer's output",
         nb::inst_name(object).c_str());
  }
  if (PyFloat_Check(object.ptr())) return nb::cast<double>(object);
  if (PyLong_CheckExact(object.ptr())) return to_dimension(object).value();
  if (const std::optional<Dimensions> sizes = try_dimensions(object)) return *sizes;
  return to_constant("constant", object);
}

Attribute to_attribute(const std::string& name, nb::handle object) {
  if (const std::optional<Dimension> size = try_dimension(object)) return size->value();
  if (nb::isinstance<nb::str>(object)) return nb::cast<std::string>(object);
  if (const std::optional<Dimensions> sizes = try_dimensions(object)) {
    std::vector<std::int64_t> integers;
    for (const Dimension& size : *sizes) integers.push_back(size.value());
    return integers;
  }
  const nb::object numpy_dtype = nb::module_::import_("numpy").attr("dtype");
  if (PyType_Check(object.ptr()) || nb::isinstance(object, numpy_dtype)) {
    return name_of(to_dtype(object));
  }
  const Tensor array = to_array(name, object);
  if (is_numpy(object) || array.rank() > 1) return array;
  if (array.dtype() == DType::kString) {
    const std::span<std::string> texts = elements<std::string>(array);
    return array.rank() == 0 ? Attribute(texts[0]) : std::vector(texts.begin(), texts.end());
  }
  return array.rank() == 0 ? Attribute(to_doubles(array)[0]) : to_doubles(array);
}

nb::object op(const Network& self, const std::string& type, const nb::args& inputs,
              const nb::kwargs& keywords) {
  std::vector<Operand> operands;
  for (const nb::handle input : inputs) operands.push_back(to_operand(input));
  Attributes attributes;
  LayerOptions options;
  for (const auto [key, value] : keywords) {
    const auto name = nb::cast<std::string>(key);
    if (value.is_none()) continue;
    if (name == "name") {
      options.name = nb::str(value).c_str();
    } else if (name == "outputs") {
      options.outputs = std::clamp<std::int64_t>(to_dimension(value).value(), -1, INT_MAX);
    } else {
      attributes.emplace(name, to_attribute(name, value));
    }
  }
  const auto results =
      without_gil([&] { return self.add_layer(type, operands, attributes, options).outputs(); });
  return results.size() == 1 ? nb::cast(results[0]) : nb::tuple(nb::cast(results));
}

NetworkTensor add_input(const Network& self, const std::string& name, nb::handle dtype,
                        const nb::sequence& shape) {
  std::vector<InputAxis> axes;
  for (const nb::handle axis : shape) {
    if (axis.is_none() || nb::isinstance<nb::str>(axis)) {
      axes.emplace_back(axis.is_none() ? "" : nb::cast<std::string>(axis));
    } else {
      axes.emplace_back(to_dimension(axis));
    }
  }
  return without_gil([&, type = to_dtype(dtype)] { return self.add_input(name, type, axes); });
}

template <class Handle, class Base>
nb::class_<Handle, Base> bind_named(nb::module_& module, const char* name, const char* summary) {
  return nb::class_<Handle, Base>(module, name, summary)
      .def_prop_rw("name", &Handle::name, &Handle::set_name, Unlocked());
}

template <class Handle>
void bind_equality(nb::class_<Handle, NetworkHandle>& type) {
  type.def(
          "__eq__",
          [](const Handle& self, nb::handle other) {
            return nb::isinstance<Handle>(other) && self == nb::cast<const Handle&>(other);
          },
          nb::arg().none())
      .def("__hash__", &NetworkHandle::hash);
}

void bind_tensor(nb::module_& module) {
  auto type = bind_named<NetworkTensor, NetworkHandle>(
      module, "NetworkTensor", "An input of a network, or an output of one of its layers.");
  type.def_prop_ro(
          "dtype", [](const NetworkTensor& self) { return name_of(self.dtype()); }, Unlocked())
      .def_prop_ro("shape", &NetworkTensor::shape, Unlocked())
      .def("__repr__", [](nb::handle self) {
        return nb::str("<ingot.NetworkTensor {0.name!r}: {0.dtype}{0.shape}>").format(self);
      });
  bind_equality(type);
}

void bind_layer(nb::module_& module) {
  auto type = bind_named<Layer, NetworkHandle>(module, "Layer", "A layer, which its network owns.");
  type.def_prop_ro("kind", &Layer::kind, Unlocked())
      .def_prop_ro("inputs", &Layer::inputs, Unlocked())
      .def_prop_ro("outputs", &Layer::outputs, Unlocked())
      .def_prop_ro("output", &Layer::output, Unlocked())
      .def("set_input", &Layer::set_input, "index"_a, "tensor"_a, Unlocked())
      .def("__repr__", [](nb::handle self) {
        return nb::str("<ingot.Layer {0.name!r}: {0.kind}>").format(self);
      });
  bind_equality(type);
}

void bind_control_flow(nb::module_& module) {
  bind_named<ControlFlow, NetworkHandle>(module, "ControlFlow", "A conditional or a loop.")
      .def("close", &ControlFlow::close, "Releases only this handle. It may be repeated.")
      .def("__enter__",
           [](nb::handle self) {
             nb::cast<const ControlFlow&>(self).line();  // Throws if it is closed.
             return nb::borrow(self);
           })
      .def("__exit__", [](ControlFlow& self, const nb::args&) { self.close(); });
  nb::class_<IfConditional, ControlFlow>(module, "IfConditional", "Runs one of two branches.")
      .def("set_condition", &IfConditional::set_condition, "condition"_a, Unlocked())
      .def("add_input", &IfConditional::add_input, "tensor"_a, Unlocked())
      .def("add_output", &IfConditional::add_output, "if_true"_a, "if_false"_a, Unlocked());
  nb::class_<Recurrence, Layer>(module, "Recurrence", "A value that a loop carries.")
      .def("set_next", &Recurrence::set_next, "next"_a, Unlocked());
  nb::class_<Loop, ControlFlow>(module, "Loop", "Repeats the layers that depend on its inputs.")
      .def(
          "set_count",
          [](const Loop& self, nb::handle count) {
            return without_gil([&, given = to_operand(count)] { return self.set_count(given); });
          },
          "count"_a)
      .def("set_while", &Loop::set_while, "condition"_a, Unlocked())
      .def("add_iterator", &Loop::add_iterator, "tensor"_a, "axis"_a = 0, "reverse"_a = false,
           Unlocked())
      .def(
          "add_recurrence",
          [](const Loop& self, nb::handle initial, const std::vector<int>& varying_axes) {
            const Operand given = to_operand(initial);
            return without_gil([&] { return self.add_recurrence(given, varying_axes); });
          },
          "initial"_a, "varying_axes"_a = nb::tuple())
      .def(
          "add_output",
          [](const Loop& self, const NetworkTensor& tensor, std::string_view kind, int axis,
             nb::handle length) {
            const auto size = length.is_none() ? std::nullopt : std::optional(to_dimension(length));
            return without_gil(
                [&] { return self.add_output(tensor, parse_loop_output(kind), axis, size); });
          },
          "tensor"_a, "kind"_a = "last", "axis"_a = 0, "length"_a = nb::none());
}

void set_gate_weights(const Rnn& self, int layer, std::string_view gate, nb::handle input,
                      nb::handle recurrent, nb::handle input_bias, nb::handle recurrent_bias,
                      bool reverse) {
  const auto part = [](const char* name, nb::handle given) {
    return given.is_none() ? Tensor() : to_array(name, given);
  };
  const GateWeights weights{part("input", input), part("recurrent", recurrent),
                            part("input_bias", input_bias), part("recurrent_bias", recurrent_bias)};
  without_gil([&] { self.set_gate_weights(layer, gate, weights, reverse); });
}

nb::dict gate_weights(const Rnn& self, int layer, std::string_view gate, bool reverse) {
  const GateWeights weights = without_gil([&] { return self.gate_weights(layer, gate, reverse); });
  const auto part = [](const Tensor& held) { return held.defined() ? to_numpy(held) : nb::none(); };
  nb::dict parts;
  parts["input"] = part(weights.input);
  parts["recurrent"] = part(weights.recurrent);
  parts["input_bias"] = part(weights.input_bias);
  parts["recurrent_bias"] = part(weights.recurrent_bias);
  return parts;
}

void bind_rnn(nb::module_& module) {
  nb::class_<Rnn, Layer> type(module, "Rnn", "Stacked recurrent layers, with weights by gate.");
  const auto setting = [&](const char* name, auto member) {
    type.def_prop_ro(
        name, [member](const Rnn& self) { return self.options().*member; }, Unlocked());
  };
  setting("cell", &RnnOptions::cell);
  setting("layers", &RnnOptions::layers);
  setting("hidden_size", &RnnOptions::hidden_size);
  setting("bidirectional", &RnnOptions::bidirectional);
  setting("input_mode", &RnnOptions::input_mode);
  const auto optional_input = [&](const char* name, auto get, auto set) {
    type.def_prop_rw(name, get, set, nb::for_setter(nb::arg().none()), Unlocked());
  };
  optional_input("hidden_state", &Rnn::hidden_state, &Rnn::set_hidden_state);
  optional_input("cell_state", &Rnn::cell_state, &Rnn::set_cell_state);
  optional_input("sequence_lengths", &Rnn::sequence_lengths, &Rnn::set_sequence_lengths);
  type.def_prop_ro("data_length", &Rnn::data_length, Unlocked())
      .def_prop_ro("final_hidden", &Rnn::final_hidden, Unlocked())
      .def_prop_ro("final_cell", &Rnn::final_cell, Unlocked())
      .def("set_gate_weights", set_gate_weights, "layer"_a, "gate"_a, "input"_a = nb::none(),
           "recurrent"_a = nb::none(), "input_bias"_a = nb::none(), "recurrent_bias"_a = nb::none(),
           "reverse"_a = false)
      .def("gate_weights", gate_weights, "layer"_a, "gate"_a, "reverse"_a = false,
           "Copies, under the names that `set_gate_weights` takes. One that is not set is None.");
}

Rnn add_rnn(const Network& self, const NetworkTensor& x, const std::string& cell, int layers,
            std::int64_t hidden_size, bool bidirectional, const std::string& input_mode,
            const OptionalTensor& hidden_state, const OptionalTensor& cell_state,
            const OptionalTensor& sequence_lengths, const std::optional<std::string>& name) {
  return self.add_rnn(x, {cell, layers, hidden_size, bidirectional, input_mode, hidden_state,
                          cell_state, sequence_lengths, name.value_or("")});
}

void bind_network(Bindings& bindings) {
  nb::module_& module = bindings.module;
  nb::class_<NetworkHandle>(module, "NetworkHandle", "Keeps its network alive.")
      .def_prop_ro("line", &NetworkHandle::line);
  bind_tensor(module);
  bind_layer(module);
  bind_control_flow(module);
  bind_rnn(module);
  using Self = const Network&;
  using Name = const std::optional<std::string>&;
  nb::class_<Network, NetworkHandle>(module, "Network", "A model that is defined in code.")
      .def(nb::init<std::optional<int>, std::optional<std::int64_t>>(), "line"_a = nb::none(),
           "opset"_a = nb::none())
      .def_static(
          "from_onnx",
          [](nb::handle path, std::optional<int> line) {
            return without_gil(
                [&, file = to_path(path)] { return Network::from_onnx(file, line); });
          },
          "path"_a, "line"_a = nb::none(), "Opens a model for editing.")
      .def("add_input", add_input, "name"_a, "dtype"_a, "shape"_a)
      .def(
          "add_constant",
          [](Self self, const std::string& name, nb::handle array) {
            const Tensor given = to_constant(name, array);
            return without_gil([&] { return self.add_constant(name, given); });
          },
          "name"_a, "array"_a)
      .def("op", op,
           "Adds an ONNX operator or a plugin. Returns its output, or a tuple of several.")
      .def(
          "add_if_conditional",
          [](Self self, Name name) { return self.add_if_conditional(name.value_or("")); },
          "name"_a = nb::none(), Unlocked())
      .def(
          "add_loop", [](Self self, Name name) { return self.add_loop(name.value_or("")); },
          "name"_a = nb::none(), Unlocked())
      .def("add_rnn", add_rnn, "x"_a, "cell"_a = "lstm", "layers"_a = 1, nb::kw_only(),
           "hidden_size"_a, "bidirectional"_a = false, "input_mode"_a = "linear",
           "hidden_state"_a = nb::none(), "cell_state"_a = nb::none(),
           "sequence_lengths"_a = nb::none(), "name"_a = nb::none(), Unlocked())
      .def("mark_output", &Network::mark_output, "name"_a, "tensor"_a, Unlocked())
      .def("unmark_output", &Network::unmark_output, "name"_a, Unlocked())
      .def("replace_input", &Network::replace_input, "name"_a, "tensor"_a, Unlocked())
      .def("tensor", &Network::tensor, "name"_a, Unlocked())
      .def_prop_ro("inputs", &Network::inputs, Unlocked())
      .def_prop_ro("outputs",
                   [](Self self) {
                     const nb::object pairs = nb::cast(without_gil([&] { return self.outputs(); }));
                     return nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(pairs);
                   })
      .def_prop_ro("layers", &Network::layers, Unlocked())
      .def_prop_ro("opset", &Network::opset, Unlocked())
      .def_prop_ro("metadata", &Network::metadata, Unlocked())
      .def("set_metadata", &Network::set_metadata, "key"_a, "value"_a, Unlocked())
      .def(
          "save_onnx",
          [](Self self, nb::handle path) {
            without_gil([&, file = to_path(path)] { self.save_onnx(file); });
          },
          "path"_a);
  module.def("build_network", [](Self network, const nb::dict& keywords) {
    return build_engine(network, keywords);
  });
}

const Extension kNetwork(bind_network);

}  // namespace
}  // namespace ingot::python
