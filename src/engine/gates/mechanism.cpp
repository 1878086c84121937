// How any gate turns flags, or a probe's outcome, into a report.
#include <algorithm>

#include "engine/core.h"
#include "engine/gates/gate.h"
#include "engine/guarded.h"
#include "engine/line.h"

namespace ingot::gates {
namespace {

template <class Items, class Name>
std::string joined(const Items& items, Name name) {
  std::string text;
  for (const auto& item : items) {
    text += fmt::format("{}{}", text.empty() ? "" : ", ", std::invoke(name, item));
  }
  return text;
}

void set_status(Report& report, Status status, const std::string& cause) {
  report.status = status;
  report.diagnostic = fmt::format("{}{} is {}: {}", report.name,
                                  report.line ? fmt::format(" on line {}", *report.line) : "",
                                  name_of(status), cause);
}

NamedFlags all_flags(const Gate& gate, const NamedFlags& given) {
  NamedFlags flags;
  for (const Prerequisite& needed : gate.prerequisites) flags.emplace_back(needed.flag, false);
  for (const auto& [name, value] : given) {
    const auto flag = std::ranges::find(flags, name, &NamedFlags::value_type::first);
    if (flag == flags.end()) {
      fail(ErrorCode::kInvalidValue, "unknown flag '{}'; {} has {}", name, gate.name,
           joined(gate.prerequisites, &Prerequisite::flag));
    }
    flag->second = value;
  }
  return flags;
}

Report assess(const Gate& gate, Line line, const NamedFlags& given) {
  engine::check_line(line);
  const std::string name(gate.name);
  Report report{.name = name,
                .line = line,
                .flags = all_flags(gate, given),
                .diagnostics_kind = name,
                .evidence_kind = name + "-design-gate",
                .runtime_evidence_kind = "design-gate"};
  std::string& step = report.next_safe_implementation_step;
  for (std::size_t i = 0; i < report.flags.size(); ++i) {
    const Prerequisite& needed = gate.prerequisites[i];
    if (report.flags[i].second || line == needed.waived_on) continue;
    report.blocked_prerequisites.emplace_back(needed.flag);
    if (step.empty()) step = needed.step;
  }
  if (std::ranges::count(gate.lines_without, line.value_or(0)) != 0) {
    set_status(report, Status::kUnsupported, fmt::format("that line has no {}", gate.feature));
    if (step.empty()) step = fmt::format("choose a line that has {}", gate.feature);
  } else if (!report.blocked_prerequisites.empty()) {
    set_status(report, Status::kBlocked,
               "it needs " + joined(report.blocked_prerequisites, std::identity()));
  } else {
    report.design_gate_ready = true;
    set_status(report, Status::kDesignReady, "every prerequisite is claimed, and nothing has run");
  }
  if (gate.extend) gate.extend(report);
  return report;
}

/// Ingot's handles own what they refer to and its getters copy, in every build.
Report assess_known_surface(const Gate& gate, Line line) {
  NamedFlags flags;
  for (const Prerequisite& needed : gate.prerequisites) flags.emplace_back(needed.flag, true);
  return assess(gate, line, flags);
}

}  // namespace

std::string name_of(Status status) {
  static constexpr std::array kNames = {"unsupported", "blocked", "design-ready", "proved",
                                        "probe-failed"};
  return kNames.at(static_cast<std::size_t>(status));
}

const Gate& find_gate(std::string_view name) {
  const auto found = std::ranges::find(all_gates(), name, &Gate::name);
  if (found == all_gates().end()) {
    fail(ErrorCode::kInvalidValue, "unknown gate '{}'; expected one of {}", name,
         joined(all_gates(), &Gate::name));
  }
  return *found;
}

Report run_probe(const Gate& gate, const Subject& subject) {
  Report report = assess_known_surface(gate, subject.line());
  if (report.status == Status::kUnsupported) return report;
  report.runtime_evidence_kind = "runtime-probe";
  report.is_runtime_execution_evidence = true;
  report.device = subject.runtime().device;
  try {
    engine::guarded([&] { gate.probe(subject); });
  } catch (const Error& error) {
    set_status(report, Status::kProbeFailed, to_log_line(error.snapshot()));
    return report;
  }
  report.is_runtime_execution_proof = true;
  report.can_promote_runtime_proof = report.design_gate_ready;
  set_status(report, Status::kProved, "its probe passed on " + report.device);
  return report;
}

std::vector<std::string> names() {
  std::vector<std::string> all;
  for (const Gate& gate : all_gates()) all.emplace_back(gate.name);
  return all;
}

Report evaluate(const std::string& gate, Line line, const NamedFlags& flags) {
  return assess(find_gate(gate), line, flags);
}

Report evaluate_known_surface(const std::string& gate, Line line) {
  return assess_known_surface(find_gate(gate), line);
}

Report probe(const std::string& gate, const std::string& device, Line line) {
  return run_probe(find_gate(gate), Subject(ingot::name_of(engine::choose_device(device)), line));
}

}  // namespace ingot::gates
