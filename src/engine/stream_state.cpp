#include "engine/stream_state.h"

#include <algorithm>

#include "base/elements.h"
#include "engine/faults.h"

namespace ingot::engine {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidValue;
using Kind = StatePairs::Axis::Kind;
using onnx::TensorInfo;

std::string type_text(const TensorInfo& info) { return name_of(info.dtype) + to_text(info.shape); }

bool can_feed(DType dtype, const Shape& shape, const TensorInfo& input) {
  const auto fits = [](const Dim& a, const Dim& b) {
    return !a.is_constant() || !b.is_constant() || a == b;
  };
  return dtype == input.dtype && std::ranges::equal(shape, input.shape, fits);
}

/// Whether `after` exceeds the size that it is computed from, as a cache's length does.
bool grows(const Dim& before, const Dim& after, SymbolValues symbols) {
  constexpr std::int64_t kTrial = 2;
  std::ranges::fill(symbols, kTrial);
  const std::vector<Symbol> used = after.symbols();
  return std::ranges::count(used, before.as_symbol()->id, &Symbol::id) != 0 &&
         after.evaluate(symbols) > kTrial;
}

int row_axis(const StatePairs::Pair& pair, std::optional<int> given) {
  const int rank = static_cast<int>(pair.axes.size());
  if (given && (*given < 0 || *given >= rank)) {
    fail(kInvalid, "state '{}' has no axis {}; it is {}", pair.input.name, *given,
         type_text(pair.input));
  }
  if (!given && pair.row_axes.size() != 1) {
    fail(kInvalid, "state '{}' is {}, which does not show where its rows are; give the axis",
         pair.input.name, type_text(pair.input));
  }
  return given ? *given : pair.row_axes[0];
}

void clear_row(const Tensor& tensor, int axis, std::int64_t row) {
  StridedTensor part = strided(tensor);
  part.shape[axis] = 1;
  part.memory = {part.memory, bytes_of(tensor) + row * part.strides[axis] * size_of(part.dtype)};
  copy_elements(strided(Tensor(part.dtype, part.shape)), part);
}

}  // namespace

StatePairs::StatePairs(const Signature& signature,
                       const std::map<std::string, std::string>& names) {
  const std::vector<TensorInfo>& all_inputs = signature.inputs();
  const std::vector<TensorInfo>& all_outputs = signature.outputs();
  std::ranges::copy_if(all_inputs, std::back_inserter(inputs_),
                       [&](const TensorInfo& input) { return !names.contains(input.name); });
  Faults faults;
  std::vector<bool> is_state(all_outputs.size());
  for (const auto& [input_name, output_name] : names) {
    const auto input = std::ranges::find(all_inputs, input_name, &TensorInfo::name);
    const auto output = std::ranges::find(all_outputs, output_name, &TensorInfo::name);
    if (input == all_inputs.end() || output == all_outputs.end()) {
      const bool lacks_input = input == all_inputs.end();
      faults.add(kInvalid, "state maps inputs to outputs, but the model has no {} '{}'",
                 lacks_input ? "input" : "output", lacks_input ? input_name : output_name);
    } else if (!can_feed(output->dtype, output->shape, *input)) {
      faults.add(kInvalid, "output '{}' is {}, and cannot be the next '{}', which is {}",
                 output_name, type_text(*output), input_name, type_text(*input));
    } else {
      Pair& pair = pairs_.emplace_back(Pair{*input, std::size_t(output - all_outputs.begin())});
      for (std::size_t axis = 0; axis < input->shape.size(); ++axis) {
        pair.axes.push_back(axis_for(input->shape[axis], output->shape[axis], signature));
      }
      pair.row_axes = row_axes(pair);
      is_state[pair.output] = true;
    }
  }
  faults.throw_if_any();
  std::vector<std::string> output_names;
  for (std::size_t i = 0; i < all_outputs.size(); ++i) {
    if (is_state[i]) continue;
    output_names.push_back(outputs_.emplace_back(all_outputs[i]).name);
    output_positions_.push_back(i);
  }
  output_names_ = std::make_shared<const std::vector<std::string>>(std::move(output_names));
}

StatePairs::Axis StatePairs::axis_for(const Dim& before, const Dim& after,
                                      const Signature& signature) const {
  if (before.is_constant() || after.is_constant()) {
    return {Kind::kFixed, (before.is_constant() ? before : after).value()};
  }
  for (const Dim& size : {before, after}) {
    for (const TensorInfo& input : inputs_) {
      const auto found = std::ranges::find(input.shape, size);
      if (found == input.shape.end()) continue;
      return {Kind::kShared, 1, input.name, static_cast<int>(found - input.shape.begin())};
    }
  }
  if (grows(before, after, signature.unbound_symbols())) return {Kind::kGrowing, 0};
  const auto first = std::ranges::find_if(inputs_, [](auto& x) { return !x.shape.empty(); });
  return {Kind::kGuessed, 1, first == inputs_.end() ? "" : first->name};
}

std::vector<int> StatePairs::row_axes(const Pair& pair) const {
  std::vector<int> found;
  const int rank = static_cast<int>(pair.axes.size());
  for (int axis = 0; axis < rank; ++axis) {
    const Kind kind = pair.axes[axis].kind;
    if (kind == Kind::kShared || kind == Kind::kGuessed) found.push_back(axis);
  }
  if (!found.empty() || inputs_.empty()) return found;
  // A fixed batch is one of the input's first two axes, and comes before the state's features.
  const Shape& shape = inputs_[0].shape;
  const std::span<const Dim> leading(shape.data(), shape.size() > 2 ? 2 : !shape.empty());
  for (int axis = 0; axis < rank - (rank > 1); ++axis) {
    if (std::ranges::count(leading, pair.input.shape[axis]) != 0) found.push_back(axis);
  }
  return found;
}

