#include "engine/usual_sizes.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

#include "ingot/error.h"

namespace ingot::engine {
namespace {

constexpr std::array<std::int64_t, 12> kGuesses = {128, 224, 64, 32, 16, 8, 4, 3, 2, 1, 256, 512};
/// A guess must not make tuning allocate gigabytes.
constexpr std::int64_t kMostGuessedElements = std::int64_t{1} << 26;

bool is_named_batch(const Symbol& symbol) {
  std::string name = symbol.name;
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return name == "b" || name.find("batch") != std::string::npos;
}

/// Those named so or, failing that, those that lead an input.
std::vector<Symbol> batch_symbols(const ir::Graph& graph) {
  std::vector<Symbol> batches;
  std::ranges::copy_if(graph.input_symbols, std::back_inserter(batches), is_named_batch);
  if (!batches.empty()) return batches;
  for (const auto& input : graph.inputs) {
    if (input->shape.empty()) continue;
    if (const auto symbol = input->shape.front().as_symbol()) batches.push_back(*symbol);
  }
  return batches;
}

void bind_the_rest(const std::vector<Symbol>& symbols, std::int64_t size, SymbolValues& values) {
  for (const Symbol& symbol : symbols) {
    if (values[symbol.id] != kUnknownSize) continue;
    values[symbol.id] = std::clamp(size, symbol.bounds.least, symbol.bounds.most);
  }
}

bool is_plausible(const Shape& shape, const SymbolValues& values) {
  return is_constant(shape) ||
         (std::ranges::all_of(shape, [&](const Dim& dim) { return dim.evaluate(values) >= 0; }) &&
          element_count(shape).evaluate(values) <= kMostGuessedElements);
}

/// Judges the nodes before the first size that depends on data.
bool is_plausible(const ir::Graph& graph, const SymbolValues& values) try {
  for (const auto& input : graph.inputs) {
    if (!is_plausible(input->shape, values)) return false;
  }
  for (const ir::Node& node : graph.nodes) {
    if (!node.defines.empty()) break;
    const auto* require = node.as<ir::Require>();
    if (require && require->condition.evaluate(values) == 0) return false;
    for (const auto& output : node.outputs) {
      if (!is_plausible(output->shape, values)) return false;
    }
  }
  return true;
} catch (const Error&) {
  return false;  // a size overflowed, or was divided by zero
}

}  // namespace

SymbolValues usual_sizes(const ir::Graph& graph, SymbolValues hinted) {
  const std::vector<Symbol>& symbols = graph.symbols->symbols();
  hinted.resize(symbols.size(), kUnknownSize);
  bind_the_rest(batch_symbols(graph), 1, hinted);
  const auto guess = [&](std::int64_t size) {
    SymbolValues values = hinted;
    bind_the_rest(symbols, size, values);
    return values;
  };
  if (std::ranges::count(hinted, kUnknownSize) == 0) return hinted;
  const auto* best = std::ranges::find_if(
      kGuesses, [&](std::int64_t size) { return is_plausible(graph, guess(size)); });
  return guess(best == kGuesses.end() ? 1 : *best);
}

}  // namespace ingot::engine
