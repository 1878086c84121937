#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace ingot {

/// The codes of TensorRT's ONNX parser.
enum class ErrorCode : std::uint8_t {
  kInternalError = 1,
  kMemAllocFailed,
  kModelDeserializeFailed,
  kInvalidValue,
  kInvalidGraph,
  kInvalidNode,
  kUnsupportedGraph,
  kUnsupportedNode,
  kUnsupportedNodeAttr,
  kUnsupportedNodeInput,
  kUnsupportedNodeDatatype,
  kUnsupportedNodeDynamic,
  kUnsupportedNodeShape,
  kRefitFailed,
};

/// "INVALID_VALUE".
std::string name_of(ErrorCode code);
ErrorCode parse_error_code(const std::string& name);

struct Diagnostic {
  /// Its place in the snapshot.
  int index = 0;
  ErrorCode code = ErrorCode::kInternalError;
  std::string description;
  /// The node's index in its graph, or -1 where no node is at fault.
  int node = -1;
  std::string node_name;
  std::string node_operator;
  std::vector<std::string> local_function_stack;
  /// Where Ingot raised it.
  std::string file;
  int source_line = 0;
  std::string function;
};

/// Every fault that one call found. A plain value: it outlives whatever made it.
struct DiagnosticSnapshot {
  /// The TensorRT API line that the network was held to, if any.
  std::optional<int> line;
  /// The true total, even where the list is capped.
  int error_count = 0;
  std::vector<Diagnostic> diagnostics;
  std::string summary;
};

/// A snapshot's sizes.
struct DiagnosticSummary {
  std::optional<int> line;
  int error_count = 0;
  int copied_count = 0;
  /// In characters.
  int summary_length = 0;
};
DiagnosticSummary to_summary(const DiagnosticSnapshot& snapshot);

/// One line, for a log: the count, and the first fault.
std::string to_log_line(const DiagnosticSnapshot& snapshot);
std::string to_json(const DiagnosticSnapshot& snapshot);

/// The one exception that Ingot throws. `what()` is the snapshot's summary.
class Error : public std::runtime_error {
 public:
  explicit Error(std::vector<Diagnostic> diagnostics, std::optional<int> line = {});
  // Moving copies, so that no error is ever empty.
  Error(const Error&) = default;
  Error& operator=(const Error&) = default;

  /// Lists at most 1,000 faults.
  DiagnosticSnapshot snapshot() const;
  /// All of them.
  std::vector<Diagnostic> diagnostics() const;
  /// The same faults, of something held to this line.
  Error on_line(std::optional<int> line) const;

 private:
  std::shared_ptr<const std::vector<Diagnostic>> diagnostics_;
  std::optional<int> line_;
};

}  // namespace ingot
