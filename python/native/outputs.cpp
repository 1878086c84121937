// Descriptors of outputs, which are the dataclass of ingot/_outputs.py.
#include "outputs.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/fail.h"
#include "engine/output_fields.h"
#include "module.h"

namespace ingot::python {
namespace {

using namespace nb::literals;

template <class T>
nb::object field_to_python(const T& value) {
  return nb::cast(value);
}

nb::object field_to_python(const std::string& text) { return to_str(text); }

template <class T>
nb::object field_to_python(const std::vector<T>& values) {
  return tuple_of(values, [](T value) { return value; });
}

nb::object value_type(const char* name) {
  return nb::module_::import_("ingot._outputs").attr(name);
}

nb::object run_packed(const PyEngine& self, nb::handle inputs) {
  const NamedTensors tensors = to_tensors(inputs, Role::kInput, 0);
  const PackedOutputs packed = without_gil([&] { return self.handle.run_packed(tensors); });
  return value_type("PackedOutputs")(tuple_of(packed.buffers, to_numpy), to_python(packed.descs));
}

void bind_outputs(Bindings& bindings) {
  bindings.engine
      .def_prop_ro(
          "names", [](const PyEngine& self) { return tuple_of(self.handle.names(), to_str); },
          "The names that descriptors refer to by id.")
      .def(
          "output_descs",
          [](const PyEngine& self, nb::handle shapes) {
            return to_python(self.handle.output_descs(to_hints(shapes)));
          },
          "shapes"_a = nb::none(), "Where `run_packed` puts each output, for those input shapes.")
      .def("run_packed", run_packed, "inputs"_a,
           "Runs, and returns the outputs as a few buffers, with a descriptor for each output.");
  nb::module_& module = bindings.module;
  module.def("desc_to_json", [](nb::handle desc) { return to_json(to_desc(desc)); });
  module.def("desc_from_json", [](const std::string& json) {
    return nb::object(to_python(std::vector{output_desc_from_json(json)})[0]);
  });
  module.def("checked_view_type", [](nb::handle desc, std::size_t buffer_bytes) {
    const LogicalOutputDesc checked = to_desc(desc);
    check_view(checked, buffer_bytes);
    return nb::object(to_numpy(Tensor(parse_dtype(checked.dtype), {0})).attr("dtype"));
  });
  module.def("dequantize", [](nb::handle desc, nb::handle bytes) {
    const LogicalOutputDesc given = to_desc(desc);
    const Tensor buffer = from_numpy("buffer", bytes, Role::kInput).tensor;
    return to_numpy(without_gil([&] { return dequantize(given, buffer); }));
  });
}

const Extension kOutputs(bind_outputs);

}  // namespace

LogicalOutputDesc to_desc(nb::handle object) {
  LogicalOutputDesc desc;
  engine::for_each_output_field(desc, [&](const char* name, auto& field) {
    const nb::object given = object.attr(name);
    if (nb::try_cast(given, field)) return;
    fail(ErrorCode::kInvalidValue, "the descriptor's {} cannot be {:.60}", name,
         nb::repr(given).c_str());
  });
  return desc;
}

nb::tuple to_python(const std::vector<LogicalOutputDesc>& descs) {
  const nb::object make = value_type("LogicalOutputDesc");
  return tuple_of(descs, [&](const LogicalOutputDesc& desc) {
    nb::list fields;
    engine::for_each_output_field(
        desc, [&](const char*, const auto& field) { fields.append(field_to_python(field)); });
    return make(*fields);
  });
}

}  // namespace ingot::python
