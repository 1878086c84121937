#include "ingot/progress.h"

#include "module.h"

namespace ingot::python {

PyEngine open_engine(const std::function<Engine()>& open, nb::handle progress) {
  const auto report = [&](const Progress& now) {
    const nb::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!progress.is_none()) progress(to_str(now.phase), now.done, now.total);
    return true;
  };
  std::optional<Engine> engine;
  without_gil([&] { watch_progress(report, [&] { engine = open(); }); });
  return {*engine, tuple_of(engine->outputs(), [](const auto& spec) { return to_str(spec.name); })};
}

}  // namespace ingot::python
