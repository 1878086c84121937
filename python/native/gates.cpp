// Each function gives a gate's report as JSON, for ingot/gates.py.
#include "ingot/gates.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "base/fail.h"
#include "module.h"

namespace ingot::python {
namespace {

using namespace nb::literals;

gates::NamedFlags to_flags(const nb::dict& keywords) {
  gates::NamedFlags flags;
  for (const auto [key, value] : keywords) {
    const std::string name = nb::cast<std::string>(key);
    if (!nb::isinstance<nb::bool_>(value)) {
      fail(ErrorCode::kInvalidValue, "{} is {}; expected True or False", name,
           nb::repr(value).c_str());
    }
    flags.emplace_back(name, value.is(Py_True));
  }
  return flags;
}

void bind_gates(Bindings& bindings) {
  bindings.module.def(
      "gate_evaluate",
      [](const std::string& gate, gates::Line line, const nb::dict& flags) {
        return to_json(gates::evaluate(gate, line, to_flags(flags)));
      },
      "gate"_a, "line"_a.none(), "flags"_a);
  bindings.module.def(
      "gate_known_surface",
      [](const std::string& gate, gates::Line line) {
        return to_json(gates::evaluate_known_surface(gate, line));
      },
      "gate"_a, "line"_a.none());
  bindings.module.def(
      "gate_probe",
      [](const std::string& gate, const std::string& device, gates::Line line) {
        return without_gil([&] { return to_json(gates::probe(gate, device, line)); });
      },
      "gate"_a, "device"_a, "line"_a.none());
}

const Extension kGates(bind_gates);

}  // namespace
}  // namespace ingot::python
