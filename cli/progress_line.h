#pragma once

#include <functional>

namespace ingot::cli {

/// While `work` builds or loads, shows how far it is on standard error, if that is a terminal.
void show_progress(const std::function<void()>& work);

}  // namespace ingot::cli
