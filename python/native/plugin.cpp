// Plugins that are written in Python.
#include "ingot/plugin.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "base/elements.h"
#include "base/fail.h"
#include "network.h"

namespace ingot::python {
namespace {

using namespace nb::literals;

/// A Python function that any thread may copy, call or drop.
class Callback {
 public:
  explicit Callback(nb::handle function)
      : function_(function.inc_ref().ptr(), [](PyObject* last) {
          if (!nb::is_alive()) return;
          const nb::gil_scoped_acquire gil;
          Py_DECREF(last);
        }) {}

  /// `work` gets the function, and runs with the GIL.
  void operator()(const std::function<void(nb::handle)>& work) const {
    const nb::gil_scoped_acquire gil;
    try {
      work(function_.get());
    } catch (const nb::python_error& error) {
      if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
      throw std::runtime_error(fmt::format("{}: {}", nb::inst_name(error.value()).c_str(),
                                           nb::str(error.value()).c_str()));
    }
  }

 private:
  std::shared_ptr<PyObject> function_;
};

nb::object read_only(const Tensor& tensor) {
  nb::object array = to_numpy(tensor);
  array.attr("setflags")("write"_a = false);
  return array;
}

nb::dict to_keywords(const Attributes& attributes) {
  nb::dict keywords;
  for (const auto& [name, value] : attributes) {
    const auto* tensor = std::get_if<Tensor>(&value);
    keywords[to_str(name)] = tensor ? read_only(*tensor) : nb::cast(value);
  }
  return keywords;
}

TensorType to_type(nb::handle pair) {
  if (!PyTuple_Check(pair.ptr()) || nb::len(pair) != 2) {
    fail(ErrorCode::kInvalidValue, "it returned {}; expected (dtype, shape), or a list of those",
         nb::repr(pair).c_str());
  }
  TensorType type{to_dtype(pair[0])};
  const nb::object shape = pair[1];
  for (const nb::handle size : shape) type.shape.push_back(to_dimension(size));
  return type;
}

std::vector<TensorType> infer(nb::handle function, const std::vector<TensorType>& inputs,
                              const Attributes& attributes) {
  const nb::tuple arguments = tuple_of(inputs, [](const TensorType& input) {
    return network_value_type("TensorType")(name_of(input.dtype), nb::cast(input.shape));
  });
  const nb::object result = function(*arguments, **to_keywords(attributes));
  if (!PyList_Check(result.ptr())) return {to_type(result)};
  std::vector<TensorType> types;
  for (const nb::handle pair : result) types.push_back(to_type(pair));
  return types;
}

void compute(nb::handle function, const PluginCall& call) {
  nb::object results = function(*tuple_of(call.inputs, read_only), **to_keywords(call.attributes));
  if (!PyList_Check(results.ptr()) && !PyTuple_Check(results.ptr()))
    results = nb::make_tuple(results);
  if (nb::len(results) != call.outputs.size()) {
    fail(ErrorCode::kInvalidValue, "it returned {} arrays; expected {}", nb::len(results),
         call.outputs.size());
  }
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    const Tensor& output = call.outputs[i];
    const Tensor given = to_array("result", nb::object(results[i]));
    const bool converts =
        given.dtype() == output.dtype() || (is_float(given.dtype()) && is_float(output.dtype()));
    if (!converts || given.shape() != output.shape()) {
      fail(ErrorCode::kInvalidValue, "result {} is {}{}; its shape callback said {}{}", i,
           name_of(given.dtype()), to_text(given.shape()), name_of(output.dtype()),
           to_text(output.shape()));
    }
    convert_elements(given.dtype(), bytes_of(given), output.dtype(), bytes_of(output),
                     output.element_count());
  }
}

void add_plugin(const std::string& domain, const std::string& name, const nb::callable& shapes,
                nb::handle cpu, nb::handle cuda) {
  Plugin plugin{domain, name};
  plugin.shapes = [enter = Callback(shapes)](const auto& inputs, const Attributes& attributes) {
    std::vector<TensorType> types;
    enter([&](nb::handle function) { types = infer(function, inputs, attributes); });
    return types;
  };
  if (!cpu.is_none()) {
    plugin.cpu = [enter = Callback(cpu)](const PluginCall& call) {
      enter([&](nb::handle function) { compute(function, call); });
    };
  }
  if (!cuda.is_none()) {
    plugin.cuda = [enter = Callback(cuda)](const PluginCall& call) {
      enter([&](nb::handle function) {
        function(call.inputs, call.outputs, call.stream, **to_keywords(call.attributes));
      });
    };
  }
  without_gil([&] { register_plugin(plugin); });
}

void bind_plugins(Bindings& bindings) {
  bindings.module
      .def("register_plugin", add_plugin, "domain"_a, "name"_a, nb::kw_only(), "shapes"_a,
           "cpu"_a = nb::none(), "cuda"_a = nb::none(),
           "Makes the callbacks compute the ONNX nodes of that domain and name.")
      .def("unregister_plugin", unregister_plugin, "domain"_a, "name"_a,
           nb::call_guard<nb::gil_scoped_release>(), "Engines that use it go on working.")
      .def(
          "load_plugins",
          [](nb::handle path) {
            return without_gil([file = to_path(path)] { return load_plugins(file); });
          },
          "path"_a, "Runs a shared library's code, and registers its plugins.");
  bindings.engine.def_prop_ro("plugins",
                              [](const PyEngine& self) { return plugins_of(self.handle); });
}

const Extension kPlugins(bind_plugins);

}  // namespace
}  // namespace ingot::python
