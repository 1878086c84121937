// What the files that make up ingot._native share.
#pragma once

#include <functional>
#include <optional>

#include "convert.h"

namespace ingot::python {

/// Ctrl-C and `cancel_on` stop `work`. `progress` is None or the keyword of `ingot.build`.
void call_without_gil(const std::function<void()>& work, nb::handle progress = nb::none());

template <class Work>
auto without_gil(Work work) {
  using Result = decltype(work());
  if constexpr (std::is_void_v<Result>) {
    call_without_gil(std::ref(work));
  } else {
    std::optional<Result> result;
    call_without_gil([&] { result.emplace(work()); });
    return std::move(*result);
  }
}

/// The inputs and outputs of a model that has a sequence or an optional among them; else null.
struct Containers;
std::shared_ptr<const Containers> find_containers(const Engine& engine);
NamedTensors to_tensors(const Containers& containers, nb::handle inputs);
nb::dict to_python(const Containers& containers, const Outputs& outputs);

/// An Engine or a Context, with the keys of its results made once.
template <class Handle>
struct Runner {
  Handle handle;
  nb::tuple output_names;
  std::shared_ptr<const Containers> containers;

  template <class Convert>
  nb::dict by_name(const Outputs& outputs, Convert convert) const {
    nb::dict results;
    if (containers) {
      for (const NamedTensor& each : outputs.named())
        results[to_str(each.name)] = convert(each.tensor);
      return results;
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      results[output_names[i]] = convert(outputs.at(i));
    }
    return results;
  }

  nb::dict run(nb::handle inputs) const {
    if (containers) {
      const NamedTensors tensors = to_tensors(*containers, inputs);
      return to_python(*containers, without_gil([&] { return handle.run(tensors); }));
    }
    const NamedTensors tensors = to_tensors(inputs, Role::kInput, 0);
    return by_name(without_gil([&] { return handle.run(tensors); }), to_numpy);
  }
};
using PyEngine = Runner<Engine>;
using PyContext = Runner<Context>;

/// As `call_without_gil`.
PyEngine open_engine(const std::function<Engine()>& open, nb::handle progress = nb::none());

/// For any source that `build` takes. `keywords` holds those of `ingot.build`.
template <class Source>
PyEngine build_engine(const Source& source, const nb::dict& keywords) {
  const BuildOptions options = to_build_options(keywords);
  const RuntimeOptions runtime = to_runtime_options(keywords);
  return open_engine([&] { return build(source, options, runtime); }, keywords["progress"]);
}

struct Bindings {
  nb::module_ module;
  nb::class_<PyEngine> engine;
  nb::class_<PyContext> context;
};

/// A file adds to the module by defining one: `const Extension kRefit(bind_refit);`.
struct Extension {
  using Bind = void (*)(Bindings&);
  explicit Extension(Bind bind) { all().push_back(bind); }

  static std::vector<Bind>& all() {
    static std::vector<Bind> binds;
    return binds;
  }
};

}  // namespace ingot::python
