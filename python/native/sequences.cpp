// Lists for sequences, and None for empty optionals.
#include "ingot/sequences.h"

#include <algorithm>

#include "module.h"

namespace ingot::python {

struct Containers {
  std::vector<DeclaredValue> inputs;
  std::vector<DeclaredValue> outputs;
};

std::shared_ptr<const Containers> find_containers(const Engine& engine) {
  const Containers all{declared_inputs(engine), declared_outputs(engine)};
  const auto is_container = [](const DeclaredValue& each) {
    return each.is_sequence || each.is_optional;
  };
  const bool has_any = std::ranges::any_of(all.inputs, is_container) ||
                       std::ranges::any_of(all.outputs, is_container);
  return has_any ? std::make_shared<const Containers>(all) : nullptr;
}

NamedTensors to_tensors(const Containers& containers, nb::handle inputs) {
  if (!nb::hasattr(inputs, "keys")) return to_tensors(inputs, Role::kInput, 0);
  nb::dict rest;
  rest.update(inputs);
  NamedTensors tensors;
  for (const DeclaredValue& input : containers.inputs) {
    const nb::str key = to_str(input.name);
    if (!rest.contains(key)) continue;
    if (input.is_optional && rest[key].is_none()) {
      nb::del(rest[key]);
    } else if (input.is_sequence) {
      NamedTensors elements;
      for (const nb::handle element : nb::list(rest[key])) {
        elements.push_back(from_numpy(input.name, element, Role::kInput));
      }
      std::ranges::copy(pack_sequence(input, elements), std::back_inserter(tensors));
      nb::del(rest[key]);
    }
  }
  std::ranges::move(to_tensors(rest, Role::kInput, 0), std::back_inserter(tensors));
  return tensors;
}

nb::dict to_python(const Containers& containers, const Outputs& outputs) {
  const NamedTensors all = outputs.named();
  nb::dict results;
  for (const DeclaredValue& output : containers.outputs) {
    nb::object value = nb::none();
    if (const auto found = std::ranges::find(all, output.name, &NamedTensor::name);
        found != all.end()) {
      value = to_numpy(found->tensor);
    } else if (const auto elements = unpack_sequence(outputs, output.name)) {
      value = nb::list(tuple_of(*elements, to_numpy));
    }
    results[to_str(output.name)] = value;
  }
  return results;
}

}  // namespace ingot::python
