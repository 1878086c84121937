// What the bindings of networks and plugins share. All need the GIL.
#pragma once

#include "ingot/attributes.h"
#include "ingot/dimension.h"
#include "module.h"

namespace ingot::python {

/// Nothing unless it is a Dimension or an integer.
std::optional<Dimension> try_dimension(nb::handle object);
Dimension to_dimension(nb::handle object);
/// From a name, or whatever `numpy.dtype` takes.
DType to_dtype(nb::handle object);
/// On the host, and dense. It may share the object's elements.
Tensor to_array(const std::string& name, nb::handle object);
/// A class of ingot/_network_values.py.
nb::object network_value_type(const char* name);

}  // namespace ingot::python
