// What the attention operators share. Heads are [batch, heads, length, width] unless stated.
#pragma once

#include <limits>
#include <optional>

#include "onnx/call.h"

namespace ingot::onnx {

struct Attending {
  /// Adds to the scores, with broadcasting.
  void add_bias(Expr more);
  /// Adds `penalty` to the scores where the mask is false.
  void allow_only(Expr mask, double penalty = -std::numeric_limits<double>::infinity());

  /// As [batch, length, heads * width]. Without `softcap` or `sinks`, it is one primitive.
  Expr result() const;

  // The same in stages, each [batch, heads, queries, keys], for operators that expose one.

  Expr scores() const;
  Expr capped(Expr scores) const;
  Expr biased(Expr scores) const;
  Expr weights(Expr scores) const;
  /// As heads.
  Expr mixed(Expr weights) const;

  Expr q;
  Expr k;
  Expr v;
  /// Absent for one over the root of the width.
  std::optional<float> scale = {};
  float softcap = 0;
  std::optional<Expr> bias = {};
  /// For each head, the score of one more key, whose value is zero.
  std::optional<Expr> sinks = {};
  /// Query s sees the keys up to s plus this.
  std::optional<Dim> causal_offset = {};
};

/// [batch, length, count * width] as heads, and back.
Expr split_heads(Expr x, const Dim& count);
Expr join_heads(Expr x);
/// Each head `times` over, side by side.
Expr repeat_heads(Expr x, const Dim& times);
/// The node's `scale`, unless it is missing or zero.
std::optional<float> stated_scale(const Call& call);

/// Turns pairs among the first features of each head. `cos` and `sin` are [batch or 1, length,
/// pairs].
Expr rotate(Expr x, Expr cos, Expr sin, bool interleaved);

}  // namespace ingot::onnx
