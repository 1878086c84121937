#include "engine/signature.h"

#include <algorithm>
#include <utility>

#include "base/elements.h"
#include "engine/faults.h"

namespace ingot::engine {
namespace {

constexpr int kOptional = -1;
constexpr int kFixed = -1;

std::string type_text(const onnx::TensorInfo& info) {
  return name_of(info.dtype) + to_text(info.shape);
}

std::string list_names(const std::vector<onnx::TensorInfo>& infos) {
  constexpr std::size_t kMostShown = 12;
  std::string text;
  for (std::size_t i = 0; i < std::min(infos.size(), kMostShown); ++i) {
    text += fmt::format("{}'{}'", i ? ", " : "", infos[i].name);
  }
  if (infos.size() > kMostShown) text += fmt::format(" and {} more", infos.size() - kMostShown);
  return infos.empty() ? "none" : text;
}

void check_input(const NamedTensor& given, const onnx::TensorInfo& expected, Device device,
                 Faults& faults) {
  const Tensor& tensor = given.tensor;
  if (!converts(tensor.dtype(), expected.dtype)) {
    const bool unscaled = is_integer(tensor.dtype()) && is_float(expected.dtype);
    faults.add(
        ErrorCode::kInvalidValue, "input '{}' has type {}; expected {}{}", given.name,
        name_of(tensor.dtype()), name_of(expected.dtype),
        unscaled ? " (integers are not converted: pixels and samples need scaling first)" : "");
  }
  if (tensor.device().kind != Device::Kind::kCpu && tensor.device() != device) {
    faults.add(ErrorCode::kInvalidValue, "input '{}' is on {}, but the engine is on {}", given.name,
               name_of(tensor.device()), name_of(device));
  }
  if (!given.strides.empty() && std::ssize(given.strides) != tensor.rank()) {
    faults.add(ErrorCode::kInvalidValue, "input '{}' has {} strides for {} axes", given.name,
               given.strides.size(), tensor.rank());
  }
}

/// The addresses from a view's lowest byte to just past its highest.
std::pair<std::intptr_t, std::intptr_t> extent_of(const NamedTensor& view) {
  const Tensor& tensor = view.tensor;
  auto first = reinterpret_cast<std::intptr_t>(tensor.memory().get());
  if (view.strides.empty()) return {first, first + tensor.byte_size()};
  const auto element = static_cast<std::int64_t>(size_of(tensor.dtype()));
  std::intptr_t last = first + element;
  for (int axis = 0; axis < std::min<int>(tensor.rank(), std::ssize(view.strides)); ++axis) {
    const std::int64_t reach = (tensor.dim(axis) - 1) * view.strides[axis] * element;
    (reach < 0 ? first : last) += reach;
  }
  return {first, last};
}

bool overlap(const NamedTensor& a, const NamedTensor& b) {
  if (a.tensor.device() != b.tensor.device()) return false;
  if (a.tensor.element_count() == 0 || b.tensor.element_count() == 0) return false;
  const auto [a_first, a_last] = extent_of(a);
  const auto [b_first, b_last] = extent_of(b);
  return a_first < b_last && b_first < a_last;
}

void check_destination(const NamedTensor& given, const onnx::TensorInfo& expected, Device device,
                       const SymbolValues& symbols, Faults& faults) {
  const Tensor& tensor = given.tensor;
  if (!is_bound(expected.shape, symbols)) {
    faults.add(ErrorCode::kInvalidValue,
               "output '{}' cannot go to the caller's memory: its shape {} depends on the data",
               given.name, to_text(expected.shape));
    return;
  }
  const std::vector<std::int64_t> shape = evaluate(expected.shape, symbols);
  if (!tensor.defined() || tensor.dtype() != expected.dtype || tensor.shape() != shape ||
      tensor.device() != device) {
    faults.add(ErrorCode::kInvalidValue,
               "the memory for output '{}' is {}{} on {}; expected {}{} on {}", given.name,
               name_of(tensor.dtype()), to_text(tensor.shape()), name_of(tensor.device()),
               name_of(expected.dtype), to_text(shape), name_of(device));
  } else if (!is_dense(given)) {
    faults.add(ErrorCode::kInvalidValue,
               "the memory for output '{}' has strides {}; expected a contiguous row-major array",
               given.name, to_text(given.strides));
  } else if (!is_aligned(tensor)) {
    faults.add(ErrorCode::kInvalidValue,
               "the memory for output '{}' does not start at a multiple of {} bytes", given.name,
               alignment_of(tensor));
  }
}

}  // namespace

bool converts(DType given, DType expected) {
  return given == expected || (given == DType::kFloat64 && expected == DType::kFloat32) ||
         (given == DType::kInt32 && expected == DType::kInt64);
}

bool is_bound(const Shape& shape, const SymbolValues& symbols) {
  return std::ranges::all_of(shape, [&](const Dim& dim) {
    return std::ranges::all_of(dim.symbols(),
                               [&](const Symbol& s) { return symbols[s.id] != kUnknownSize; });
  });
}

bool is_dense(const NamedTensor& view) {
  if (view.strides.empty() || view.tensor.element_count() == 0) return true;
  if (std::ssize(view.strides) != view.tensor.rank()) return false;
  std::int64_t dense_stride = 1;
  for (int axis = view.tensor.rank() - 1; axis >= 0; --axis) {
    if (view.tensor.dim(axis) != 1 && view.strides[axis] != dense_stride) return false;
    dense_stride *= view.tensor.dim(axis);
  }
  return true;
}

std::size_t alignment_of(const Tensor& tensor) {
  constexpr std::size_t kWidestGpuLoad = 16;
  if (tensor.device().kind != Device::Kind::kCpu) return kWidestGpuLoad;
  return tensor.dtype() == DType::kString ? alignof(std::string) : size_of(tensor.dtype());
}

bool is_aligned(const Tensor& tensor) {
  return reinterpret_cast<std::uintptr_t>(tensor.memory().get()) % alignment_of(tensor) == 0;
}

/// Binds symbols from the shapes of inputs, and says how a shape fails to fit.
class Signature::Binder {
 public:
  Binder(const Signature& signature, SymbolValues& values, Faults& faults, const char* noun)
      : signature_(signature), values_(values), faults_(faults), noun_(noun) {}

