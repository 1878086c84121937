#include "ingot/quantize.h"

#include <nanobind/stl/string.h>

#include "module.h"
#include "samples.h"

namespace ingot::python {
namespace {

nb::object quantize_file(nb::handle model, nb::handle samples, nb::handle output,
                         const std::string& calibration, double percentile, double max_error,
                         nb::handle keep_fp32, int threads) {
  const QuantizeOptions options{parse_calibration(calibration), percentile, max_error,
                                to_patterns(keep_fp32), threads};
  const std::shared_ptr<const Samples> given = to_samples(samples);
  const QuantizeReport report = without_gil([&, from = to_path(model), to = to_path(output)] {
    return quantize(from, given ? *given : Samples(), to, options);
  });
  const nb::module_ types = nb::module_::import_("ingot._quantize");
  const nb::tuple layers = tuple_of(report.layers, [&](const QuantizedLayer& layer) {
    const SourceNode& node = layer.node;
    return types.attr("QuantizedLayer")(node.index, to_str(node.name), to_str(node.op_type),
                                        layer.error, layer.quantized);
  });
  return types.attr("QuantizeReport")(layers, report.error, report.worst_error);
}

const Extension kQuantize([](Bindings& bindings) {
  bindings.module.def("quantize", quantize_file);
});

}  // namespace
}  // namespace ingot::python
