// The classes and functions of ingot._native. Each releases the GIL while Ingot works.
#include "module.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "base/fail.h"

namespace ingot::python {
namespace {

using namespace nb::literals;

nb::dict enqueue(const PyContext& self, nb::handle inputs, std::optional<Stream> given_stream,
                 nb::handle outputs) {
  const Stream stream = given_stream.value_or(0);
  const NamedTensors tensors = to_tensors(inputs, Role::kInput, stream);
  const NamedTensors destinations =
      outputs.is_none() ? NamedTensors() : to_tensors(outputs, Role::kOutput, stream);
  return self.by_name(
      without_gil([&] { return self.handle.enqueue(tensors, stream, destinations); }),
      [](Tensor tensor) { return nb::cast(std::move(tensor)); });
}

nb::object host_array(const Tensor& tensor) {
  return to_numpy(without_gil([&] { return to_host(tensor); }));
}

nb::object as_array(const Tensor& tensor, nb::handle dtype, nb::handle copy) {
  if (copy.is(Py_False) && tensor.device().kind != Device::Kind::kCpu) {
    throw nb::value_error("a tensor on a GPU cannot become an array without a copy");
  }
  return nb::module_::import_("numpy").attr("array")(host_array(tensor), dtype, "copy"_a = copy);
}

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor",
                     "A result of `Context.enqueue`, on the engine's device. Any library's "
                     "`from_dlpack` takes it without a copy.")
      .def_prop_ro("shape",
                   [](const Tensor& self) {
                     return tuple_of(self.shape(), [](std::int64_t size) { return size; });
                   })
      .def_prop_ro("dtype", [](const Tensor& self) { return name_of(self.dtype()); })
      .def_prop_ro("device", [](const Tensor& self) { return name_of(self.device()); })
      .def("numpy", host_array, "Waits for the tensor, and copies it if it is on a GPU.")
      .def("__array__", as_array, "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack__", to_dlpack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", dlpack_device)
      .def("__repr__", [](const Tensor& self) {
        return fmt::format("<ingot.Tensor {}{} on {}>", name_of(self.dtype()),
                           to_text(self.shape()), name_of(self.device()));
      });
}

nb::class_<PyContext> bind_context(nb::module_& module) {
  return nb::class_<PyContext>(
             module, "Context",
             "Scratch memory and an ordered queue of work, for one thread at a time.")
      .def("run", &PyContext::run, "inputs"_a, "As `Engine.run`.")
      .def("enqueue", enqueue, "inputs"_a, "stream"_a = nb::none(), "outputs"_a = nb::none(),
           "Starts a run on a CUDA stream, given by its handle, and returns its results without "
           "waiting. `outputs` maps names to memory that those results are written to.")
      .def(
          "synchronize",
          [](const PyContext& self) { without_gil([&] { self.handle.synchronize(); }); },
          "Waits for all that was enqueued, and raises if any of it failed.")
      .def(
          "profile",
          [](const PyContext& self, nb::handle inputs) {
            const NamedTensors tensors = to_tensors(inputs, Role::kInput, 0);
            return to_python(without_gil([&] { return self.handle.profile(tensors); }));
          },
          "inputs"_a, "Runs, and returns each step with its time.");
}

nb::dict metadata(const PyEngine& self) {
  nb::dict entries;
  for (const auto& [key, value] : self.handle.metadata()) entries[to_str(key)] = to_str(value);
  return entries;
}

nb::dict example_inputs(const PyEngine& self, nb::handle shapes) {
  const ShapeHints hints = to_hints(shapes);
  nb::dict arrays;
  for (const NamedTensor& input : without_gil([&] { return self.handle.example_inputs(hints); })) {
    arrays[to_str(input.name)] = to_numpy(input.tensor);
  }
  return arrays;
}

nb::class_<PyEngine> bind_engine(nb::module_& module) {
  using Self = const PyEngine&;
  const auto precision = [](Self self) { return name_of(self.handle.build_options().precision); };
  return nb::class_<PyEngine>(module, "Engine",
                              "A compiled model on a device. Safe from any thread.")
      .def_prop_ro("inputs", [](Self self) { return to_python(self.handle.inputs()); })
      .def_prop_ro("optional_inputs",
                   [](Self self) { return to_python(self.handle.optional_inputs()); })
      .def_prop_ro("outputs", [](Self self) { return to_python(self.handle.outputs()); })
      .def_prop_ro("metadata", metadata)
      .def_prop_ro("device", [](Self self) { return name_of(self.handle.device()); })
      .def_prop_ro("device_description", [](Self self) { return self.handle.device_description(); })
      .def_prop_ro("precision", precision)
      .def_prop_ro("line", [](Self self) { return self.handle.build_options().line; })
      .def_prop_ro("steps", [](Self self) { return to_python(self.handle.steps()); })
      .def("run", &PyEngine::run, "inputs"_a,
           "Takes arrays by name, and returns new NumPy arrays by name, in the model's order.")
      .def(
          "context",
          [](Self self) {
            return PyContext{without_gil([&] { return self.handle.context(); }), self.output_names,
                             self.containers};
          },
          "A new context, which keeps the engine alive.")
      .def("example_inputs", example_inputs, "shapes"_a = nb::none(),
           "Random floats, and ones for other types, in the usual shapes or the given ones.")
      .def(
          "save",
          [](Self self, nb::handle path, bool strip_weights) {
            without_gil([&, file = to_path(path)] { self.handle.save(file, {strip_weights}); });
          },
          "path"_a, nb::kw_only(), "strip_weights"_a = false,
          "Writes an engine file, which `load` opens on any device.")
      .def("__repr__", [precision](Self self) {
        return fmt::format("<ingot.Engine on {} ({}), {}>", name_of(self.handle.device()),
                           self.handle.device_description(), precision(self));
      });
}

void bind_functions(nb::module_& module) {
  module.def("build_file", [](nb::handle path, const nb::dict& keywords) {
    return build_engine(to_path(path), keywords);
  });
  module.def("build_bytes", [](const nb::bytes& model, const nb::dict& keywords) {
    return build_engine(std::as_bytes(std::span(model.c_str(), model.size())), keywords);
  });
  module.def("load", [](nb::handle path, const nb::dict& keywords) {
    const RuntimeOptions runtime = to_runtime_options(keywords);
    return open_engine([&, file = to_path(path)] { return load(file, runtime); },
                       keywords["progress"]);
  });
  module.def("gpu_unavailable_reason", gpu_unavailable_reason, "index"_a = 0,
             nb::call_guard<nb::gil_scoped_release>(),
             "Why that GPU cannot be used, with the cure; None if it can.");
  module.def(
      "supported_operators", [] { return to_python(supported_operators()); },
      "Every ONNX operator that Ingot imports.");
}

}  // namespace
}  // namespace ingot::python

NB_MODULE(_native, module) {
  namespace python = ingot::python;
  python::import_numpy();
  // Engines in global variables, or held by a traceback, are rightly still alive at exit.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const ingot::Error& error) {
      python::raise_in_python(error);
    }
  });
  module.attr("__version__") = ingot::version();
  python::bind_tensor(module);
  python::bind_functions(module);
  python::Bindings bindings{module, python::bind_engine(module), python::bind_context(module)};
  for (const python::Extension::Bind bind : python::Extension::all()) bind(bindings);
}