  /// Whether the rank and the fixed sizes are right.
  bool fits(int input, std::span<const std::int64_t> shape) {
    const onnx::TensorInfo& expected = signature_.inputs_[input];
    const bool fits = std::ranges::equal(shape, expected.shape, [](auto size, const Dim& dim) {
      return dim.is_constant() ? size == dim.value() : size >= 0;
    });
    if (!fits) report(input, shape, "");
    return fits;
  }

  void bind(int input, std::span<const std::int64_t> shape) {
    if (!fits(input, shape)) return;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const int id = signature_.axis_symbols_[input][axis];
      if (id == kFixed || values_[id] == shape[axis]) continue;
      const auto& [_, name, bounds] = signature_.symbols_->symbols()[id];
      if (values_[id] != kUnknownSize) {
        return report(input, shape,
                      fmt::format(", where {} is {} as in input '{}'", name, values_[id],
                                  signature_.inputs_[bound_by_[id]].name));
      }
      if (shape[axis] < bounds.least || shape[axis] > bounds.most) {
        const bool small = shape[axis] < bounds.least;
        return report(input, shape,
                      fmt::format(", where {} is at {} {}", name, small ? "least" : "most",
                                  small ? bounds.least : bounds.most));
      }
      values_[id] = shape[axis];
      bound_by_.resize(values_.size());
      bound_by_[id] = input;
    }
  }

 private:
  void report(int input, std::span<const std::int64_t> shape, const std::string& detail) {
    const onnx::TensorInfo& expected = signature_.inputs_[input];
    faults_.add(ErrorCode::kInvalidValue, "{} '{}' has shape {}; expected {}{}", noun_,
                expected.name, to_text(shape), to_text(expected.shape), detail);
  }

  const Signature& signature_;
  SymbolValues& values_;
  Faults& faults_;
  const char* noun_;
  std::vector<int> bound_by_;
};

Signature::Signature(const onnx::ImportedModel& model)
    : inputs_(model.inputs),
      optional_inputs_(model.optional_inputs),
      outputs_(model.outputs),
      symbols_(model.graph->symbols) {
  for (const onnx::TensorInfo& input : optional_inputs_) input_positions_[input.name] = kOptional;
  for (const onnx::TensorInfo& input : inputs_) {
    input_positions_[input.name] = static_cast<int>(axis_symbols_.size());
    std::vector<int>& ids = axis_symbols_.emplace_back();
    for (const Dim& dim : input.shape) {
      ids.push_back(dim.is_constant() ? kFixed : dim.as_symbol().value().id);
    }
  }
  std::vector<std::string> names;
  names.reserve(outputs_.size());
  for (const onnx::TensorInfo& output : outputs_) names.push_back(output.name);
  output_names_ = std::make_shared<const std::vector<std::string>>(std::move(names));
}

