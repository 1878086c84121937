// The four gates.
#include <algorithm>

#include "engine/gates/gate.h"

namespace ingot::gates {
namespace {

constexpr const char* kDimension = "dimension_expression";
constexpr const char* kRnn = "rnn_borrowed_state";
constexpr const char* kConditional = "if_conditional";
constexpr const char* kRefitter = "parser_refitter";

constexpr Prerequisite kOwner{"owner_lifetime_known",
                              "make each handle keep the object that owns it alive"};
constexpr Prerequisite kDataLength{"data_length_scalar_promoted",
                                   "return the data length as a plain number"};
constexpr Prerequisite kWeightCopies{"gate_weight_snapshot_copy_ready",
                                     "return copies of the gates' weights and biases"};
constexpr Prerequisite kTensorHandles{
    "network_owned_tensor_reference_policy_ready",
    "return the states and the lengths as handles to tensors that the network owns"};

struct Getter {
  const char* name;
  Prerequisite needed;
  /// It gives what the network owns, rather than a number.
  bool is_borrowed;
};
constexpr Getter kGetters[] = {
    {"data_length", kDataLength, false},  {"gate_weights", kWeightCopies, true},
    {"gate_bias", kWeightCopies, true},   {"hidden_state", kTensorHandles, true},
    {"cell_state", kTensorHandles, true}, {"sequence_lengths", kTensorHandles, true}};

void add_getters(Report& report) {
  const auto lacks = [&](const Prerequisite& needed) {
    return std::ranges::count(report.blocked_prerequisites, needed.flag) != 0;
  };
  RnnGetters rnn{.borrowed_snapshot_promotion_ready = true,
                 .line_supports_rnn_v2 = report.status != Status::kUnsupported};
  for (const auto& [name, needed, is_borrowed] : kGetters) {
    rnn.selected_candidate_methods.emplace_back(name);
    ++rnn.selected_triage_row_count;
    if (lacks(needed) || (is_borrowed && lacks(kOwner))) {
      rnn.deferred_borrowed_methods.emplace_back(name);
      ++rnn.remaining_deferred_triage_row_count;
      rnn.deferred_borrowed_rows_still_required = true;
      if (is_borrowed) rnn.borrowed_snapshot_promotion_ready = false;
    } else if (!is_borrowed) {
      ++rnn.promoted_scalar_triage_row_count;
    }
  }
  report.rnn = std::move(rnn);
}

/// `values` follow the order of the gate's prerequisites.
Report evaluate_in_order(const char* gate, Line line, const std::vector<bool>& values) {
  NamedFlags flags;
  for (const Prerequisite& needed : find_gate(gate).prerequisites) {
    flags.emplace_back(needed.flag, values.at(flags.size()));
  }
  return evaluate(gate, line, flags);
}

}  // namespace

const std::vector<Gate>& all_gates() {
  static const std::vector<Gate> gates = {
      {kDimension,
       "dimension expressions",
       {},
       {kOwner,
        {"constant_snapshot_copy_ready", "copy a dimension's value into its snapshot"},
        {"size_tensor_metadata_copy_ready",
         "copy into the snapshot whether a dimension is a size tensor, and its bounds", 8},
        {"expr_builder_ownership_modeled", "make each expression own those that it is built from"},
        {"plugin_shape_callback_lifetime_modeled",
         "keep the expressions of a plugin's shape callback valid after it returns"}},
       probe_dimension_expression},
      {kRnn,
       "RNNv2 layers",
       {10, 11},
       {kDataLength, kWeightCopies, kTensorHandles, kOwner},
       probe_rnn_borrowed_state,
       add_getters},
      {kConditional,
       "conditionals",
       {},
       {kOwner,
        {"boundary_layers_network_owned",
         "let the network own a conditional's condition, input and output layers"}},
       probe_if_conditional},
      {kRefitter,
       "refit from ONNX",
       {8},
       {kOwner, {"diagnostics_copy_ready", "copy a refit's diagnostics into a snapshot"}},
       probe_parser_refitter}};
  return gates;
}

namespace dimension_expression {
Report evaluate(Line line, const Flags& flags) {
  return evaluate_in_order(
      kDimension, line,
      {flags.owner_lifetime_known, flags.constant_snapshot_copy_ready,
       flags.size_tensor_metadata_copy_ready, flags.expr_builder_ownership_modeled,
       flags.plugin_shape_callback_lifetime_modeled});
}
Report evaluate_known_surface(Line line) { return gates::evaluate_known_surface(kDimension, line); }
Report probe(const std::string& device, Line line) {
  return gates::probe(kDimension, device, line);
}
}  // namespace dimension_expression

namespace rnn_borrowed_state {
Report evaluate(Line line, const Flags& flags) {
  return evaluate_in_order(
      kRnn, line,
      {flags.data_length_scalar_promoted, flags.gate_weight_snapshot_copy_ready,
       flags.network_owned_tensor_reference_policy_ready, flags.owner_lifetime_known});
}
Report evaluate_known_surface(Line line) { return gates::evaluate_known_surface(kRnn, line); }
Report probe(const std::string& device, Line line) { return gates::probe(kRnn, device, line); }
}  // namespace rnn_borrowed_state

namespace if_conditional {
Report evaluate(Line line, const Flags& flags) {
  return evaluate_in_order(kConditional, line,
                           {flags.owner_lifetime_known, flags.boundary_layers_network_owned});
}
Report evaluate_known_surface(Line line) {
  return gates::evaluate_known_surface(kConditional, line);
}
Report probe(const std::string& device, Line line) {
  return gates::probe(kConditional, device, line);
}
}  // namespace if_conditional

namespace parser_refitter {
Report evaluate(Line line, const Flags& flags) {
  return evaluate_in_order(kRefitter, line,
                           {flags.owner_lifetime_known, flags.diagnostics_copy_ready});
}
Report evaluate_known_surface(Line line) { return gates::evaluate_known_surface(kRefitter, line); }
Report probe(const std::string& device, Line line) { return gates::probe(kRefitter, device, line); }
}  // namespace parser_refitter

}  // namespace ingot::gates
