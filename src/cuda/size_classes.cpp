#include "cuda/size_classes.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "cuda/tactics/families.h"

namespace ingot::cuda {
namespace {

// Below the one, a step's time is all latency; above the other, it fills the GPU many times over.
constexpr std::int64_t kSmallBytes = 32 << 10;
constexpr std::int64_t kLargeBytes = 8 << 20;

/// The ratio between neighbouring classes; zero if one class will do.
int spacing_of(const Problem& problem) {
  const ir::Primitive& primitive = problem.step.primitive;
  if (suits_hopper_product(problem)) return 4;
  if (std::holds_alternative<ir::Attention>(primitive) || suits_quantized_product(problem))
    return 8;
  return std::holds_alternative<ir::Map>(primitive) || ir::has_epilogue(primitive) ? 64 : 0;
}

/// The largest buffer of values that the step touches.
Dim measure_of(const Problem& problem) {
  Dim bytes = problem.plan.buffers[problem.output().buffer].bytes;
  for (const plan::Operand& operand : problem.step.inputs) {
    if (!problem.is_weight(operand)) bytes = max(bytes, problem.plan.buffers[operand.buffer].bytes);
  }
  return bytes;
}

/// Doubles the smallest size, or halves the largest. Returns whether any could change.
bool nudge(std::vector<Symbol> symbols, SymbolValues& values, bool up) {
  std::ranges::stable_sort(symbols, {},
                           [&](const Symbol& it) { return up ? values[it.id] : -values[it.id]; });
  return std::ranges::any_of(symbols, [&](const Symbol& symbol) {
    std::int64_t& value = values[symbol.id];
    const std::int64_t changed = up ? 2 * value : value / 2;
    if (changed < std::max<std::int64_t>(symbol.bounds.least, 1) || changed > symbol.bounds.most) {
      return false;
    }
    value = changed;
    return true;
  });
}

void add_sizes(const Problem& problem, const Dim& measure, int spacing, bool up,
               std::map<std::int64_t, SymbolValues>& found) try {
  constexpr int kMostNudges = 32;
  const std::vector<Symbol> symbols = element_count(problem.output().layout.shape).symbols();
  SymbolValues values = problem.usual;
  std::int64_t last = measure.evaluate(values);
  const auto is_far = [&](std::int64_t bytes) {
    return up ? bytes >= kLargeBytes : bytes <= kSmallBytes;
  };
  for (int i = 0; i < kMostNudges && !is_far(last) && nudge(symbols, values, up); ++i) {
    const std::int64_t bytes = measure.evaluate(values);
    if (bytes <= 0) return;
    const std::int64_t ratio = up ? bytes / std::max<std::int64_t>(last, 1) : last / bytes;
    if (ratio >= spacing || (ratio >= 4 && is_far(bytes))) found.emplace(last = bytes, values);
  }
} catch (const Error&) {
  // Sizes that make no sense for this model need no class.
  return;
}

}  // namespace

std::vector<SizeClass> size_classes(const Problem& problem) {
  const int spacing = is_constant(problem.output().layout.shape) ? 0 : spacing_of(problem);
  if (spacing == 0) return {{problem.usual}};
  const Dim measure = measure_of(problem);
  std::map<std::int64_t, SymbolValues> sizes = {{problem.usually(measure), problem.usual}};
  for (const bool up : {false, true}) add_sizes(problem, measure, spacing, up, sizes);
  if (sizes.size() == 1) return {{problem.usual}};

  std::vector<SizeClass> classes;
  double least = -INFINITY;
  for (auto at = sizes.begin(); at != sizes.end(); ++at) {
    const auto next = std::next(at);
    const double most =
        next == sizes.end()
            ? INFINITY
            : std::sqrt(static_cast<double>(at->first) * static_cast<double>(next->first));
    const auto holds = [=](const SymbolValues& symbols) {
      const auto bytes = static_cast<double>(measure.evaluate(symbols));
      return bytes > least && bytes <= most;
    };
    classes.insert(at->second == problem.usual ? classes.begin() : classes.end(),
                   {at->second, holds});
    least = most;
  }
  return classes;
}

}  // namespace ingot::cuda