bool Signature::is_optional(const std::string& name) const {
  const auto found = input_positions_.find(name);
  return found != input_positions_.end() && found->second == kOptional;
}

SymbolValues Signature::unbound_symbols() const {
  return SymbolValues(symbols_->symbols().size(), kUnknownSize);
}

std::vector<const NamedTensor*> Signature::match_inputs(const NamedTensors& given, Device device,
                                                        SymbolValues& symbols) const {
  Faults faults;
  std::vector<const NamedTensor*> matched(inputs_.size());
  for (const NamedTensor& input : given) {
    const auto found = input_positions_.find(input.name);
    if (found == input_positions_.end() || found->second == kOptional) {
      faults.add(ErrorCode::kInvalidValue, "the model has no input '{}'; it takes {}", input.name,
                 list_names(inputs_));
    } else if (std::exchange(matched[found->second], &input)) {
      faults.add(ErrorCode::kInvalidValue, "input '{}' is given twice", input.name);
    }
  }
  Binder binder(*this, symbols, faults, "input");
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    if (!matched[i] || !matched[i]->tensor.defined()) {
      faults.add(ErrorCode::kInvalidValue, "input '{}' is missing; expected {}", inputs_[i].name,
                 type_text(inputs_[i]));
      continue;
    }
    check_input(*matched[i], inputs_[i], device, faults);
    binder.bind(i, matched[i]->tensor.shape());
  }
  faults.throw_if_any();
  return matched;
}

std::vector<Tensor> Signature::match_destinations(const NamedTensors& given,
                                                  const NamedTensors& inputs, Device device,
                                                  const SymbolValues& symbols) const {
  Faults faults;
  std::vector<Tensor> matched(outputs_.size());
  for (const NamedTensor& destination : given) {
    const auto found = std::ranges::find(outputs_, destination.name, &onnx::TensorInfo::name);
    if (found == outputs_.end()) {
      faults.add(ErrorCode::kInvalidValue, "the model has no output '{}'; it gives {}",
                 destination.name, list_names(outputs_));
      continue;
    }
    if (std::exchange(matched[found - outputs_.begin()], destination.tensor).defined()) {
      faults.add(ErrorCode::kInvalidValue, "output '{}' is given twice", destination.name);
    }
    check_destination(destination, *found, device, symbols, faults);
    const auto keep_apart = [&](std::span<const NamedTensor> others, const char* noun) {
      for (const NamedTensor& other : others) {
        if (!overlap(destination, other)) continue;
        faults.add(ErrorCode::kInvalidValue, "the memory for output '{}' overlaps {} '{}'",
                   destination.name, noun, other.name);
      }
    };
    keep_apart(inputs, "input");
    keep_apart({given.data(), &destination}, "output");
  }
  faults.throw_if_any();
  return matched;
}

SymbolValues Signature::match_hints(const ShapeHints& hints, const char* noun) const {
  Faults faults;
  SymbolValues values = unbound_symbols();
  Binder binder(*this, values, faults, noun);
  for (const auto& [name, hint] : hints) {
    const auto found = input_positions_.find(name);
    if (found == input_positions_.end()) {
      faults.add(ErrorCode::kInvalidValue,
                 "a shape is given for '{}', but the model has no such input; it takes {}", name,
                 list_names(inputs_));
      continue;
    }
    const int input = found->second;
    if (input == kOptional || !binder.fits(input, hint.least) || !binder.fits(input, hint.most)) {
      continue;
    }
    binder.bind(input, hint.usual);
    if (!std::ranges::equal(hint.least, hint.usual, std::less_equal()) ||
        !std::ranges::equal(hint.usual, hint.most, std::less_equal())) {
      faults.add(ErrorCode::kInvalidValue,
                 "the shapes for input '{}' are {}, {} and {}; expected the least, the usual and "
                 "the most, in that order",
                 name, to_text(hint.least), to_text(hint.usual), to_text(hint.most));
    }
  }
  faults.throw_if_any();
  return values;
}

}  // namespace ingot::engine
