// Turns views into strides.
#pragma once

#include <optional>

#include "plan/plan.h"

namespace ingot::plan {

/// The layout of a view's result, given that of its input. Only a Reshape can have none, and then
/// only if its input is not dense.
std::optional<Layout> layout_of_view(const ir::Node& view, const Layout& input);

/// The layout under a shape of the same rank, its axes of 1 repeated.
Layout repeated(Layout layout, const Shape& shape);

}  // namespace ingot::plan
