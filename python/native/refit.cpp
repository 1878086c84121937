// Refit, and the methods of its snapshots.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/fail.h"
#include "module.h"
#include "samples.h"

namespace ingot::python {
namespace {

using namespace nb::literals;

nb::object refit(const PyEngine& self, nb::handle weights, bool partial, nb::handle samples) {
  const RefitOptions options{.partial = partial, .samples = to_samples(samples)};
  const auto from = [&](const auto& source) {
    return to_python(without_gil([&] { return self.handle.refit(source, options); }));
  };
  if (nb::isinstance<nb::str>(weights) || nb::hasattr(weights, "__fspath__")) {
    return from(to_path(weights));
  }
  if (nb::hasattr(weights, "keys")) return from(to_tensors(weights, Role::kInput, 0));
  const bool is_proto = nb::hasattr(weights, "SerializeToString");
  if (!is_proto && !PyBytes_Check(weights.ptr()) && !PyByteArray_Check(weights.ptr()) &&
      !PyMemoryView_Check(weights.ptr())) {
    fail(ErrorCode::kInvalidValue,
         "the weights are of type {}; expected a dict of arrays by name, a path, or an ONNX model",
         nb::inst_name(weights).c_str());
  }
  const nb::bytes model(is_proto ? weights.attr("SerializeToString")() : nb::borrow(weights));
  return from(std::as_bytes(std::span(model.c_str(), model.size())));
}

template <class T>
void read_field(nb::handle object, const char* name, T& field) {
  const nb::object value = object.attr(name);
  if (!nb::try_cast(value, field)) {
    throw nb::type_error(fmt::format("{} cannot be {}", name, nb::repr(value).c_str()).c_str());
  }
}

Diagnostic to_diagnostic(nb::handle object) {
  Diagnostic diagnostic;
  std::string code;
  read_field(object, "code", code);
  diagnostic.code = parse_error_code(code);
  read_field(object, "index", diagnostic.index);
  read_field(object, "description", diagnostic.description);
  read_field(object, "node", diagnostic.node);
  read_field(object, "node_name", diagnostic.node_name);
  read_field(object, "node_operator", diagnostic.node_operator);
  read_field(object, "local_function_stack", diagnostic.local_function_stack);
  read_field(object, "file", diagnostic.file);
  read_field(object, "source_line", diagnostic.source_line);
  read_field(object, "function", diagnostic.function);
  return diagnostic;
}

DiagnosticSnapshot to_snapshot(nb::handle object) {
  DiagnosticSnapshot snapshot;
  read_field(object, "line", snapshot.line);
  read_field(object, "error_count", snapshot.error_count);
  read_field(object, "summary", snapshot.summary);
  for (const nb::handle diagnostic : object.attr("diagnostics")) {
    snapshot.diagnostics.push_back(to_diagnostic(diagnostic));
  }
  return snapshot;
}

void bind_snapshots(nb::module_& module) {
  module.def("snapshot_json", [](nb::handle self) { return to_json(to_snapshot(self)); });
  module.def("snapshot_log_line", [](nb::handle self) { return to_log_line(to_snapshot(self)); });
  module.def("snapshot_sizes", [](nb::handle self) {
    const DiagnosticSummary sizes = to_summary(to_snapshot(self));
    return nb::make_tuple(sizes.line, sizes.error_count, sizes.copied_count, sizes.summary_length);
  });
}

void bind_refit(Bindings& bindings) {
  using Self = const PyEngine&;
  bind_snapshots(bindings.module);
  bindings.engine
      .def_prop_ro("refittable", [](Self self) { return self.handle.build_options().refittable; })
      .def_prop_ro(
          "refittable_weights",
          [](Self self) {
            return to_python(without_gil([&] { return self.handle.refittable_weights(); }));
          })
      .def_prop_ro("missing_weights",
                   [](Self self) {
                     return tuple_of(without_gil([&] { return self.handle.missing_weights(); }),
                                     to_str);
                   })
      .def(
          "weight",
          [](Self self, const std::string& name) {
            return to_numpy(without_gil([&] { return self.handle.weight(name); }));
          },
          "name"_a, "A copy of a weight, as the model holds it.")
      .def("refit", refit, "weights"_a, nb::kw_only(), "partial"_a = false,
           "samples"_a = nb::none(),
           "Replaces weights, all or none, from arrays by name, an npz or safetensors file, or a "
           "retrained ONNX model. A file or model must cover every weight unless `partial`.");
}

const Extension kRefit(bind_refit);

}  // namespace
}  // namespace ingot::python
