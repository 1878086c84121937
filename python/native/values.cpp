// Arguments, and the plain values of ingot/_values.py.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/fail.h"
#include "convert.h"
#include "samples.h"

namespace ingot::python {
namespace {

nb::object value_type(const char* name) { return nb::module_::import_("ingot._values").attr(name); }

nb::dict to_dict(nb::handle mapping, const char* noun) {
  if (PyDict_Check(mapping.ptr())) return nb::borrow<nb::dict>(mapping);
  if (!nb::hasattr(mapping, "keys")) {
    fail(ErrorCode::kInvalidValue, "the {}s are of type {}; expected a dict of them by name", noun,
         nb::inst_name(mapping).c_str());
  }
  nb::dict copy;
  copy.update(mapping);
  return copy;
}

std::string to_name(nb::handle key, const char* noun) {
  std::string name;
  if (!nb::try_cast(key, name)) {
    fail(ErrorCode::kInvalidValue, "the {}s have the key {}; expected a name", noun,
         nb::repr(key).c_str());
  }
  return name;
}

NamedTensor to_tensor(std::string name, nb::handle object, Role role, Stream stream) {
  if (is_numpy(object)) return from_numpy(std::move(name), object, role);
  if (nb::isinstance<Tensor>(object)) {
    const auto& tensor = nb::cast<const Tensor&>(object);
    share_with_stream(tensor, stream);
    return {std::move(name), tensor};
  }
  if (nb::isinstance<nb::capsule>(object) || nb::hasattr(object, "__dlpack__")) {
    return from_dlpack(std::move(name), object, role, stream);
  }
  return from_numpy(std::move(name), object, role);
}

ShapeHint to_hint(const std::string& name, nb::handle value) {
  std::vector<std::int64_t> usual;
  if (nb::try_cast(value, usual)) return {usual, usual, usual};
  std::vector<std::vector<std::int64_t>> range;
  if (nb::try_cast(value, range) && range.size() == 3) return {range[0], range[1], range[2]};
  fail(ErrorCode::kInvalidValue,
       "the shape for '{}' is {}; expected one shape, or the least, the usual and the most", name,
       nb::repr(value).c_str());
}

template <class T>
T keyword(const nb::dict& keywords, const char* name, const char* expected) {
  const nb::object given = keywords[name];
  T value{};
  if (!nb::try_cast(given, value)) {
    fail(ErrorCode::kInvalidValue, "{} is {}; expected {}", name, nb::repr(given).c_str(),
         expected);
  }
  return value;
}

nb::object to_python(const Diagnostic& diagnostic) {
  return value_type("Diagnostic")(
      diagnostic.index, name_of(diagnostic.code), to_str(diagnostic.description), diagnostic.node,
      to_str(diagnostic.node_name), to_str(diagnostic.node_operator),
      tuple_of(diagnostic.local_function_stack, to_str), to_str(diagnostic.file),
      diagnostic.source_line, diagnostic.function);
}

}  // namespace

nb::str to_str(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace");
  if (!decoded) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

std::string to_path(nb::handle path) {
  PyObject* encoded = nullptr;
  if (!PyUnicode_FSConverter(path.ptr(), &encoded)) throw nb::python_error();
  return nb::steal<nb::bytes>(encoded).c_str();
}

NamedTensors to_tensors(nb::handle mapping, Role role, Stream stream) {
  const nb::dict arrays = to_dict(mapping, name_of(role));
  NamedTensors tensors;
  tensors.reserve(arrays.size());
  for (const auto [key, value] : arrays) {
    tensors.push_back(to_tensor(to_name(key, name_of(role)), nb::borrow(value), role, stream));
  }
  return tensors;
}

ShapeHints to_hints(nb::handle mapping) {
  ShapeHints hints;
  if (mapping.is_none()) return hints;
  const nb::dict shapes = to_dict(mapping, "shape");
  for (const auto [key, value] : shapes) {
    const std::string name = to_name(key, "shape");
    hints[name] = to_hint(name, value);
  }
  return hints;
}

BuildOptions to_build_options(const nb::dict& keywords) {
  using NameMap = std::map<std::string, std::string>;
  return {
      .precision = parse_precision(keyword<std::string>(keywords, "precision", "a name")),
      .shapes = to_hints(keywords["shapes"]),
      .refittable = keyword<bool>(keywords, "refittable", "True or False"),
      .line = keyword<std::optional<int>>(keywords, "line", "8, 10, 11 or None"),
      .state = keyword<std::optional<NameMap>>(keywords, "state",
                                               "a dict from inputs' names to outputs'")
                   .value_or(NameMap()),
      .quantized_outputs = keyword<bool>(keywords, "quantized_outputs", "True or False"),
      .keep_fp32 = to_patterns(keywords["keep_fp32"]),
      .samples = to_samples(keywords["samples"]),
  };
}

RuntimeOptions to_runtime_options(const nb::dict& keywords) {
  return {
      .device = keyword<std::string>(keywords, "device", "auto, cpu, cuda or cuda:N"),
      .threads = keyword<int>(keywords, "threads", "a count"),
      .concurrent_runs = keyword<int>(keywords, "concurrent_runs", "a count"),
      .timing_cache =
          keyword<std::optional<std::filesystem::path>>(keywords, "timing_cache", "a path")
              .value_or(""),
  };
}

nb::tuple to_python(const std::vector<TensorSpec>& specs) {
  const nb::object make = value_type("TensorSpec");
  const auto axis = [](const Axis& a) -> nb::object {
    return a.size ? nb::cast(*a.size) : to_str(a.text);
  };
  return tuple_of(specs, [&](const TensorSpec& spec) {
    return make(to_str(spec.name), name_of(spec.dtype), tuple_of(spec.shape, axis));
  });
}

nb::tuple to_python(const std::vector<Step>& steps) {
  const nb::object make_step = value_type("Step");
  const nb::object make_source = value_type("SourceNode");
  const auto source = [&](const SourceNode& node) {
    return make_source(node.index, to_str(node.name), to_str(node.op_type));
  };
  return tuple_of(steps, [&](const Step& step) {
    return make_step(to_str(step.kind), to_str(step.tactic), to_str(step.output), step.on_reference,
                     tuple_of(step.sources, source), step.milliseconds, step.flops, step.bytes);
  });
}

nb::tuple to_python(const std::vector<SupportedOperator>& operators) {
  const nb::object make = value_type("SupportedOperator");
  return tuple_of(operators, [&](const SupportedOperator& op) {
    return make(op.family, op.domain, op.name, op.first_opset, op.limits);
  });
}

nb::object to_python(const DiagnosticSnapshot& snapshot) {
  const auto convert = [](const Diagnostic& diagnostic) { return to_python(diagnostic); };
  return value_type("DiagnosticSnapshot")(snapshot.line, snapshot.error_count,
                                          tuple_of(snapshot.diagnostics, convert),
                                          to_str(snapshot.summary));
}

void raise_in_python(const Error& error) {
  const nb::object type = value_type("Error");
  PyErr_SetObject(type.ptr(), type(to_python(error.snapshot())).ptr());
}

}  // namespace ingot::python
