// Inputs and outputs that are sequences or optionals. An engine takes and gives a sequence as two
// tensors: "NAME:elements", all its elements end to end, and "NAME:shapes", of [length, rank]. An
// empty optional is left out.
#pragma once

#include <string>
#include <vector>

#include "ingot/engine.h"

namespace ingot {

/// An input or an output as the model declares it.
struct DeclaredValue {
  std::string name;
  bool is_sequence = false;
  bool is_optional = false;
  DType dtype = DType::kFloat32;
};
std::vector<DeclaredValue> declared_inputs(const Engine& engine);
std::vector<DeclaredValue> declared_outputs(const Engine& engine);

/// The two inputs for a sequence of host tensors, which must share one rank. Their names are
/// unused.
NamedTensors pack_sequence(const DeclaredValue& input, const NamedTensors& elements);
/// From the results of `run`. Nothing for an empty optional.
std::optional<std::vector<Tensor>> unpack_sequence(const Outputs& outputs, const std::string& name);

}  // namespace ingot
