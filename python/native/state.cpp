// Streaming state, and the shapes of outputs.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "module.h"

namespace ingot::python {
namespace {

using namespace nb::literals;

void reset(const PyContext& self, const std::optional<std::vector<std::int64_t>>& rows,
           std::optional<int> axis) {
  without_gil([&] { rows ? self.handle.reset(*rows, axis) : self.handle.reset(); });
}

nb::dict state(const PyContext& self) {
  nb::dict arrays;
  for (const NamedTensor& each : without_gil([&] { return self.handle.state(); })) {
    arrays[to_str(each.name)] = to_numpy(each.tensor);
  }
  return arrays;
}

void set_state(const PyContext& self, nb::handle arrays) {
  const NamedTensors tensors = to_tensors(arrays, Role::kInput, 0);
  without_gil([&] { self.handle.set_state(tensors); });
}

nb::dict output_shapes(const PyEngine& self, const InputShapes& shapes) {
  nb::dict results;
  for (const TensorSpec& spec : without_gil([&] { return self.handle.output_shapes(shapes); })) {
    results[to_str(spec.name)] = tuple_of(spec.shape, [](const Axis& axis) { return axis.size; });
  }
  return results;
}

void bind_state(Bindings& bindings) {
  bindings.context
      .def(
          "reset", reset, "rows"_a = nb::none(), "axis"_a = nb::none(),
          "Sets the state to zero: all of it, after which the batch size may change, or some rows.")
      .def("state", state, "A copy, by input name. It is empty while the sizes are not known.")
      .def("set_state", set_state, "state"_a, "Takes what `state` returns, and copies it.")
      .def_prop_ro("line", [](const PyContext& self) { return self.handle.line(); });
  bindings.engine
      .def("output_shapes", output_shapes, "shapes"_a,
           "From the inputs' shapes, without running. A size that depends on data is None.")
      .def_prop_ro("state", [](const PyEngine& self) { return self.handle.build_options().state; });
}

const Extension kState(bind_state);

}  // namespace
}  // namespace ingot::python
