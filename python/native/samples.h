#pragma once

#include "convert.h"
#include "ingot/samples.h"

namespace ingot::python {

/// From a folder's path, or from dicts of arrays. Null for None.
std::shared_ptr<const Samples> to_samples(nb::handle samples);
/// From one pattern for the names of layers, or several.
std::vector<std::string> to_patterns(nb::handle patterns);

}  // namespace ingot::python
