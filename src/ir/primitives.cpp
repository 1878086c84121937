#include "ir/primitives.h"

#include <array>
#include <bit>

namespace ingot::ir {
namespace {

class AttributeList {
 public:
  void operator()(const Sizes& p) { add(p.values); }
  void operator()(const Require& p) { add(p.condition, p.shown); }
  void operator()(const Transpose& p) { add(p.permutation); }
  void operator()(const Slice& p) { add(p.starts, p.steps); }
  void operator()(const Concat& p) { add(p.axis); }
  void operator()(const Pad& p) { add(p.before, p.after); }
  void operator()(const Gather& p) { add(p.axis); }
  void operator()(const Scatter& p) { add(p.combine); }
  void operator()(const Reduce& p) { add(p.kind, p.prefer_last, p.axes); }
  void operator()(const TopK& p) { add(p.largest); }
  void operator()(const Softmax& p) { add(p.log); }
  void operator()(const Normalize& p) { add(p.epsilon, p.center); }
  void operator()(const QuantizedMatMul& p) { add(p.block_size); }
  void operator()(const Conv& p) { add(p.groups, p.window); }
  void operator()(const ConvTranspose& p) { add(p.groups, p.window); }
  void operator()(const Pool& p) { add(p.kind, p.window); }
  void operator()(const Attention& p) {
    add(p.scale, p.zero_masked_rows, p.causal, p.causal_offset);
  }
  void operator()(const Recurrent& p) {
    add(p.cell, p.reverse, p.reset_after_product, p.couples_gates);
    for (const auto& [kind, alpha, beta, clip] : p.activations) add(kind, alpha, beta, clip);
  }
  void operator()(const Loop& p) { add(p.carried_count); }
  void operator()(const Constant&) {}
  void operator()(const If&) {}
  void operator()(const Opaque&) {}
  /// A new primitive with attributes fails to compile until it is listed above.
  template <class T>
    requires std::is_empty_v<T>
  void operator()(const T&) {}

  std::vector<Dim> values;

 private:
  template <class... T>
  void add(const T&... fields) {
    (append(fields), ...);
  }
  void append(const Dim& dim) { values.push_back(dim); }
  void append(float real) { values.emplace_back(std::bit_cast<std::int32_t>(real)); }
  void append(const Window& w) { add(w.size, w.strides, w.dilations, w.pad_before, w.pad_after); }
  template <class T>
  void append(const std::vector<T>& list) {
    values.insert(values.end(), list.begin(), list.end());
  }
  template <class T>
  void append(const T& number) {
    values.emplace_back(static_cast<std::int64_t>(number));
  }
};

template <class... T>
bool is_one_of(const Primitive& primitive) {
  return (std::holds_alternative<T>(primitive) || ...);
}

}  // namespace

std::string name_of(const Primitive& primitive) {
  static constexpr std::array kNames = {
      "Constant", "Sizes",     "ReadSizes", "Require",   "Map",    "Reshape", "Transpose",
      "Slice",    "Broadcast", "Concat",    "Pad",       "Gather", "Scatter", "Reduce",
      "CumSum",   "TopK",      "Softmax",   "Normalize", "MatMul", "Conv",    "ConvTranspose",
      "Pool",     "Attention", "Recurrent", "If",        "Loop",   "Opaque",  "QuantizedMatMul"};
  static_assert(kNames.size() == std::variant_size_v<Primitive>);
  return kNames[primitive.index()];
}

std::vector<Activation> usual_activations(Recurrent::Cell cell) {
  using enum Activation::Kind;
  if (cell == Recurrent::Cell::kLstm) return {{kSigmoid}, {kTanh}, {kTanh}};
  if (cell == Recurrent::Cell::kGru) return {{kSigmoid}, {kTanh}};
  return {{cell == Recurrent::Cell::kRelu ? kRelu : kTanh}};
}

std::vector<Activation> activations_of(const Recurrent& recurrent, std::int64_t direction) {
  std::vector<Activation> usual = usual_activations(recurrent.cell);
  if (recurrent.activations.empty()) return usual;
  const auto first = recurrent.activations.begin() + direction * std::ssize(usual);
  return {first, first + std::ssize(usual)};
}

bool is_view(const Primitive& primitive) {
  return is_one_of<Reshape, Transpose, Slice, Broadcast>(primitive);
}

bool has_epilogue(const Primitive& primitive) { return own_input_count(primitive) > 0; }

int own_input_count(const Primitive& primitive) {
  if (is_one_of<MatMul, Conv, ConvTranspose>(primitive)) return 2;
  if (is_one_of<QuantizedMatMul>(primitive)) return 4;
  return is_one_of<Normalize>(primitive) ? 1 : 0;
}

std::vector<Dim> attributes_of(const Primitive& primitive) {
  AttributeList list;
  std::visit(list, primitive);
  return std::move(list.values);
}

std::string failure_text(const Require& require, const SymbolValues& symbols) {
  std::string text = require.message;
  std::size_t place = 0;
  for (const Dim& dim : require.shown) {
    place = text.find("{}", place);
    if (place == std::string::npos) break;
    const bool known = dim.is_constant() || !symbols.empty();
    const std::string shown = known ? std::to_string(dim.evaluate(symbols)) : dim.text();
    text.replace(place, 2, shown);
    place += shown.size();
  }
  return text;
}

}  // namespace ingot::ir
