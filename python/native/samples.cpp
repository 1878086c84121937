// Samples, and the layers that they promote.
#include "samples.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/fail.h"
#include "module.h"

namespace ingot::python {
namespace {

nb::tuple promoted_layers(const PyEngine& self) {
  const nb::object make = nb::module_::import_("ingot._values").attr("PromotedLayer");
  return tuple_of(self.handle.build_options().promoted, [&](const PromotedLayer& layer) {
    return make(layer.index, to_str(layer.name), to_str(layer.op_type), layer.largest,
                layer.computes_in_fp32);
  });
}

const Extension kPromotion([](Bindings& bindings) {
  bindings.engine.def_prop_ro("promoted_layers", promoted_layers,
                              "The layers that the samples of an fp16 build kept in float32.");
});

}  // namespace

std::vector<std::string> to_patterns(nb::handle patterns) {
  std::vector<std::string> list(1);
  if (nb::try_cast(patterns, list[0]) || nb::try_cast(patterns, list)) return list;
  fail(ErrorCode::kInvalidValue, "keep_fp32 is {}; expected a pattern, or a list of them",
       nb::repr(patterns).c_str());
}

std::shared_ptr<const Samples> to_samples(nb::handle samples) {
  if (samples.is_none()) return nullptr;
  if (nb::isinstance<nb::str>(samples) || nb::hasattr(samples, "__fspath__")) {
    return std::make_shared<const Samples>(read_samples(to_path(samples)));
  }
  std::vector<NamedTensors> given;
  if (nb::hasattr(samples, "keys")) {
    given.push_back(to_tensors(samples, Role::kInput, 0));
  } else {
    for (const nb::handle sample : samples) given.push_back(to_tensors(sample, Role::kInput, 0));
  }
  return std::make_shared<const Samples>(make_samples(std::move(given)));
}

}  // namespace ingot::python
