// A graph as text, one node a line.
#include <unordered_map>

#include "base/fail.h"
#include "ir/graph.h"

namespace ingot::ir {
namespace {

template <class Integers>
std::string list_text(const Integers& values) {
  return ingot::to_text(Shape(values.begin(), values.end()));
}

std::string window_text(const Window& window) {
  return fmt::format("size={} strides={} dilations={} pads={}{}", list_text(window.size),
                     list_text(window.strides), list_text(window.dilations),
                     list_text(window.pad_before), list_text(window.pad_after));
}

template <class Enum>
std::string choice(Enum value, std::initializer_list<const char*> names) {
  return names.begin()[static_cast<int>(value)];
}

struct AttributeText {
  std::string operator()(const Constant& p) const { return p.source->name; }
  std::string operator()(const Sizes& p) const { return list_text(p.values); }
  std::string operator()(const Require& p) const { return p.condition.text(); }
  std::string operator()(const Transpose& p) const { return list_text(p.permutation); }
  std::string operator()(const Slice& p) const {
    return fmt::format("starts={} steps={}", list_text(p.starts), list_text(p.steps));
  }
  std::string operator()(const Concat& p) const { return fmt::format("axis={}", p.axis); }
  std::string operator()(const Pad& p) const { return list_text(p.before) + list_text(p.after); }
  std::string operator()(const Gather& p) const { return fmt::format("axis={}", p.axis); }
  std::string operator()(const Scatter& p) const {
    return choice(p.combine, {"replace", "sum", "product", "min", "max"});
  }
  std::string operator()(const Reduce& p) const {
    return choice(p.kind, {"sum", "mean", "product", "min", "max", "argmin", "argmax"}) +
           list_text(p.axes) + (p.prefer_last ? " last" : "");
  }
  std::string operator()(const TopK& p) const { return p.largest ? "largest" : "smallest"; }
  std::string operator()(const Softmax& p) const { return p.log ? "log" : ""; }
  std::string operator()(const Normalize& p) const {
    return fmt::format("epsilon={}{}", p.epsilon, p.center ? "" : " rms");
  }
  std::string operator()(const QuantizedMatMul& p) const {
    return fmt::format("block={}", p.block_size);
  }
  std::string operator()(const Conv& p) const {
    return fmt::format("{} groups={}", window_text(p.window), p.groups);
  }
  std::string operator()(const ConvTranspose& p) const { return (*this)(Conv{p.window, p.groups}); }
  std::string operator()(const Pool& p) const {
    return choice(p.kind, {"max ", "mean ", "mean_with_padding "}) + window_text(p.window);
  }
  std::string operator()(const Attention& p) const {
    return fmt::format("scale={}{}{}", p.scale, p.zero_masked_rows ? " zero_masked_rows" : "",
                       p.causal ? " causal=" + p.causal_offset.text() : "");
  }
  std::string operator()(const Recurrent& p) const {
    std::string text = choice(p.cell, {"tanh", "relu", "lstm", "gru"}) +
                       (p.reverse ? " reverse" : "") +
                       (p.reset_after_product ? "" : " reset_before_product") +
                       (p.couples_gates ? " coupled" : "");
    for (const auto& [kind, alpha, beta, clip] : p.activations) {
      text += fmt::format(" activation{}({}, {}, {})", static_cast<int>(kind), alpha, beta, clip);
    }
    return text;
  }
  std::string operator()(const Loop& p) const { return fmt::format("carried={}", p.carried_count); }
  std::string operator()(const Opaque& p) const { return p.name; }
  template <class T>
  std::string operator()(const T&) const {
    return {};
  }
};

class Printer {
 public:
  void print(const Graph& graph, const std::string& indent) {
    for (const auto& input : graph.inputs) {
      text += fmt::format("{}input {} {}\n", indent, declare(*input), input->name);
    }
    for (const Node& node : graph.nodes) {
      text += indent + line_of(node) + "\n";
      for (const Graph* region : regions_of(node)) print(*region, indent + "    ");
    }
    text += fmt::format("{}return {}\n", indent, names_of(graph.outputs));
  }

  std::string text;

 private:
  std::string number_of(const Value* value) {
    return fmt::format("%{}", numbers_.emplace(value, numbers_.size()).first->second);
  }

  std::string declare(const Value& value) {
    return number_of(&value) + ": " + name_of(value.dtype) + list_text(value.shape);
  }

  std::string names_of(const std::vector<Value*>& values) {
    std::string names;
    for (const Value* value : values) names += (names.empty() ? "" : ", ") + number_of(value);
    return names;
  }

  std::string line_of(const Node& node) {
    std::string line;
    for (const auto& output : node.outputs) line += (line.empty() ? "" : ", ") + declare(*output);
    if (!line.empty()) line += " = ";
    line += fmt::format("{}({})", name_of(node.primitive), names_of(node.inputs));
    const std::string attributes = std::visit(AttributeText{}, node.primitive);
    if (!attributes.empty()) line += " " + attributes;
    if (!node.program.empty()) line += " { " + to_text(node.program) + " }";
    for (const Symbol& symbol : node.defines) line += " defines " + symbol.name;
    return line;
  }

  std::unordered_map<const Value*, std::size_t> numbers_;
};

}  // namespace

std::string to_text(const Graph& graph) {
  Printer printer;
  printer.print(graph, "");
  return std::move(printer.text);
}

}  // namespace ingot::ir
