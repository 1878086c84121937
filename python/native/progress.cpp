#include "ingot/progress.h"

#include <unistd.h>

#include "module.h"

namespace ingot::python {
namespace {

/// A context variable: the events of the enclosing `cancel_on` blocks, as a tuple.
nb::handle cancel_events;

nb::object events_in_force() {
  PyObject* events = nullptr;
  if (PyContextVar_Get(cancel_events.ptr(), Py_None, &events) != 0) throw nb::python_error();
  return nb::steal(events);
}

bool is_any_set(nb::handle events) {
  if (events.is_none()) return false;
  for (const nb::handle event : events) {
    if (nb::bool_(event.attr("is_set")())) return true;
  }
  return false;
}

void bind_cancelling(Bindings& bindings) {
  cancel_events = PyContextVar_New("cancel_events", nullptr);
  bindings.module.attr("cancel_events") = cancel_events;
}

const Extension kCancelling(bind_cancelling);

}  // namespace

void call_without_gil(const std::function<void()>& work, nb::handle progress) {
  const nb::object events = events_in_force();
  const auto report = [&](const Progress& now) {
    // Only the main thread handles signals, so the others need not wait for the GIL.
    if (events.is_none() && progress.is_none() && gettid() != getpid()) return true;
    const nb::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!progress.is_none()) progress(to_str(now.phase), now.done, now.total);
    return !is_any_set(events);
  };
  const nb::gil_scoped_release unlocked;
  watch_progress(report, work);
}

PyEngine open_engine(const std::function<Engine()>& open, nb::handle progress) {
  std::optional<Engine> engine;
  call_without_gil([&] { engine = open(); }, progress);
  return {*engine, tuple_of(engine->outputs(), [](const auto& spec) { return to_str(spec.name); }),
          find_containers(*engine)};
}

}  // namespace ingot::python
