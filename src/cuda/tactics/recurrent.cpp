#include <bit>
#include <cmath>

#include "cuda/codegen/kernel_writer.h"
#include "cuda/codegen/scalar_code.h"
#include "cuda/tactics/families.h"

namespace ingot::cuda {
namespace {

/// Hopper's largest cluster.
constexpr int kMostBlocks = 16;

const ir::Recurrent& recurrent_of(const Problem& problem) {
  return std::get<ir::Recurrent>(problem.step.primitive);
}
int hidden_of(const Problem& problem) {
  return static_cast<int>(problem.input(1).layout.shape[2].value());
}
const Dim& directions_of(const Problem& problem) { return problem.input(1).layout.shape[0]; }
const Dim& batch_of(const Problem& problem) { return problem.input(0).layout.shape[1]; }

std::string activation_code(const ir::Activation& activation) {
  const auto real = [](float value) { return real_code(value, DType::kFloat32); };
  const std::string clipped = fmt::format("op::min(op::max(x, -{0}), {0})", real(activation.clip));
  return fmt::format("activate<{}>({}, {}, {})", static_cast<int>(activation.kind),
                     std::isinf(activation.clip) ? "x" : clipped, real(activation.alpha),
                     real(activation.beta));
}

/// Where a cell has fewer than three, the last stands in for the rest.
void write_activations(KernelWriter& writer) {
  const Problem& problem = writer.problem();
  const auto first = activations_of(recurrent_of(problem), 0);
  const auto last = activations_of(recurrent_of(problem), directions_of(problem).value() - 1);
  writer.declare("template <int kKind> INLINE float activate(float x, float alpha, float beta);");
  std::size_t role = 0;
  for (const char* name : {"as_gate", "as_candidate", "as_output"}) {
    writer.declare(fmt::format("INLINE float {}(int direction, float x) {{ return {} ? {} : {}; }}",
                               name, first[role] == last[role] ? "true" : "direction == 0",
                               activation_code(first[role]), activation_code(last[role])));
    role = std::min(role + 1, first.size() - 1);
  }
}

/// Adds what `kernels/recurrent_cell.cuh` needs. An operand that the cell lacks is never read, and
/// another stands in for it.
void write_cell(KernelWriter& writer) {
  const Problem& problem = writer.problem();
  const ir::Recurrent& recurrent = recurrent_of(problem);
  const bool is_lstm = recurrent.cell == ir::Recurrent::Cell::kLstm;
  const bool has_extra = is_lstm || recurrent.cell == ir::Recurrent::Cell::kGru;
  const bool has_lengths = problem.step.inputs.size() > 4;
  const bool has_peepholes = problem.step.inputs.size() > 5;
  const plan::Operand& last_cell = problem.output(is_lstm ? 2 : 1);
  writer.constant("kCell", static_cast<int>(recurrent.cell));
  writer.constant("kReverse", recurrent.reverse && directions_of(problem) == 1);
  writer.constant("kResetAfterProduct", recurrent.reset_after_product);
  writer.constant("kCouplesGates", recurrent.couples_gates);
  writer.constant("kHasLengths", has_lengths);
  writer.constant("kHasPeepholes", has_peepholes);
  writer.constant("kHidden", hidden_of(problem));
  writer.constant("kDirections", directions_of(problem).value());
  writer.type("X", problem.input(0).dtype);
  writer.type("W", problem.input(1).dtype);
  writer.type("Y", problem.output().dtype);
  writer.type("LastHidden", problem.output(1).dtype);
  writer.type("LastCell", last_cell.dtype);
  writer.pointer("x", problem.input(0));
  writer.pointer("w", problem.input(1));
  writer.pointer("first_hidden", problem.input(2));
  writer.pointer("extra", problem.input(has_extra ? 3 : 2));
  writer.pointer("lengths",
                 has_lengths ? problem.input(4) : plan::Operand{kWorkspaceBuffer, DType::kInt32});
  writer.pointer("peepholes", problem.input(has_peepholes ? 5 : 2));
  writer.pointer("y", problem.output());
  writer.pointer("last_hidden", problem.output(1));
  writer.pointer("last_cell", last_cell);
  writer.size("steps", problem.input(0).layout.shape[0]);
  writer.size("batch", batch_of(problem));
  write_activations(writer);
}

Tactic plain_tactic(const Problem& problem) {
  KernelWriter writer(problem, "plain_recurrent");
  write_cell(writer);
  const int hidden = hidden_of(problem);
  return writer.finish(batch_of(problem) * directions_of(problem), hidden <= 64 ? 256 : 1024,
                       7 * hidden * static_cast<int>(sizeof(float)));
}

Tactic cluster_tactic(const Problem& problem, int units, int cluster, int sequences) {
  KernelWriter writer(problem, "cluster_recurrent");
  write_cell(writer);
  writer.constant("kUnits", units);
  writer.constant("kCluster", cluster);
  writer.constant("kSequences", sequences);
  writer.constant("kConstantWeights", problem.is_weight(problem.input(1)));
  return writer.finish(ceil_div(batch_of(problem), sequences) * directions_of(problem) * cluster,
                       8 * units);
}

void add_cluster_tactics(const Problem& problem, Candidates& candidates) {
  const ir::Recurrent& recurrent = recurrent_of(problem);
  const bool two_products =
      recurrent.cell == ir::Recurrent::Cell::kGru && !recurrent.reset_after_product;
  if (!problem.target.is_hopper() || !is_16_bit_float(problem.input(1).dtype) || two_products)
    return;
  for (const int units : {16, 32}) {
    // Each of four warps takes a multiple of 16 of the padded units.
    const auto padded = static_cast<unsigned>(round_up(hidden_of(problem), 64));
    const auto cluster = static_cast<int>(std::bit_ceil(padded / units));
    if (cluster > kMostBlocks) continue;
    for (const int sequences : {8, 5, 2}) {
      if (sequences < 8 && problem.usually(batch_of(problem)) <= sequences) continue;
      candidates.push_back({{"cluster_recurrent", {units, sequences}}, [=, &problem] {
                              return cluster_tactic(problem, units, cluster, sequences);
                            }});
    }
  }
}

}  // namespace

void add_recurrent(const Problem& problem, Candidates& candidates) {
  if (!std::holds_alternative<ir::Recurrent>(problem.step.primitive)) return;
  add_cluster_tactics(problem, candidates);
  candidates.push_back(
      {{"plain_recurrent"}, [&] { return plain_tactic(problem); }, !candidates.empty()});
}

}  // namespace ingot::cuda
