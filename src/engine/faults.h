#pragma once

#include <utility>
#include <vector>

#include "base/fail.h"

namespace ingot::engine {

/// Gathers all that is wrong with a call, to throw as one `Error`.
class Faults {
 public:
  /// The result is valid until the next one is added.
  template <class... Args>
  Diagnostic& add(FailureSite site, fmt::format_string<const Args&...> format,
                  const Args&... args) {
    return found_.emplace_back(
        make_diagnostic(site, fmt::vformat(format, fmt::make_format_args(args...))));
  }
  void throw_if_any() {
    if (!found_.empty()) throw Error(std::move(found_));
  }

 private:
  std::vector<Diagnostic> found_;
};

}  // namespace ingot::engine
