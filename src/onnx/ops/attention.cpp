// ONNX's attention operators, and what serves them.
#include "onnx/ops/attention.h"

#include <cmath>

#include "onnx/operators.h"
#include "onnx/regions.h"

namespace ingot::onnx {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();

/// `x` times the scale of attention, unless that is a number, which is returned.
float take_scale(const Attending& heads, Expr& x) {
  const Dim& width = heads.q.dim(3);
  if (heads.scale) return *heads.scale;
  if (width.is_constant()) return 1 / std::sqrt(static_cast<float>(width.value()));
  x = x / apply(Op::kSqrt, as_expr(width, x));
  return 1;
}

/// The product of each head of `x` with the matrix of its group.
Expr grouped_product(Expr x, Expr matrices) {
  const Dim& groups = matrices.dim(1);
  x.builder().require(equal(floor_mod(x.dim(1), max(groups, 1)), 0),
                      "{} query heads cannot share {} key heads", {x.dim(1), groups});
  const Dim rows = floor_div(x.dim(1), max(groups, 1)) * x.dim(2);
  return reshape(matmul(reshape(x, {x.dim(0), groups, rows, x.dim(3)}), matrices),
                 join({x.dims(0, 3), {matrices.dim(3)}}));
}

Expr heads_input(const Call& call, int index, std::string_view count) {
  const Expr x = call.floats(index, 3);
  check_length("the shape of each of Q, K and V", x.rank(), call.input(0).rank() == 3 ? 3 : 4);
  return x.rank() == 3 ? split_heads(x, call.integer(count)) : x;
}

/// A mask may be shorter than the keys; it then hides the rest.
void apply_mask(const Call& call, Attending& heads) {
  Expr mask = call.input(3, 1);
  mask = mask.dtype() == DType::kBool ? where(mask, call.scalar(heads.q.dtype(), 0), kNever)
                                      : cast(mask, heads.q.dtype());
  const Dim missing = max(heads.k.dim(2) - mask.shape().back(), 0);
  if (missing != 0 && call.opset() >= 24) {
    ir::Pad amounts{Shape(mask.rank(), 0), Shape(mask.rank(), 0)};
    amounts.after.back() = missing;
    const Expr fill = call.scalar(mask.dtype(), kNever);
    mask = call.wrap(call.builder().pad(mask.value(), fill.value(), amounts));
  }
  heads.add_bias(mask);
}

/// Causality, windows, and the lengths of a cache that is kept outside.
void limit_reach(const Call& call, Attending& heads, const Dim& past) {
  const Expr key = call.iota(heads.k.dim(2), 3, 4);
  Expr offset = call.size_scalar(past);
  if (call.has_input(6)) {
    require_shape(call.indices(6), {heads.q.dim(0)}, "nonpad_kv_seqlen");
    const Expr lengths = along_axis(call.indices(6), 0, 4);
    heads.allow_only(key < lengths);
    offset = lengths - heads.q.dim(2);
  }
  const Expr behind = call.iota(heads.q.dim(2), 2, 4) + offset - key;
  if (call.flag("is_causal") && call.has_input(6)) {
    heads.allow_only(behind >= 0);
  } else if (call.flag("is_causal")) {
    heads.causal_offset = past;
  }
  const std::int64_t left = call.integer("left_window_size", -1);
  const std::int64_t right = call.integer("right_window_size", -1);
  if (left >= 0) heads.allow_only(behind <= Dim(left));
  if (right >= 0) heads.allow_only(-behind <= Dim(right));
}

Expr exposed_stage(const Call& call, const Attending& heads) {
  const std::int64_t mode = call.integer("qk_matmul_output_mode", 0);
  if (mode < 0 || mode > 3) {
    fail(ErrorCode::kInvalidNode, "qk_matmul_output_mode is {}, expected 0 to 3", mode);
  }
  Expr stage = heads.scores();
  if (mode >= 1) stage = heads.capped(stage);
  if (mode >= 2) stage = heads.biased(stage);
  return cast(mode == 3 ? heads.weights(stage) : stage, heads.q.dtype());
}

Outputs attention(Call& call) {
  Attending heads{heads_input(call, 0, "q_num_heads"), heads_input(call, 1, "kv_num_heads"),
                  heads_input(call, 2, "kv_num_heads")};
  if (call.has("scale")) heads.scale = call.real("scale");
  heads.softcap = call.real("softcap", 0);
  Dim past = 0;
  if (call.has_input(4) || call.has_input(5)) {
    past = call.floats(4, 4).dim(2);
    heads.k = concat({call.floats(4), heads.k}, 2);
    heads.v = concat({call.floats(5), heads.v}, 2);
  }
  const Expr values = heads.v;
  heads.v = cast(values, heads.q.dtype());
  if (call.has_input(3)) apply_mask(call, heads);
  limit_reach(call, heads, past);
  Expr y = heads.result();
  if (call.input(0).rank() == 4) {
    y = move_axis(reshape(y, {y.dim(0), y.dim(1), heads.q.dim(1), values.dim(3)}), 2, 1);
  }
  if (!call.wants_output(3)) return {y, heads.k, values};
  return {y, heads.k, values, exposed_stage(call, heads)};
}

Outputs flex_attention(Call& call) {
  Attending heads{call.floats(0, 4), call.floats(1, 4), call.floats(2, 4)};
  if (call.has("scale")) heads.scale = call.real("scale");
  const DType precision = call.dtype("softmax_precision", ir::held_type(heads.q.dtype()));
  const auto modified = [&](const std::string& name, Expr x) {
    if (!call.has(name)) return x;
    Scope scope(call.scope(), nullptr);
    const Values results = scope.lower(call.graph(name), values_of({cast(x, precision)}), name);
    check_length("the list of outputs of " + name, results.size(), 1);
    scope.check_is_tensor(results[0], "the output of " + name);
    require_shape(call.wrap(results[0]), x.shape(), "the output of " + name);
    return cast(call.wrap(results[0]), x.dtype());
  };
  const Expr weights = heads.weights(modified("score_mod", heads.scores()));
  return cast(heads.mixed(modified("prob_mod", weights)), heads.v.dtype());
}

Outputs rotary_embedding(Call& call) {
  const Expr given = call.floats(0, 3);
  const Expr x = given.rank() == 3 ? split_heads(given, call.integer("num_heads")) : given;
  const std::int64_t width = call.integer("rotary_embedding_dim", 0);
  const auto table = [&](int index) {
    const Expr all = call.floats(index, 2);
    call.builder().require_equal(all.shape().back(), floor_div(width == 0 ? x.dim(3) : width, 2),
                                 "the caches' width and half of the rotated one");
    return call.has_input(3) ? gather(all, call.indices(3), 0) : all;
  };
  const Expr y = rotate(x, table(1), table(2), call.flag("interleaved"));
  return given.rank() == 3 ? join_heads(y) : y;
}

Outputs tensor_scatter(Call& call) {
  const Expr cache = call.input(0, 2);
  const Expr update = call.input(1, 2);
  const int axis = to_axis(call.integer("axis", -2), cache.rank());
  if (axis == 0) fail(ErrorCode::kInvalidNode, "axis must not be 0, which is the batch");
  check_length("the shape of the update", update.rank(), cache.rank());
  Shape shape = cache.shape();
  shape[axis] = update.dim(axis);
  require_shape(update, shape, "the update");
  call.builder().require(less(update.dim(axis), cache.dim(axis) + 1),
                         "an update of {} does not fit a cache of {}",
                         {update.dim(axis), cache.dim(axis)});
  std::vector<Expr> at = positions(update);
  if (call.has_input(2)) {
    require_shape(call.indices(2), {cache.dim(0)}, "write_indices");
    at[axis] = at[axis] + along_axis(call.indices(2), 0, cache.rank());
  }
  if (call.choice("mode", {"linear", "circular"}) == "circular") {
    at[axis] = at[axis] % cache.dim(axis);
  }
  return scatter(cache, update, at);
}

constexpr Operator kOperators[] = {
    {"Attention", 23, 7,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size "
     "scale softcap softmax_precision",
     attention},
    {"RotaryEmbedding", 23, 4, "interleaved num_heads rotary_embedding_dim", rotary_embedding},
    {"TensorScatter", 24, 3, "axis mode", tensor_scatter},
    {"ai.onnx.preview:FlexAttention", 1, 3, "prob_mod scale score_mod softmax_precision",
     flex_attention},
};

}  // namespace

