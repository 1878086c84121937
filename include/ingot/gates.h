// "May I rely on this feature here?" A gate answers with a plain report, which says whether the
// answer is a claim or was proved by running.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace ingot::gates {

/// The TensorRT API line: 8, 10 or 11, or none for Ingot's own.
using Line = std::optional<int>;
using NamedFlags = std::vector<std::pair<std::string, bool>>;

enum class Status : std::uint8_t { kUnsupported, kBlocked, kDesignReady, kProved, kProbeFailed };
/// "design-ready".
std::string name_of(Status status);

/// What only `rnn_borrowed_state` reports.
struct RnnGetters {
  std::vector<std::string> selected_candidate_methods;
  /// The getters that a false flag holds back.
  std::vector<std::string> deferred_borrowed_methods;
  bool deferred_borrowed_rows_still_required = false;
  /// No getter of weights or tensors is held back.
  bool borrowed_snapshot_promotion_ready = false;
  int selected_triage_row_count = 0;
  int remaining_deferred_triage_row_count = 0;
  int promoted_scalar_triage_row_count = 0;
  bool line_supports_rnn_v2 = false;
  bool borrowed_tensor_pointer_exposed = false;
  bool borrowed_weights_pointer_exposed = false;
  bool borrowed_state_escapes_call = false;
};

struct Report {
  std::string name;
  Line line;
  /// A one-line summary.
  std::string diagnostic;
  Status status = Status::kBlocked;
  /// All of the gate's, in its order.
  NamedFlags flags;
  /// The line has the feature, and no needed flag is false.
  bool design_gate_ready = false;
  std::vector<std::string> blocked_prerequisites;
  /// What would clear the first of those. Empty when the design is ready.
  std::string next_safe_implementation_step;
  bool pointer_free_surface_ready = true;
  std::string diagnostics_kind;
  std::string evidence_kind;
  std::string runtime_evidence_kind;
  /// A probe ran; it passed; it passed and the design is ready.
  bool is_runtime_execution_evidence = false;
  bool is_runtime_execution_proof = false;
  bool can_promote_runtime_proof = false;
  /// Where the probe ran, if one did.
  std::string device;
  std::optional<RnnGetters> rnn;
};
std::string to_json(const Report& report);

// Any gate, by its name.

std::vector<std::string> names();
/// A pure function, and never runtime proof. Omitted flags are false; unknown ones are refused.
Report evaluate(const std::string& gate, Line line, const NamedFlags& flags);
/// The same, with the flags that are true of this build.
Report evaluate_known_surface(const std::string& gate, Line line = {});
/// Builds and runs a small network, destroys its owners, and checks the copies and the results.
Report probe(const std::string& gate, const std::string& device = "auto", Line line = {});

namespace dimension_expression {
struct Flags {
  bool owner_lifetime_known = false;
  bool constant_snapshot_copy_ready = false;
  /// Not needed on line 8.
  bool size_tensor_metadata_copy_ready = false;
  bool expr_builder_ownership_modeled = false;
  bool plugin_shape_callback_lifetime_modeled = false;
};
Report evaluate(Line line, const Flags& flags = {});
Report evaluate_known_surface(Line line = {});
Report probe(const std::string& device = "auto", Line line = {});
}  // namespace dimension_expression

namespace rnn_borrowed_state {
struct Flags {
  bool data_length_scalar_promoted = false;
  bool gate_weight_snapshot_copy_ready = false;
  bool network_owned_tensor_reference_policy_ready = false;
  bool owner_lifetime_known = false;
};
Report evaluate(Line line, const Flags& flags = {});
Report evaluate_known_surface(Line line = {});
Report probe(const std::string& device = "auto", Line line = {});
}  // namespace rnn_borrowed_state

namespace if_conditional {
struct Flags {
  bool owner_lifetime_known = false;
  bool boundary_layers_network_owned = false;
};
Report evaluate(Line line, const Flags& flags = {});
Report evaluate_known_surface(Line line = {});
Report probe(const std::string& device = "auto", Line line = {});
}  // namespace if_conditional

namespace parser_refitter {
struct Flags {
  bool owner_lifetime_known = false;
  bool diagnostics_copy_ready = false;
};
Report evaluate(Line line, const Flags& flags = {});
Report evaluate_known_surface(Line line = {});
Report probe(const std::string& device = "auto", Line line = {});
}  // namespace parser_refitter

}  // namespace ingot::gates
