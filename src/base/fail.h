#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <span>
#include <string>

#include "ingot/error.h"

namespace ingot {

/// An error code that remembers where it was written.
struct FailureSite {
  FailureSite(ErrorCode code, const char* file = __builtin_FILE(), int line = __builtin_LINE(),
              const char* function = __builtin_FUNCTION())
      : code(code), file(file), line(line), function(function) {}
  ErrorCode code;
  const char* file;
  int line;
  const char* function;
};

Diagnostic make_diagnostic(const FailureSite& site, std::string description);
[[noreturn]] void throw_error(const FailureSite& site, fmt::string_view format,
                              fmt::format_args args);

/// Throws `Error`. Say what was given and what was expected.
template <class... Args>
[[noreturn]] void fail(FailureSite site, fmt::format_string<const Args&...> format,
                       const Args&... args) {
  throw_error(site, format, fmt::make_format_args(args...));
}

/// The same faults, those that named no node now naming this one:
/// `catch (const Error& error) { throw at_node(error, index, name, op_type); }`.
/// The node goes into the summary, so descriptions need not mention it.
Error at_node(const Error& error, int index, const std::string& name, const std::string& op_type);

/// "[1, 3, 224]".
std::string to_text(std::span<const std::int64_t> values);

}  // namespace ingot
