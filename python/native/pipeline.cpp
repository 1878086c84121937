// What ingot/_pipeline.py wraps.
#include "ingot/pipeline.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "module.h"
#include "outputs.h"

namespace ingot::python {
namespace {

using namespace nb::literals;

class PyPipeline {
 public:
  PyPipeline(const std::vector<PyEngine>& stages, std::vector<Routes> routes, int capacity,
             const std::string& policy, int lanes, bool copy_inputs) {
    std::vector<Engine> engines;
    for (const PyEngine& stage : stages) engines.push_back(stage.handle);
    const PipelineOptions options{std::move(routes), capacity, parse_queue_policy(policy), lanes,
                                  copy_inputs};
    handle_ = without_gil([&] { return std::make_unique<Pipeline>(engines, options); });
  }
  PyPipeline(const PyPipeline&) = delete;
  PyPipeline& operator=(const PyPipeline&) = delete;

  /// A lane needs the GIL to let go of an array, or to run a plugin.
  ~PyPipeline() {
    const nb::gil_scoped_release unlocked;
    handle_.reset();
  }

  nb::tuple output_descs(int stage, nb::handle shapes) const {
    return to_python(handle_->output_descs(stage, to_hints(shapes)));
  }

  bool push(nb::handle inputs, std::optional<double> timeout) const {
    const NamedTensors tensors = to_tensors(inputs, Role::kInput, 0);
    return without_gil([&] { return handle_->push(tensors, timeout); });
  }

  nb::object pull(std::optional<double> timeout) const {
    const std::optional<PipelineResult> result =
        without_gil([&] { return handle_->pull(timeout); });
    if (!result) return nb::none();
    nb::dict outputs;
    for (const NamedTensor& output : result->outputs.named()) {
      outputs[to_str(output.name)] = to_numpy(output.tensor);
    }
    return nb::make_tuple(result->index, outputs);
  }

  void close(bool drain) const {
    without_gil([&] { handle_->close(drain); });
  }

  nb::tuple counts() const {
    const PipelineCounts n = without_gil([&] { return handle_->counts(); });
    return nb::make_tuple(n.pushed, n.pending, n.pulled, n.dropped, n.cancelled);
  }

 private:
  std::unique_ptr<Pipeline> handle_;
};

const Extension kPipeline([](Bindings& bindings) {
  nb::class_<PyPipeline>(bindings.module, "Pipeline")
      .def(nb::init<const std::vector<PyEngine>&, std::vector<Routes>, int, const std::string&, int,
                    bool>())
      .def("output_descs", &PyPipeline::output_descs, "stage"_a, "shapes"_a.none())
      .def("push", &PyPipeline::push, "inputs"_a, "timeout"_a.none())
      .def("pull", &PyPipeline::pull, "timeout"_a.none())
      .def("close", &PyPipeline::close)
      .def("counts", &PyPipeline::counts);
});

}  // namespace
}  // namespace ingot::python
