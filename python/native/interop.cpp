// What ingot.ort and pickling need of an engine. None of it is public.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/fail.h"
#include "engine/signature.h"
#include "ingot/inspect.h"
#include "module.h"

namespace ingot::python {
namespace {

Tensor as_tensor(nb::handle object) {
  nb::dict one;
  one["value"] = object;
  const NamedTensor named = to_tensors(one, Role::kInput, 0).front();
  if (!engine::is_dense(named)) {
    fail(ErrorCode::kInvalidValue, "the tensor has strides {}; expected a contiguous one",
         to_text(named.strides));
  }
  return named.tensor;
}

Tensor tensor_at(std::uintptr_t address, const std::string& type, std::vector<std::int64_t> shape,
                 const std::string& device, nb::object owner) {
  const DType dtype = parse_dtype(type);
  // Other libraries pack narrow types, and have strings of their own.
  if (dtype == DType::kString || type.ends_with("int4") || type.ends_with("int2") ||
      dtype == DType::kFloat4E2m1fn) {
    fail(ErrorCode::kInvalidValue, "{} elements cannot be bound by address", type);
  }
  return {dtype, std::move(shape), share_memory(reinterpret_cast<void*>(address), std::move(owner)),
          parse_device(device).value_or(Device())};
}

std::string dtype_of_number(int number) {
  constexpr int kComplex64 = 14;
  constexpr int kComplex128 = 15;
  if (number < 1 || number > static_cast<int>(DType::kInt2) || number == kComplex64 ||
      number == kComplex128) {
    fail(ErrorCode::kInvalidValue, "element type {} is not one of those that Ingot has", number);
  }
  return name_of(static_cast<DType>(number));
}

void bind_interop(Bindings& bindings) {
  nb::module_& module = bindings.module;
  module.def("as_tensor", as_tensor);
  module.def("tensor_at", tensor_at);
  module.def("address_of", [](const Tensor& tensor) {
    return reinterpret_cast<std::uintptr_t>(tensor.memory().get());
  });
  module.def("dtype_of_number", dtype_of_number);
  module.def("is_engine_file", [](nb::handle path) { return is_engine_file(to_path(path)); });
  module.def("model_info", [](const PyEngine& engine) {
    const ModelInfo info = model_info(engine.handle);
    return nb::make_tuple(to_str(info.producer_name), to_str(info.graph_name), to_str(info.domain),
                          to_str(info.description), info.version);
  });
  module.def("runtime_options", [](const PyEngine& engine) {
    const RuntimeOptions options = runtime_options(engine.handle);
    nb::dict keywords;
    keywords["device"] = options.device;
    keywords["threads"] = options.threads;
    keywords["concurrent_runs"] = options.concurrent_runs;
    return keywords;
  });
}

const Extension kInterop(bind_interop);

}  // namespace
}  // namespace ingot::python