void Attending::add_bias(Expr more) {
  more = cast(more, q.dtype());
  bias = bias ? *bias + more : more;
}

void Attending::allow_only(Expr mask, double penalty) {
  add_bias(where(mask, as_expr(0, q), penalty));
}

Expr Attending::result() const {
  if (softcap > 0 || sinks) {
    return cast(join_heads(mixed(weights(biased(capped(scores()))))), q.dtype());
  }
  Expr queries = q;
  const ir::Attention settings{.scale = take_scale(*this, queries),
                               .zero_masked_rows = bias.has_value(),
                               .causal = causal_offset.has_value(),
                               .causal_offset = causal_offset.value_or(0)};
  return flatten(q.wrap(q.builder().attention(queries.value(), k.value(), v.value(),
                                              bias ? bias->value() : nullptr, settings)),
                 2, 4);
}

Expr Attending::scores() const {
  Expr products = grouped_product(widened(q), move_axis(widened(k), 3, 2));
  const float factor = take_scale(*this, products);
  return products * factor;
}

Expr Attending::capped(Expr scores) const {
  return softcap > 0 ? apply(Op::kTanh, scores / softcap) * softcap : scores;
}

Expr Attending::biased(Expr scores) const {
  if (bias) scores = scores + fitting(widened(*bias), scores);
  if (!causal_offset) return scores;
  return where(positions(scores, 3) <= positions(scores, 2) + *causal_offset, scores, kNever);
}

