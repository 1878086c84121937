#include "onnx/operators.h"

#include <map>
#include <mutex>
#include <unordered_map>

#include "onnx/importer.h"

namespace ingot::onnx {
namespace {

std::vector<Family> families() {
  return {elementwise_operators(),    activation_operators(),   creation_operators(),
          shape_operators(),          indexing_operators(),     reduction_operators(),
          normalization_operators(),  product_operators(),      convolution_operators(),
          resampling_operators(),     recurrent_operators(),    control_flow_operators(),
          sequence_operators(),       quantization_operators(), packing_operators(),
          attention_operators(),      mixer_operators(),        vision_operators(),
          signal_operators(),         random_operators(),       irregular_operators(),
          text_operators(),           regex_operators(),        fused_operators(),
          fused_attention_operators()};
}

struct Plugins {
  std::mutex mutex;
  std::map<std::pair<std::string, std::string>, CustomOperator> by_name;
};

/// Never destroyed: a plugin's code may be gone by the time that the process exits.
Plugins& plugins() {
  static auto* const table = new Plugins;
  return *table;
}

}  // namespace

void set_custom_operator(const std::string& domain, const std::string& name, CustomOperator lower) {
  const std::lock_guard lock(plugins().mutex);
  // The old one is then destroyed outside the lock.
  plugins().by_name[{domain, name}].swap(lower);
}

CustomOperator find_custom_operator(const std::string& domain, const std::string& name) {
  const std::lock_guard lock(plugins().mutex);
  const auto found = plugins().by_name.find({domain, name});
  return found == plugins().by_name.end() ? nullptr : found->second;
}

const Operator* find_operator(const std::string& domain, const std::string& name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Operator*> table;
    for (const Family& family : families()) {
      for (const Operator& entry : family.operators) table.emplace(entry.name, &entry);
    }
    return table;
  }();
  const auto found = by_name.find(domain.empty() ? name : domain + ":" + name);
  return found == by_name.end() ? nullptr : found->second;
}

std::vector<SupportedOperator> supported_operators() {
  std::vector<SupportedOperator> all;
  for (const Family& family : families()) {
    for (const Operator& entry : family.operators) {
      const std::size_t colon = entry.name.find(':');
      const bool has_domain = colon != std::string_view::npos;
      all.push_back({std::string(family.name),
                     std::string(entry.name.substr(0, has_domain ? colon : 0)),
                     std::string(entry.name.substr(has_domain ? colon + 1 : 0)), entry.first_opset,
                     std::string(entry.limits)});
    }
  }
  return all;
}

}  // namespace ingot::onnx
