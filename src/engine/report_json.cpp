// Snapshots, gates' reports and checkups as JSON, for every interface.
#include <nlohmann/json.hpp>

#include "ingot/doctor.h"
#include "ingot/error.h"

namespace ingot {
namespace {

using Json = nlohmann::ordered_json;

/// A model's names need not be valid UTF-8.
std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class Items, class Describe>
Json list_of(const Items& items, Describe describe) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(describe(item));
  return list;
}

Json describe_diagnostic(const Diagnostic& diagnostic) {
  return {{"index", diagnostic.index},
          {"code", name_of(diagnostic.code)},
          {"description", diagnostic.description},
          {"node", diagnostic.node},
          {"node_name", diagnostic.node_name},
          {"node_operator", diagnostic.node_operator},
          {"local_function_stack", diagnostic.local_function_stack},
          {"file", diagnostic.file},
          {"source_line", diagnostic.source_line},
          {"function", diagnostic.function}};
}

Json describe_getters(const gates::RnnGetters& rnn) {
  return {{"selected_candidate_methods", rnn.selected_candidate_methods},
          {"deferred_borrowed_methods", rnn.deferred_borrowed_methods},
          {"deferred_borrowed_rows_still_required", rnn.deferred_borrowed_rows_still_required},
          {"borrowed_snapshot_promotion_ready", rnn.borrowed_snapshot_promotion_ready},
          {"selected_triage_row_count", rnn.selected_triage_row_count},
          {"remaining_deferred_triage_row_count", rnn.remaining_deferred_triage_row_count},
          {"promoted_scalar_triage_row_count", rnn.promoted_scalar_triage_row_count},
          {"line_supports_rnn_v2", rnn.line_supports_rnn_v2},
          {"borrowed_tensor_pointer_exposed", rnn.borrowed_tensor_pointer_exposed},
          {"borrowed_weights_pointer_exposed", rnn.borrowed_weights_pointer_exposed},
          {"borrowed_state_escapes_call", rnn.borrowed_state_escapes_call}};
}

Json describe_report(const gates::Report& report) {
  Json json = {{"name", report.name},
               {"line", or_null(report.line)},
               {"diagnostic", report.diagnostic},
               {"status", name_of(report.status)},
               {"design_gate_ready", report.design_gate_ready},
               {"blocked_prerequisites", report.blocked_prerequisites},
               {"next_safe_implementation_step", report.next_safe_implementation_step},
               {"pointer_free_surface_ready", report.pointer_free_surface_ready},
               {"diagnostics_kind", report.diagnostics_kind},
               {"evidence_kind", report.evidence_kind},
               {"runtime_evidence_kind", report.runtime_evidence_kind},
               {"is_runtime_execution_evidence", report.is_runtime_execution_evidence},
               {"is_runtime_execution_proof", report.is_runtime_execution_proof},
               {"can_promote_runtime_proof", report.can_promote_runtime_proof},
               {"device", report.device}};
  for (const auto& [flag, value] : report.flags) json["flags"][flag] = value;
  for (const auto& [flag, value] : report.flags) json[flag] = value;
  if (report.rnn) json.update(describe_getters(*report.rnn));
  return json;
}

Json describe_device(const DeviceStatus& device) {
  return {{"name", device.name}, {"description", device.description}};
}

Json describe_library(const LibraryStatus& library) {
  return {{"name", library.name},
          {"required", library.required},
          {"found", library.found},
          {"problem", library.problem},
          {"cure", library.cure}};
}

}  // namespace

std::string gates::to_json(const Report& report) { return dump(describe_report(report)); }

std::string to_json(const Checkup& checkup) {
  return dump({{"version", checkup.version},
               {"devices", list_of(checkup.devices, describe_device)},
               {"no_gpu_reason", or_null(checkup.no_gpu_reason)},
               {"cpu_features", checkup.cpu_features},
               {"cuda_libraries", list_of(checkup.cuda_libraries, describe_library)},
               {"gates", list_of(checkup.gates, describe_report)},
               {"healthy", checkup.healthy}});
}

std::string to_json(const DiagnosticSnapshot& snapshot) {
  return dump({{"line", or_null(snapshot.line)},
               {"error_count", snapshot.error_count},
               {"diagnostics", list_of(snapshot.diagnostics, describe_diagnostic)},
               {"summary", snapshot.summary}});
}

}  // namespace ingot
