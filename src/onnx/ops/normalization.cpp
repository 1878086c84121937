// Normalisations, the softmax family included.
#include "onnx/operators.h"

namespace ingot::onnx {
namespace {

using Kind = ir::Reduce::Kind;

constexpr float kEpsilon = 1e-5F;

/// The function works along the last axis.
template <Expr (*Rows)(Expr)>
Outputs along_rows(Call& call) {
  const Expr x = call.floats(0);
  const bool joins_later_axes = call.opset() < 13;
  const int axis = to_axis(call.integer("axis", joins_later_axes ? 1 : -1), x.rank());
  if (joins_later_axes) return reshape(Rows(flatten(x, axis, x.rank())), x.shape());
  return move_axis(Rows(move_axis(x, axis, x.rank() - 1)), x.rank() - 1, axis);
}

Expr softmax(Expr x) { return x.wrap(x.builder().softmax(x.value())); }

Expr log_softmax(Expr x) {
  const Expr y = x.wrap(x.builder().softmax(widened(x).value(), true));
  // The logarithm of a sum near 1 has lost its digits, so a row's dominant class, if it has one,
  // is found from the probabilities of the others.
  const Expr is_dominant = y > -0.5;
  const Expr others = reduce(where(is_dominant, 0, apply(Op::kExp, y)), Kind::kSum, {x.rank() - 1});
  return cast(where(is_dominant, apply(Op::kLog1p, -others), y), x.dtype());
}

Expr hardmax(Expr x) {
  const int last = x.rank() - 1;
  return cast(equals(positions(x, last), reduce(x, Kind::kArgMax, {last})), x.dtype());
}

/// Over the axes from `first` on.
Expr normalize(const Call& call, Expr x, int first, bool center = true) {
  const ir::Normalize settings{call.real("epsilon", kEpsilon), center};
  const Expr rows = flatten(x, first, x.rank());
  return reshape(x.wrap(x.builder().normalize(rows.value(), settings)), x.shape());
}

Outputs layer_normalization(Call& call) {
  const Expr x = call.floats(0);
  const int axis = to_axis(call.integer("axis", -1), x.rank());
  Expr y = normalize(call, x, axis) * fitting(call.floats(1), x);
  if (call.has_input(2)) y = y + fitting(call.floats(2), x);
  if (!call.wants_output(1) && !call.wants_output(2)) return y;

  const std::vector<int> axes = axis_range(axis, x.rank());
  const Expr mean = reduce(widened(x), Kind::kMean, axes);
  const Expr centered = widened(x) - mean;
  const Expr variance = reduce(centered * centered, Kind::kMean, axes);
  const Expr inverse = 1 / apply(Op::kSqrt, variance + call.real("epsilon", kEpsilon));
  const DType stash = call.dtype("stash_type", DType::kFloat32);
  return {y, cast(mean, stash), cast(inverse, stash)};
}

Outputs rms_normalization(Call& call) {
  const Expr x = call.floats(0);
  const Expr gain = fitting(call.floats(1), x);
  const int axis = to_axis(call.integer("axis", -1), x.rank());
  return cast(normalize(call, x, axis, false), gain.dtype()) * gain;
}

/// A value for each position along axis 1 of `x`, in its type.
Expr per_channel(const Call& call, int index, Expr x) {
  const Expr values = call.floats(index);
  require_shape(values, {x.dim(1)}, fmt::format("input {}", index));
  return along_axis(cast(values, x.dtype()), 1, x.rank());
}

Outputs batch_normalization(Call& call) {
  if (call.flag("training_mode") || call.wants_output(1)) {
    fail(ErrorCode::kUnsupportedNodeAttr, "training mode is not supported; export in eval mode");
  }
  const Expr given = call.floats(0, 1);
  const Expr x = widened(given.rank() == 1 ? unsqueeze(given, 1) : given);
  const auto statistic = [&](int index) {
    if (call.flag("spatial", true)) return per_channel(call, index, x);
    return cast(fitting(call.floats(index), x), x.dtype());
  };
  const Expr gain = statistic(1) / apply(Op::kSqrt, statistic(4) + call.real("epsilon", kEpsilon));
  const Expr y = x * gain + (statistic(2) - statistic(3) * gain);
  return reshape(cast(y, given.dtype()), given.shape());
}

Outputs instance_normalization(Call& call) {
  const Expr x = call.floats(0, 2);
  return normalize(call, x, 2) * per_channel(call, 1, x) + per_channel(call, 2, x);
}

Outputs group_normalization(Call& call) {
  const Expr x = call.floats(0, 2);
  const Dim groups = call.integer("num_groups");
  call.builder().require(less(0, groups) * equal(floor_mod(x.dim(1), max(groups, 1)), 0),
                         "{} channels do not split into {} groups", {x.dim(1), groups});
  const Dim length = floor_div(x.dim(1), groups) * element_count(x.dims(2, x.rank()));
  Expr y = normalize(call, reshape(x, {x.dim(0), groups, length}), 2);
  // Until opset 21, the gain and the bias were per group.
  if (call.opset() >= 21) y = reshape(y, x.shape());
  return reshape(y * per_channel(call, 1, y) + per_channel(call, 2, y), x.shape());
}

Outputs lp_normalization(Call& call) {
  const Expr x = widened(call.floats(0));
  const int axis = to_axis(call.integer("axis", -1), x.rank());
  const std::int64_t p = call.integer("p", 2);
  if (p != 1 && p != 2) fail(ErrorCode::kInvalidNode, "p is {}, expected 1 or 2", p);
  const Expr sum = reduce(p == 1 ? apply(Op::kAbs, x) : x * x, Kind::kSum, {axis});
  const Expr norm = p == 1 ? sum : apply(Op::kSqrt, sum);
  return cast(where(equals(norm, 0), 0, x / norm), call.input(0).dtype());
}

Outputs mean_variance_normalization(Call& call) {
  const Expr x = widened(call.floats(0));
  std::vector<int> axes = to_axes(call.integers("axes", {{0, 2, 3}}), x.rank());
  if (axes.empty()) axes = axis_range(0, x.rank());
  const Expr centered = x - reduce(x, Kind::kMean, axes);
  const Expr deviation = apply(Op::kSqrt, reduce(centered * centered, Kind::kMean, axes));
  return cast(centered / (deviation + call.real("epsilon", 1e-9F)), call.input(0).dtype());
}

Outputs local_response_normalization(Call& call) {
  const Expr x = widened(call.floats(0, 2));
  const std::int64_t size = call.integer("size");
  if (size < 1) fail(ErrorCode::kInvalidNode, "size is {}, expected at least 1", size);
  // Seen as [batch, channels, rest], the channels are a pool's one spatial axis.
  const ir::Pool pool{ir::Pool::Kind::kMeanWithPadding,
                      {{size}, {1}, {1}, {(size - 1) / 2}, {size / 2}}};
  const Expr squares = flatten(x * x, 2, x.rank());
  const Expr mean = reshape(call.wrap(call.builder().pool(squares.value(), pool)), x.shape());
  const Expr base = mean * call.real("alpha", 1e-4F) + call.real("bias", 1);
  return cast(x / apply(Op::kPow, base, call.real("beta", 0.75F)), call.input(0).dtype());
}

constexpr Operator kOperators[] = {
    {"BatchNormalization", 1, 5, "epsilon momentum spatial training_mode is_test consumed_inputs",
     batch_normalization, "Not in training mode."},
    {"GroupNormalization", 18, 3, "epsilon num_groups stash_type", group_normalization},
    {"Hardmax", 1, 1, "axis", along_rows<hardmax>},
    {"InstanceNormalization", 1, 3, "epsilon", instance_normalization},
    {"LRN", 1, 1, "alpha beta bias size", local_response_normalization},
    // ONNX Runtime's optimiser writes it into models older than its own opset, 17.
    {"LayerNormalization", 1, 3, "axis epsilon stash_type", layer_normalization},
    {"LogSoftmax", 1, 1, "axis", along_rows<log_softmax>},
    {"LpNormalization", 1, 1, "axis p", lp_normalization},
    {"MeanVarianceNormalization", 9, 1, "axes epsilon", mean_variance_normalization},
    {"RMSNormalization", 23, 2, "axis epsilon stash_type", rms_normalization},
    {"Softmax", 1, 1, "axis", along_rows<softmax>},
};

}  // namespace

Family normalization_operators() { return {"Normalisation", kOperators}; }

}  // namespace ingot::onnx