std::vector<Tensor> StatePairs::without_state(const Outputs& all) const {
  std::vector<Tensor> tensors;
  tensors.reserve(output_positions_.size());
  for (const std::size_t position : output_positions_) tensors.push_back(all.at(position));
  return tensors;
}

Tensor StreamState::tensor_for(std::size_t index, const NamedTensors& inputs) const {
  const StatePairs::Pair& pair = pairs_.pairs()[index];
  std::vector<std::int64_t> shape;
  for (int i = 0; i < std::ssize(pair.axes); ++i) {
    const StatePairs::Axis& axis = pair.axes[i];
    const auto source = std::ranges::find(inputs, axis.input, &NamedTensor::name);
    // The run reports an input that is missing or misshapen.
    const bool is_given = source != inputs.end() && axis.input_axis < source->tensor.rank();
    shape.push_back(is_given ? source->tensor.dim(axis.input_axis) : axis.size);
    if (held_.empty() || !is_given || held_[index].dim(i) == shape[i]) continue;
    if (axis.kind == Kind::kGuessed && caller_chose_sizes_) continue;
    fail(kInvalid,
         "state '{}' holds {} rows, but input '{}' has {}; a new batch size needs a reset",
         pair.input.name, held_[index].dim(i), axis.input, shape[i]);
  }
  return held_.empty() ? Tensor(pair.input.dtype, shape) : held_[index];
}

NamedTensors StreamState::with_state(const NamedTensors& inputs) const {
  NamedTensors all;
  all.reserve(inputs.size() + pairs_.pairs().size());
  all.assign(inputs.begin(), inputs.end());
  for (std::size_t i = 0; i < pairs_.pairs().size(); ++i) {
    const std::string& name = pairs_.pairs()[i].input.name;
    if (std::ranges::count(inputs, name, &NamedTensor::name) != 0) {
      fail(kInvalid, "input '{}' is state, which the context keeps; change it with set_state",
           name);
    }
    all.push_back({name, tensor_for(i, inputs)});
  }
  return all;
}

void StreamState::advance(const Outputs& all) {
  std::vector<Tensor> next;
  next.reserve(pairs_.pairs().size());
  for (const StatePairs::Pair& pair : pairs_.pairs()) next.push_back(all.at(pair.output));
  held_ = std::move(next);
}

void StreamState::reset() {
  held_.clear();
  caller_chose_sizes_ = false;
}

void StreamState::reset_rows(const std::vector<std::int64_t>& rows, std::optional<int> given_axis) {
  std::vector<Tensor> next;
  for (std::size_t i = 0; i < held_.size(); ++i) {
    const StatePairs::Pair& pair = pairs_.pairs()[i];
    const int axis = row_axis(pair, given_axis);
    const Tensor& tensor = next.emplace_back(host_copy({{}, held_[i]}, pair.input.dtype));
    for (const std::int64_t row : rows) {
      if (row < 0 || row >= tensor.dim(axis)) {
        fail(kInvalid, "state '{}' has no row {}; it has {}", pair.input.name, row,
             tensor.dim(axis));
      }
      clear_row(tensor, axis, row);
    }
  }
  held_ = std::move(next);
}

Tensor StreamState::host_copy(const NamedTensor& given, DType dtype) const {
  StridedTensor view = strided(given.tensor);
  if (!is_dense(given)) view.strides = given.strides;
  if (view.device == Device{}) return convert(densify(view), dtype);
  if (is_dense(given)) return convert(to_host(given.tensor), dtype);
  queue_.begin(0);
  return to_host(queue_.densify(view, dtype));
}

NamedTensors StreamState::copy() const {
  const auto is_fixed = [](const StatePairs::Pair& pair) { return is_constant(pair.input.shape); };
  if (held_.empty()) {
    return std::ranges::all_of(pairs_.pairs(), is_fixed) ? with_state({}) : NamedTensors();
  }
  NamedTensors all = with_state({});
  for (NamedTensor& each : all) each.tensor = host_copy(each, each.tensor.dtype());
  return all;
}

void StreamState::set(const NamedTensors& state) {
  if (state.empty()) return reset();
  Faults faults;
  const auto name_of_pair = [](const StatePairs::Pair& pair) { return pair.input.name; };
  for (const NamedTensor& given : state) {
    if (std::ranges::count(pairs_.pairs(), given.name, name_of_pair) != 0) continue;
    faults.add(kInvalid, "the engine has no state '{}'; states have the names of inputs",
               given.name);
  }
  std::vector<Tensor> next;
  for (const StatePairs::Pair& pair : pairs_.pairs()) {
    const TensorInfo& input = pair.input;
    const auto given = std::ranges::find(state, input.name, &NamedTensor::name);
    if (given == state.end() || !given->tensor.defined()) {
      faults.add(kInvalid, "state '{}' is missing; expected {}", input.name, type_text(input));
    } else if (!converts(given->tensor.dtype(), input.dtype) ||
               !can_feed(input.dtype, to_shape(given->tensor.shape()), input) ||
               (!given->strides.empty() && given->strides.size() != input.shape.size())) {
      faults.add(kInvalid, "state '{}' is {}{}; expected {}", input.name,
                 name_of(given->tensor.dtype()), to_text(given->tensor.shape()), type_text(input));
    } else {
      next.push_back(host_copy(*given, input.dtype));
    }
  }
  faults.throw_if_any();
  held_ = std::move(next);
  caller_chose_sizes_ = true;
}

}  // namespace ingot::engine
