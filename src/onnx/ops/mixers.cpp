// The layers that recent language models have beside attention.
#include "onnx/operators.h"
#include "onnx/ops/attention.h"
#include "onnx/regions.h"

namespace ingot::onnx {
namespace {

using Inner = std::function<Expr(Expr)>;

Outputs causal_conv(Call& call) {
  const Expr x = call.floats(0, 3);
  const Expr weights = call.floats(1, 3);
  const std::int64_t dilation = call.integer("dilation", 1);
  if (dilation < 1) fail(ErrorCode::kInvalidNode, "dilation is {}, expected at least 1", dilation);
  const Shape state = {x.dim(0), x.dim(1), max(weights.dim(2) - 1, 0) * dilation};
  const Expr past = call.has_input(3) ? call.floats(3) : call.zeros(x.dtype(), state);
  require_shape(past, state, "past_state");
  const Expr all = concat({past, x}, 2);
  const Expr present = slice(all, 2, x.dim(2), state[2]);
  if (x.dim(2) == 0) return {x, present};
  if (!weights.dim(0).is_constant()) {
    fail(ErrorCode::kUnsupportedNodeDynamic, "the weight's shape must be constant");
  }
  Expr y =
      call.invoke("Conv", {all, weights, call.optional_input(2)},
                  {{"group", weights.dim(0).value()}, {"dilations", std::vector{dilation}}})[0];
  if (call.choice("activation", {"none", "silu", "swish"}) != "none") {
    y = call.invoke("Swish", {y})[0];
  }
  return {y, present};
}

/// The inputs of LinearAttention as float32 heads. All but `q` have the state's heads.
struct LinearHeads {
  explicit LinearHeads(const Call& call)
      : q(input(call, 0, call.integer("q_num_heads"))),
        k(input(call, 1, call.integer("kv_num_heads"))),
        v(input(call, 2, call.integer(call.flag("v_num_heads") ? "v_num_heads" : "kv_num_heads"))) {
    const Dim& count = v.dim(1);
    if (call.flag("v_num_heads")) {
      q = repeat_heads(q, floor_div(count, q.dim(1)));
      k = repeat_heads(k, floor_div(count, k.dim(1)));
    }
    require_shape(k, {q.dim(0), count, q.dim(2), q.dim(3)}, "the key, as heads,");
    require_shape(v, {q.dim(0), count, q.dim(2), v.dim(3)}, "the value, as heads,");
    const std::string rule =
        call.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
    if (rule.starts_with("gated")) decay = fitting(apply(Op::kExp, input(call, 4, count)), k);
    if (rule.ends_with("delta")) beta = fitting(input(call, 5, call.floats(5, 3).dim(2)), v);
  }

  static Expr input(const Call& call, int index, const Dim& count) {
    return split_heads(cast(call.floats(index), DType::kFloat32), count);
  }

  /// From the state [batch, heads, key width, value width] to the next, and the token's result.
  Exprs step(Expr trip, Expr state, const Inner& inner) const {
    const auto now = [&](Expr all) { return gather(inner(all), trip, 2); };
    if (decay) state = state * unsqueeze(now(*decay), 3);
    Expr value = unsqueeze(now(v), 2);
    if (beta) value = unsqueeze(now(*beta), 2) * (value - matmul(unsqueeze(now(k), 2), state));
    state = state + unsqueeze(now(k), 3) * value;
    const Shape grouped = {q.dim(0), v.dim(1), floor_div(q.dim(1), v.dim(1)), q.dim(3)};
    return {state, flatten(matmul(reshape(now(q), grouped), state), 1, 4)};
  }

  Expr q;
  Expr k;
  Expr v;
  std::optional<Expr> decay;
  std::optional<Expr> beta;
};

Outputs linear_attention(Call& call) {
  const LinearHeads heads(call);
  const Shape shape = {heads.q.dim(0), heads.v.dim(1), heads.q.dim(3), heads.v.dim(3)};
  const DType dtype = call.input(0).dtype();
  const Expr first = call.has_input(3) ? call.floats(3) : call.zeros(dtype, shape);
  require_shape(first, shape, "past_state");
  const auto step = [&](Expr trip, const Exprs& carried, const Inner& inner) {
    Exprs results = heads.step(trip, carried[0], inner);
    if (call.wants_output(2)) results.push_back(results[0]);
    return results;
  };
  const Exprs results = repeat(call.scope(), heads.q.dim(2), {cast(first, DType::kFloat32)}, step);
  const std::optional<float> scale = stated_scale(call);
  const Expr y = scale ? results[1] * *scale
                       : results[1] / apply(Op::kSqrt, as_expr(heads.q.dim(3), results[1]));
  Exprs outputs = {cast(move_axis(y, 0, 1), dtype), cast(results[0], first.dtype())};
  if (call.wants_output(2)) outputs.push_back(cast(move_axis(results[2], 0, 1), first.dtype()));
  return outputs;
}

Expr sorting_order(Expr list) {
  return list.wrap(list.builder().top_k(list.value(), list.dim(0), false).output(1));
}

/// Sorts the rows by group, so that each group is one product.
Outputs grouped_matmul(Call& call) {
  const Expr x = call.floats(0);
  const Expr weights = call.flag("transB") ? move_axis(call.floats(1, 3), 2, 1) : call.floats(1, 3);
  const Expr indices = call.indices(2);
  check_length("the input's shape", x.rank(), 2);
  check_length("the shape of group_indices", indices.rank(), 2);
  require_shape(weights, {weights.dim(0), x.dim(1), weights.dim(2)}, "the weights");
  require_shape(indices, {x.dim(0), indices.dim(1)}, "group_indices");
  const Expr groups = flatten(indices, 0, 2);
  const Expr order = sorting_order(groups);
  const Expr rows = gather(x, order / max(indices.dim(1), 1), 0);
  const auto step = [&](Expr trip, const Exprs& carried, const Inner& inner) -> Exprs {
    const Expr members = cast(equals(inner(groups), trip), DType::kInt64);
    const Expr total = reduce(members, ir::Reduce::Kind::kSum, {0});
    const Dim count = trip.builder().read_sizes(total.value(), {})[0];
    const Dim group = trip.builder().read_sizes(trip.value(), {})[0];
    const Expr own = slice(inner(rows), 0, carried[0].dim(0), count);
    return {concat({carried[0], matmul(own, pick(inner(weights), 0, group))}, 0)};
  };
  const Expr none = call.zeros(x.dtype(), {0, weights.dim(2)});
  const Expr sorted = repeat(call.scope(), weights.dim(0), {none}, step)[0];
  call.builder().require(equal(sorted.dim(0), groups.dim(0)),
                         "a group index is outside the {} groups", {weights.dim(0)});
  const Expr y = gather(sorted, reshape(sorting_order(order), indices.shape()), 0);
  return call.has_input(3) ? y + gather(call.floats(3, 2), indices, 0) : y;
}

constexpr Operator kOperators[] = {
    {"CausalConvWithState", 27, 4, "activation dilation", causal_conv},
    {"GroupedMatMul", 29, 4, "transB", grouped_matmul},
    {"LinearAttention", 27, 6, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
     linear_attention},
};

}  // namespace

Family mixer_operators() { return {"Linear attention and experts", kOperators}; }

}  // namespace ingot::onnx
