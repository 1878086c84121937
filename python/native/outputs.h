#pragma once

#include "convert.h"
#include "ingot/outputs.h"

namespace ingot::python {

LogicalOutputDesc to_desc(nb::handle object);
nb::tuple to_python(const std::vector<LogicalOutputDesc>& descs);

}  // namespace ingot::python
