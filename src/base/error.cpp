#include "ingot/error.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.h"

namespace ingot {
namespace {

constexpr std::size_t kMostDiagnostics = 1000;
constexpr std::size_t kMostSummaryLines = 100;

constexpr std::array<const char*, 14> kCodeNames = {"INTERNAL_ERROR",
                                                    "MEM_ALLOC_FAILED",
                                                    "MODEL_DESERIALIZE_FAILED",
                                                    "INVALID_VALUE",
                                                    "INVALID_GRAPH",
                                                    "INVALID_NODE",
                                                    "UNSUPPORTED_GRAPH",
                                                    "UNSUPPORTED_NODE",
                                                    "UNSUPPORTED_NODE_ATTR",
                                                    "UNSUPPORTED_NODE_INPUT",
                                                    "UNSUPPORTED_NODE_DATATYPE",
                                                    "UNSUPPORTED_NODE_DYNAMIC",
                                                    "UNSUPPORTED_NODE_SHAPE",
                                                    "REFIT_FAILED"};

std::string line_of(const Diagnostic& diagnostic) {
  std::string place;
  if (diagnostic.node >= 0) place += fmt::format(" {}", diagnostic.node);
  if (!diagnostic.node_name.empty()) place += fmt::format(" '{}'", diagnostic.node_name);
  if (!diagnostic.node_operator.empty()) place += fmt::format(" ({})", diagnostic.node_operator);
  if (place.empty()) return diagnostic.description;
  return fmt::format("node{}: {}", place, diagnostic.description);
}

std::string summarize(const std::vector<Diagnostic>& diagnostics) {
  const std::size_t total = diagnostics.size();
  if (total == 1) return line_of(diagnostics.front());
  std::string summary = fmt::format("{} errors:", total);
  const std::size_t shown = std::min(diagnostics.size(), kMostSummaryLines);
  for (std::size_t i = 0; i < shown; ++i) summary += "\n  " + line_of(diagnostics[i]);
  if (shown < total) summary += fmt::format("\n  and {} more", total - shown);
  return summary;
}

/// Without the folders of the machine that built the library.
std::string source_name(std::string_view path) {
  const std::size_t start = path.rfind("src/");
  return std::string(path.substr(start != std::string_view::npos ? start : path.rfind('/') + 1));
}

}  // namespace

std::string name_of(ErrorCode code) { return kCodeNames.at(static_cast<std::size_t>(code) - 1); }

ErrorCode parse_error_code(const std::string& name) {
  const auto* found = std::find(kCodeNames.begin(), kCodeNames.end(), name);
  if (found == kCodeNames.end()) fail(ErrorCode::kInvalidValue, "unknown error code '{}'", name);
  return static_cast<ErrorCode>(found - kCodeNames.begin() + 1);
}

Error::Error(std::vector<Diagnostic> diagnostics, std::optional<int> line)
    : std::runtime_error(summarize(diagnostics)), line_(line) {
  for (std::size_t i = 0; i < diagnostics.size(); ++i) diagnostics[i].index = static_cast<int>(i);
  diagnostics_ = std::make_shared<const std::vector<Diagnostic>>(std::move(diagnostics));
}

DiagnosticSnapshot Error::snapshot() const {
  const std::vector<Diagnostic>& all = *diagnostics_;
  const auto listed = static_cast<std::ptrdiff_t>(std::min(all.size(), kMostDiagnostics));
  return {line_, static_cast<int>(all.size()), {all.begin(), all.begin() + listed}, what()};
}

std::vector<Diagnostic> Error::diagnostics() const { return *diagnostics_; }

Error Error::on_line(std::optional<int> line) const {
  Error error = *this;
  error.line_ = line;
  return error;
}

DiagnosticSummary to_summary(const DiagnosticSnapshot& snapshot) {
  const auto starts_character = [](unsigned char byte) { return (byte & 0xC0) != 0x80; };
  return {snapshot.line, snapshot.error_count, static_cast<int>(snapshot.diagnostics.size()),
          static_cast<int>(std::ranges::count_if(snapshot.summary, starts_character))};
}

std::string to_log_line(const DiagnosticSnapshot& snapshot) {
  std::string text =
      fmt::format("{} error{}", snapshot.error_count, snapshot.error_count == 1 ? "" : "s");
  if (snapshot.line) text += fmt::format(" on line {}", *snapshot.line);
  if (!snapshot.diagnostics.empty()) {
    const Diagnostic& first = snapshot.diagnostics.front();
    text += fmt::format(", first {}: {}", name_of(first.code), first.description);
  }
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

Diagnostic make_diagnostic(const FailureSite& site, std::string description) {
  return {.code = site.code,
          .description = std::move(description),
          .file = source_name(site.file),
          .source_line = site.line,
          .function = site.function};
}

void throw_error(const FailureSite& site, fmt::string_view format, fmt::format_args args) {
  throw Error({make_diagnostic(site, fmt::vformat(format, args))});
}

Error at_node(const Error& error, int index, const std::string& name, const std::string& op_type) {
  std::vector<Diagnostic> diagnostics = error.diagnostics();
  for (Diagnostic& diagnostic : diagnostics) {
    if (diagnostic.node >= 0 || !diagnostic.node_operator.empty()) continue;
    diagnostic.node = index;
    diagnostic.node_name = name;
    diagnostic.node_operator = op_type;
  }
  return Error(std::move(diagnostics));
}

std::string to_text(std::span<const std::int64_t> values) {
  std::string text;
  for (const std::int64_t value : values)
    text += (text.empty() ? "" : ", ") + std::to_string(value);
  return "[" + text + "]";
}

}  // namespace ingot
