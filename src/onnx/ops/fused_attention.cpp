// The attention operators that ONNX Runtime's optimiser and model builder write.
#include "onnx/operators.h"
#include "onnx/ops/attention.h"

namespace ingot::onnx {
namespace {

constexpr ErrorCode kUnsupported = ErrorCode::kUnsupportedNodeAttr;

void refuse_flags(const Call& call, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (call.flag(name)) fail(kUnsupported, "{} is not supported", name);
  }
}

/// Lengths, ends and then starts, or ones for the keys that count.
void apply_key_mask(const Call& call, Attending& heads, Expr mask) {
  const Dim& batch = heads.q.dim(0);
  const float penalty = call.real("mask_filter_value", -10000);
  if (mask.rank() == 2 || mask.rank() == 3) {
    return heads.allow_only(unsqueeze(mask.rank() == 2 ? unsqueeze(mask, 1) : mask, 1) > 0,
                            penalty);
  }
  check_length("the shape of the mask", mask.rank(), 1);
  const Expr key = call.iota(heads.k.dim(2), 3, 4);
  const auto bound = [&](const Dim& first) {
    return along_axis(slice(mask, 0, first, batch), 0, 4);
  };
  const Dim has_starts = equal(mask.dim(0), 2 * batch);
  call.builder().require(has_starts + equal(mask.dim(0), batch),
                         "the mask has {} entries, expected one or two for each of {} rows",
                         {mask.dim(0), batch});
  heads.allow_only((key < bound(0)) & (key >= bound(has_starts * batch) * has_starts), penalty);
}

/// `projected` holds the queries, keys and values side by side.
Outputs self_attention(const Call& call, Expr projected, int mask, int past,
                       const std::optional<Expr>& bias) {
  refuse_flags(call, {"do_rotary", "past_present_share_buffer"});
  const Shape widths = call.has("qkv_hidden_sizes") ? to_shape(call.integers("qkv_hidden_sizes"))
                                                    : Shape(3, floor_div(projected.dim(2), 3));
  check_length("qkv_hidden_sizes", widths.size(), 3);
  const std::vector<Expr> parts = split_into(call, projected, 2, widths);
  const Dim count = call.integer("num_heads");
  Attending heads{split_heads(parts[0], count), split_heads(parts[1], count),
                  split_heads(parts[2], count), stated_scale(call)};
  std::optional<Expr> present;
  if (call.has_input(past) || call.wants_output(1)) {
    present = concat({unsqueeze(heads.k, 0), unsqueeze(heads.v, 0)}, 0);
    if (call.has_input(past)) present = concat({call.floats(past, 5), *present}, 3);
    heads.k = pick(*present, 0, 0);
    heads.v = pick(*present, 0, 1);
  }
  if (call.has_input(mask)) apply_key_mask(call, heads, call.indices(mask));
  if (bias) heads.add_bias(*bias);
  if (call.flag("unidirectional")) heads.causal_offset = heads.k.dim(2) - heads.q.dim(2);
  if (!present) return heads.result();
  return {heads.result(), *present};
}

Outputs projecting_attention(Call& call) {
  Expr projected = matmul(call.floats(0, 3), call.floats(1, 2));
  if (call.has_input(2)) projected = projected + call.floats(2);
  return self_attention(call, projected, 3, 4, call.optional_input(5));
}

Outputs quantized_attention(Call& call) {
  const Expr sums = call.invoke(
      "MatMulInteger",
      {call.input(0, 3), call.input(1, 2), call.optional_input(6), call.optional_input(7)})[0];
  const Expr bias = call.floats(2);
  const Expr projected = cast(sums, bias.dtype()) * (call.floats(3) * call.floats(4)) + bias;
  return self_attention(call, projected, 5, 8, std::nullopt);
}

/// Q, K and V may be apart or packed, and K and V may already be heads, which take no bias.
Attending unpack_heads(const Call& call) {
  const Dim count = call.integer("num_heads");
  std::vector<Expr> parts;
  for (int index = 0; parts.size() < 3; ++index) {
    const Expr x = call.floats(index, 3);
    if (x.rank() < 5) {
      parts.push_back(x);
      continue;
    }
    require_shape(x, {x.dim(0), x.dim(1), count, 3 - index, x.dim(4)}, "the packed input");
    for (const int part : axis_range(index, 3)) {
      parts.push_back(flatten(pick(x, 3, part - index), 2, 4));
    }
  }
  Dim first = 0;
  for (Expr& part : parts) {
    if (part.rank() == 4) continue;
    if (call.has_input(3)) {
      const Expr bias = call.floats(3, 1);
      call.builder().require(less(first + part.dim(2), bias.dim(0) + 1),
                             "the bias has only {} entries", {bias.dim(0)});
      part = part + slice(bias, 0, first, part.dim(2));
    }
    first = first + part.dim(2);
    part = split_heads(part, count);
  }
  return {parts[0], parts[1], parts[2], stated_scale(call)};
}

Outputs multi_head_attention(Call& call) {
  if (call.has_input(8) || call.has_input(9)) {
    fail(ErrorCode::kUnsupportedNodeInput, "a past that shares its buffer is not supported");
  }
  Attending heads = unpack_heads(call);
  Dim past = 0;
  if (call.has_input(6)) {
    past = call.floats(6, 4).dim(2);
    heads.k = concat({call.floats(6), heads.k}, 2);
    heads.v = concat({call.floats(7), heads.v}, 2);
  }
  if (call.has_input(4)) apply_key_mask(call, heads, call.indices(4));
  if (call.has_input(5)) heads.add_bias(call.floats(5));
  if (call.flag("unidirectional")) heads.causal_offset = past;
  if (!call.wants_output(3)) return {heads.result(), heads.k, heads.v};
  return {heads.result(), heads.k, heads.v, cast(heads.biased(heads.scores()), heads.q.dtype())};
}

/// `places` is [batch or 1, length]. The tables are the input `first` and the next.
Expr rotate_at(const Call& call, Expr x, Expr places, int first, bool interleaved) {
  const auto table = [&](int index) {
    const Expr rows = gather(call.floats(index, 2), places, 0);
    const std::int64_t width = call.integer("rotary_embedding_dim", 0);
    return width <= 0 ? rows : slice(rows, 2, 0, min(width / 2, rows.dim(2)));
  };
  return rotate(x, table(first), table(first + 1), interleaved);
}

/// One position stands for the first of a run.
Expr places_from(const Call& call, Expr given, const Dim& length) {
  if (given.rank() == 2) return given;
  return call.iota(length, 1, 2) + as_scalar(given, "position_ids");
}

Outputs rotary_embedding(Call& call) {
  refuse_flags(call, {"is_packed_batching"});
  if (call.real("scale", 1) != 1) fail(kUnsupported, "a scale other than 1 is not supported");
  const Expr given = call.floats(0, 3);
  Dim count = call.integer("num_heads", 0);
  if (count == 0) count = floor_div(given.dim(2), max(2 * call.floats(2, 2).dim(1), 1));
  const Expr x = given.rank() == 3 ? split_heads(given, count) : given;
  const Expr y =
      rotate_at(call, x, places_from(call, call.indices(1), x.dim(2)), 2, call.flag("interleaved"));
  return given.rank() == 3 ? join_heads(y) : y;
}

Attending grouped_heads(const Call& call) {
  const Dim count = call.integer("num_heads");
  const Dim groups = call.integer("kv_num_heads");
  if (call.has_input(1)) {
    return {split_heads(call.floats(0), count), split_heads(call.floats(1), groups),
            split_heads(call.floats(2), groups)};
  }
  const std::vector<Expr> parts =
      split_into(call, split_heads(call.floats(0), count + 2 * groups), 1, {count, groups, groups});
  return {parts[0], parts[1], parts[2]};
}

/// Each row keeps its first `kept` positions of the past; then come the new ones, and zeros.
Expr write_after(const Call& call, Expr past, Expr fresh, Expr kept, const Dim& length) {
  const Expr zeros = call.zeros(fresh.dtype(), {fresh.dim(0), fresh.dim(1), 1, fresh.dim(3)});
  const Expr all = concat({past, fresh, zeros}, 2);
  const Expr place = call.iota(length, 2, 3);
  const Expr source = where(place < kept, place, minimum(place - kept, fresh.dim(2)) + past.dim(2));
  const Expr head = call.iota(all.dim(0), 0, 3) * all.dim(1) + call.iota(all.dim(1), 1, 3);
  return gather(flatten(all, 0, 3), head * all.dim(2) + source, 0);
}

/// The position of the first query in each row.
Expr first_positions(const Call& call, const Attending& heads, const Dim& total) {
  const Expr last = flatten(call.indices(5), 0, call.indices(5).rank());
  require_shape(last, {heads.q.dim(0)}, "seqlens_k");
  // A first prompt starts at zero even in the rows that are padded.
  return maximum(last + 1 - heads.q.dim(2), 0) * (1 - equal(total, heads.q.dim(2)));
}

void require_full_rows(const Call& call, Expr first, const Dim& past) {
  const Expr gap = reduce(apply(Op::kAbs, first - past), ir::Reduce::Kind::kSum, {0});
  call.builder().require(equal(call.size(gap, "a gap"), 0),
                         "seqlens_k must give every row the cache's past of {}", {past});
}

Outputs group_query_attention(Call& call) {
  refuse_flags(call, {"qk_output"});
  Attending heads = grouped_heads(call);
  heads.scale = stated_scale(call);
  heads.softcap = call.real("softcap", 0);
  const Dim length = heads.q.dim(2);
  const Dim total = call.not_negative(call.size(call.indices(6), "the total length"), "a length");
  const Expr first = first_positions(call, heads, total);
  const auto past_or_empty = [&](int index, Expr fresh) {
    return call.has_input(index) ? call.floats(index, 4) : slice(fresh, 2, 0, 0);
  };
  const Dim past = past_or_empty(3, heads.k).dim(2);
  if (call.flag("do_rotary")) {
    const Expr places = call.has_input(9) ? places_from(call, call.indices(9), length)
                                          : unsqueeze(first, 1) + call.iota(length, 1, 2);
    heads.q = rotate_at(call, heads.q, places, 7, call.flag("rotary_interleaved"));
    heads.k = rotate_at(call, heads.k, places, 7, call.flag("rotary_interleaved"));
  }
  const bool appends = call.has(kAppendsAttribute);
  const auto cached = [&](int index, Expr fresh) {
    if (appends) return concat({past_or_empty(index, fresh), fresh}, 2);
    return write_after(call, past_or_empty(index, fresh), fresh, along_axis(first, 0, 3),
                       max(total, past));
  };
  heads.k = cached(3, heads.k);
  heads.v = cached(4, heads.v);

  const Expr behind =
      along_axis(first, 0, 4) + call.iota(length, 2, 4) - call.iota(heads.k.dim(2), 3, 4);
  if (appends) {
    if (call.flag(kAppendsAttribute)) require_full_rows(call, first, past);
    heads.causal_offset = past;
  } else {
    heads.allow_only(behind >= 0);
  }
  if (const std::int64_t window = call.integer("local_window_size", -1); window >= 0) {
    heads.allow_only(behind < Dim(window));
  }
  if (call.has_input(10)) {
    const Expr bias = call.floats(10, 4);
    const Expr key = minimum(call.iota(heads.k.dim(2)), bias.dim(3) - 1);
    heads.add_bias(gather(bias, key, 3));
  }
  if (call.integer("smooth_softmax", 0) == 1) heads.sinks = call.list({0});
  if (call.has_input(11)) heads.sinks = call.floats(11);
  return {heads.result(), heads.k, heads.v};
}

constexpr std::string_view kSelfAttention =
    "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
    "rotary_embedding_dim scale unidirectional";
constexpr std::string_view kSelfLimits = "No `do_rotary`, shared past buffer or 4-D mask.";

constexpr Operator kOperators[] = {
    {"com.microsoft:Attention", 1, 7, kSelfAttention, projecting_attention, kSelfLimits},
    {"com.microsoft:GroupQueryAttention", 1, 12,
     "do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved scale "
     "smooth_softmax softcap",
     group_query_attention, "No `qk_output` or quantised cache."},
    {"com.microsoft:MultiHeadAttention", 1, 10, "mask_filter_value num_heads scale unidirectional",
     multi_head_attention, "No shared past buffer."},
    {"com.microsoft:QAttention", 1, 9, kSelfAttention, quantized_attention, kSelfLimits},
    {"com.microsoft:RotaryEmbedding", 1, 4,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale", rotary_embedding,
     "No packed batches."},
};

}  // namespace

Family fused_attention_operators() { return {"ONNX Runtime's attention", kOperators}; }

}  // namespace ingot::onnx