Expr Attending::weights(Expr scores) const {
  const Dim keys = scores.dim(3);
  if (sinks) {
    const Expr column = along_axis(cast(*sinks, scores.dtype()), 1, 4);
    scores = concat({scores, broadcast(column, join({scores.dims(0, 3), {1}}))}, 3);
  }
  const Expr is_masked = equals(reduce(scores, ir::Reduce::Kind::kMax, {3}), kNever);
  return slice(where(is_masked, 0, scores.wrap(q.builder().softmax(scores.value()))), 3, 0, keys);
}

Expr Attending::mixed(Expr weights) const {
  return grouped_product(weights, cast(v, weights.dtype()));
}

Expr split_heads(Expr x, const Dim& count) {
  check_length("the shape of a tensor of heads", x.rank(), 3);
  x.builder().require(less(0, count) * equal(floor_mod(x.dim(2), max(count, 1)), 0),
                      "{} features do not split into {} heads", {x.dim(2), count});
  return move_axis(reshape(x, {x.dim(0), x.dim(1), count, floor_div(x.dim(2), count)}), 2, 1);
}

Expr join_heads(Expr x) { return flatten(move_axis(x, 1, 2), 2, 4); }

Expr repeat_heads(Expr x, const Dim& times) {
  const Shape shape = join({x.dims(0, 2), {times}, x.dims(2, x.rank())});
  return flatten(broadcast(unsqueeze(x, 2), shape), 1, 3);
}

std::optional<float> stated_scale(const Call& call) {
  return call.real("scale", 0) == 0 ? std::nullopt : std::optional(call.real("scale"));
}

Expr rotate(Expr x, Expr cos, Expr sin, bool interleaved) {
  check_length("the shape of the rotated tensor", x.rank(), 4);
  check_length("the shape of the cosines", cos.rank(), 3);
  require_shape(sin, cos.shape(), "the sines");
  const Dim& pairs = cos.dim(2);
  const Dim rest = x.dim(3) - 2 * pairs;
  x.builder().require(less(-1, rest), "{} pairs do not fit a head of {}", {pairs, x.dim(3)});
  // The two of a pair lie along an axis of their own, so that each one's partner is a view.
  const int side = interleaved ? 4 : 3;
  const Shape split = interleaved ? Shape{pairs, 2} : Shape{2, pairs};
  const Expr own = reshape(slice(x, 3, 0, 2 * pairs), join({x.dims(0, 3), split}));
  const auto spread = [&](Expr table) {
    return fitting(cast(unsqueeze(unsqueeze(table, 1), side), ir::held_type(x.dtype())), own);
  };
  const Expr signed_sin = where(equals(positions(own, side), 0), -spread(sin), spread(sin));
  const Expr turned = widened(own) * spread(cos) + widened(flip(own, side)) * signed_sin;
  const Expr y = cast(flatten(turned, 3, 5), x.dtype());
  return rest == 0 ? y : concat({y, slice(x, 3, 2 * pairs, max(rest, 0))}, 3);
}

Family attention_operators() { return {"Attention", kOperators}; }

}  // namespace ingot::onnx
