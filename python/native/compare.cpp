#include "ingot/compare.h"

#include <nanobind/stl/optional.h>

#include "module.h"

namespace ingot::python {
namespace {

nb::object run_comparison(const PyEngine& engine, nb::handle inputs,
                          std::optional<double> tolerance, nb::handle expected) {
  const NamedTensors tensors = to_tensors(inputs, Role::kInput, 0);
  const CompareOptions options{tolerance, to_tensors(expected, Role::kInput, 0)};
  const Comparison found = without_gil([&] { return compare(engine.handle, tensors, options); });
  const nb::module_ types = nb::module_::import_("ingot._compare");
  const auto convert = [&](const Difference& each) {
    const nb::object node = types.attr("SourceNode")(each.node.index, to_str(each.node.name),
                                                     to_str(each.node.op_type));
    return types.attr("Difference")(to_str(each.name), node, each.error);
  };
  return types.attr("Comparison")(
      found.tolerance, tuple_of(found.outputs, convert),
      found.first_departure ? convert(*found.first_departure) : nb::none());
}

const Extension kCompare([](Bindings& bindings) {
  bindings.module.def("compare", run_comparison, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
});

}  // namespace
}  // namespace ingot::python
