// Real inputs, from which a build or a quantisation learns the ranges of a model's values.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "ingot/engine.h"

namespace ingot {

/// Each sample is the inputs of one run. They are loaded one at a time, and more than once.
struct Samples {
  /// For messages.
  std::vector<std::string> names;
  /// A tensor without a name is the only input of the model.
  std::function<NamedTensors(std::size_t index)> load;
};

/// The npz files of a folder, each with inputs by name, and its npy files, each with the only
/// input.
Samples read_samples(const std::string& folder);
Samples make_samples(std::vector<NamedTensors> samples);

}  // namespace ingot
