// ingot.Dimension.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "base/fail.h"
#include "network.h"

namespace ingot::python {
namespace {

using namespace nb::literals;
using Operation = Dimension (*)(const Dimension&, const Dimension&);

nb::object snapshot_of(const Dimension& self) {
  const DimensionSnapshot copy = self.snapshot();
  return network_value_type("DimensionSnapshot")(
      copy.is_constant, copy.value, copy.is_size_tensor,
      nb::make_tuple(copy.bounds.least, copy.bounds.most), to_str(copy.text), copy.line);
}

void bind_method(nb::class_<Dimension>& type, const char* name, Operation operation) {
  type.def(
      name,
      [operation](const Dimension& self, nb::handle other) {
        return operation(self, to_dimension(other));
      },
      "other"_a);
}

void bind_operator(nb::class_<Dimension>& type, const std::string& name, Operation operation) {
  for (const bool is_reflected : {false, true}) {
    type.def(fmt::format("__{}{}__", is_reflected ? "r" : "", name).c_str(),
             [operation, is_reflected](const Dimension& self, nb::handle given) {
               const std::optional<Dimension> other = try_dimension(given);
               if (!other) return nb::borrow(Py_NotImplemented);
               return nb::cast(is_reflected ? operation(*other, self) : operation(self, *other));
             });
  }
}

void bind_dimension(Bindings& bindings) {
  nb::class_<Dimension> type(bindings.module, "Dimension",
                             "A size, as an expression of the sizes that a run brings.");
  type.def(
          "__init__",
          [](Dimension* self, nb::handle value) { new (self) Dimension(to_dimension(value)); },
          "value"_a)
      .def("snapshot", snapshot_of, "A plain value that outlives the network.")
      .def_prop_ro("line", &Dimension::line)
      .def("__index__", &Dimension::value)
      .def("__bool__", [](const Dimension& self) { return self.value() != 0; })
      .def("__neg__", [](const Dimension& self) { return 0 - self; })
      .def(
          "__eq__",
          [](const Dimension& self, nb::handle other) { return try_dimension(other) == self; },
          nb::arg().none())
      .def("__hash__",
           [](const Dimension& self) {
             return nb::hash(self.is_constant() ? nb::cast(self.value()) : to_str(self.text()));
           })
      .def("__repr__", [](const Dimension& self) { return to_str(self.text()); });
  bind_operator(type, "add", operator+);
  bind_operator(type, "sub", operator-);
  bind_operator(type, "mul", operator*);
  bind_operator(type, "floordiv", floor_div);
  bind_method(type, "floor_div", floor_div);
  bind_method(type, "ceil_div", ceil_div);
  bind_method(type, "min", minimum);
  bind_method(type, "max", maximum);
  bind_method(type, "equal", equal);
  bind_method(type, "less", less);
  bind_method(type, "__lt__", less);
  bind_method(type, "__gt__", [](const Dimension& a, const Dimension& b) { return less(b, a); });
}

const Extension kDimension(bind_dimension);

}  // namespace

std::optional<Dimension> try_dimension(nb::handle object) {
  if (nb::isinstance<Dimension>(object)) return nb::cast<Dimension>(object);
  if (!PyIndex_Check(object.ptr()) || is_numpy(object) || nb::hasattr(object, "__dlpack__")) {
    return std::nullopt;
  }
  std::int64_t value = 0;
  if (!nb::try_cast(nb::int_(object), value)) {
    fail(ErrorCode::kInvalidValue, "{} overflows a 64-bit integer", nb::repr(object).c_str());
  }
  return value;
}

Dimension to_dimension(nb::handle object) {
  if (const std::optional<Dimension> size = try_dimension(object)) return *size;
  fail(ErrorCode::kInvalidValue, "a size is {}; expected an integer or a Dimension",
       nb::repr(object).c_str());
}

DType to_dtype(nb::handle object) {
  if (nb::isinstance<nb::str>(object)) return parse_dtype(nb::cast<std::string>(object));
  const nb::object dtype = nb::module_::import_("numpy").attr("dtype")(object);
  return parse_dtype(nb::cast<std::string>(dtype.attr("name")));
}

Tensor to_array(const std::string& name, nb::handle object) {
  if (nb::isinstance<Tensor>(object)) return to_host(nb::cast<Tensor>(object));
  // A torch parameter refuses to become an array while it tracks gradients.
  const bool is_parameter = !is_numpy(object) && nb::hasattr(object, "detach");
  const nb::object plain = is_parameter ? object.attr("detach")() : nb::borrow(object);
  return from_numpy(name, plain, Role::kInput).tensor;
}

nb::object network_value_type(const char* name) {
  return nb::module_::import_("ingot._network_values").attr(name);
}

}  // namespace ingot::python
