// A gate is a table of prerequisites, and a probe.
#pragma once

#include <span>
#include <string_view>

#include "ingot/gates.h"
#include "ingot/network.h"

namespace ingot::gates {

/// Probes reach the features under test through this, so that tests can break each one.
class Subject {
 public:
  Subject(const std::string& device, Line line) : runtime_{.device = device}, line_(line) {}
  virtual ~Subject() = default;

  Line line() const { return line_; }
  const RuntimeOptions& runtime() const { return runtime_; }

  virtual Engine build(const Network& network) const;
  virtual DimensionSnapshot snapshot(const Dimension& dimension) const;
  virtual GateWeights gate_weights(const Rnn& rnn, std::string_view gate) const;
  virtual DiagnosticSnapshot refit(const Engine& engine, std::span<const std::byte> model) const;

 private:
  RuntimeOptions runtime_;
  Line line_;
};

struct Prerequisite {
  std::string_view flag;
  /// What would make it true.
  std::string_view step;
  /// A line on which it is not needed.
  int waived_on = 0;
};

struct Gate {
  std::string_view name;
  /// "RNNv2 layers".
  std::string_view feature;
  std::vector<int> lines_without;
  std::vector<Prerequisite> prerequisites;
  /// Throws unless the feature works.
  void (*probe)(const Subject&) = nullptr;
  /// Adds the fields that only this gate has.
  void (*extend)(Report&) = nullptr;
};

const std::vector<Gate>& all_gates();
const Gate& find_gate(std::string_view name);
Report run_probe(const Gate& gate, const Subject& subject);

void probe_dimension_expression(const Subject& subject);
void probe_rnn_borrowed_state(const Subject& subject);
void probe_if_conditional(const Subject& subject);
void probe_parser_refitter(const Subject& subject);

}  // namespace ingot::gates
