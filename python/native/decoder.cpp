#include "ingot/decoder.h"

#include <nanobind/stl/string.h>

#include "module.h"

namespace ingot::python {
namespace {

using namespace nb::literals;

nb::dict to_arrays(const NamedTensors& tensors) {
  nb::dict arrays;
  for (const NamedTensor& each : tensors) arrays[to_str(each.name)] = to_numpy(each.tensor);
  return arrays;
}

void construct(Decoder* self, nb::handle model, const std::string& device,
               const std::string& precision, int threads) {
  const std::string path = to_path(model);
  const BuildOptions options{.precision = parse_precision(precision)};
  without_gil([&] { new (self) Decoder(path, options, {.device = device, .threads = threads}); });
}

void bind_decoder(Bindings& bindings) {
  nb::class_<Decoding>(bindings.module, "Decoding", "One batch of sequences, with its cache.")
      .def(
          "run",
          [](const Decoding& self, nb::handle inputs) {
            const NamedTensors tensors = to_tensors(inputs, Role::kInput, 0);
            return to_arrays(without_gil([&] { return self.run(tensors).named(); }));
          },
          "inputs"_a,
          "As `Engine.run`, without the past and the present. A past that is given replaces the "
          "one held.")
      .def(
          "cache",
          [](const Decoding& self) { return to_arrays(without_gil([&] { return self.cache(); })); },
          "A copy of the past that the next run will use, by input name.");
  nb::class_<Decoder>(bindings.module, "Decoder",
                      "A compiled ONNX model whose key-value cache stays on the device and grows "
                      "in place. The options are as for `build`.")
      .def("__init__", construct, "model"_a, nb::kw_only(), "device"_a = "auto",
           "precision"_a = "fp32", "threads"_a = 0)
      .def("start", &Decoder::start, nb::call_guard<nb::gil_scoped_release>(),
           "A new decoding, with an empty cache.")
      .def_prop_ro("device", [](const Decoder& self) { return name_of(self.device()); })
      .def_prop_ro("grown_in_place",
                   [](const Decoder& self) { return tuple_of(self.grown_in_place(), to_str); });
}

const Extension kDecoder(bind_decoder);

}  // namespace
}  // namespace ingot::python
