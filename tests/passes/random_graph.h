// Seeded random graphs, with odd and symbolic sizes, broadcasts and values used twice. Their values
// stay near 1, so that an implementation can be judged by its relative error.
#pragma once

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "support/graphs.h"
#include "support/tensors.h"

namespace ingot::test {

class RandomGraph {
 public:
  explicit RandomGraph(std::uint64_t seed, int steps = 12) : random_(seed) {
    sizes_ = {1, 2, 3, 4, 5, 6, 8};
    Shape shape;
    for (int axis = between(2, 4); axis > 0; --axis) {
      const bool is_symbol = one_in(4);
      if (is_symbol) sizes_.push_back(g_.input_size("n" + std::to_string(axis)));
      shape.push_back(is_symbol ? sizes_.back() : any(sizes_));
    }
    values_.push_back(g_.input(kFloat, shape));
    for (int step = 0; step < steps; ++step) {
      Value* x = one_in(4) ? any(values_) : values_.back();
      Value* y = grow(x);
      if (y && y->rank() >= 1 && y->rank() <= 5 && largest_count(y) <= kMostElements) {
        values_.push_back(y);
      }
    }
    g_.graph().outputs = {values_.back()};
    if (one_in(3)) g_.graph().outputs.push_back(any(values_));
  }

  const ir::Graph& graph() const { return g_.graph(); }

  /// Each seed gives other values, and other sizes to the symbols.
  std::vector<Tensor> inputs(std::uint64_t seed) const {
    Random random(seed);
    SymbolValues symbols(graph().symbols->symbols().size());
    for (std::int64_t& size : symbols) size = random.integer(1, kLargestSymbol);
    std::vector<Tensor> tensors;
    for (const auto& input : graph().inputs) {
      const double most = input->dtype == DType::kInt64 ? 0 : 1;
      tensors.push_back(random_tensor(input->dtype, evaluate(input->shape, symbols),
                                      random.integer(0, INT32_MAX), -1, most));
    }
    return tensors;
  }

 private:
  using Op = ir::Op;
  using Value = ir::Value;
  static constexpr DType kFloat = DType::kFloat32;
  static constexpr std::int64_t kLargestSymbol = 5;
  static constexpr std::int64_t kMostElements = 3000;

  int between(int least, int most) { return static_cast<int>(random_.integer(least, most)); }
  bool one_in(int count) { return between(1, count) == 1; }
  int any_axis(const Value* x) { return between(0, x->rank() - 1); }
  template <class T>
  T any(const std::vector<T>& choices) {
    return choices[between(0, static_cast<int>(choices.size()) - 1)];
  }
  std::int64_t largest_count(const Value* x) const {
    return element_count(x->shape).evaluate(
        SymbolValues(graph().symbols->symbols().size(), kLargestSymbol));
  }

  Value* weights(const Shape& shape, double bound = 1) {
    return g_.constant(
        random_tensor(kFloat, evaluate(shape, {}), between(0, INT32_MAX - 1), -bound, bound));
  }
  Value* literal(double value) { return g_.scalar(kFloat, value); }
  Shape with_some_ones(Shape shape) {
    for (Dim& size : shape) size = one_in(3) ? 1 : size;
    return shape;
  }
  /// An earlier value, a constant or a new input.
  Value* value_of(const Shape& shape) {
    for (Value* earlier : values_) {
      if (earlier->shape == shape && one_in(2)) return earlier;
    }
    return is_constant(shape) && one_in(2) ? weights(shape) : g_.input(kFloat, shape);
  }
  Value* condition_for(const Value* x) {
    if (one_in(2)) return g_.input(DType::kBool, with_some_ones(x->shape));
    const int axis = any_axis(x);
    return g_.apply(Op::kLess,
                    {g_.iota(x->shape[axis], axis, x->rank()), g_.size_scalar(between(0, 3))});
  }

  Value* grow(Value* x) {
    using Step = Value* (RandomGraph::*)(Value*);
    static const std::vector<Step> kSteps = {
        &RandomGraph::unary,     &RandomGraph::unary,     &RandomGraph::binary,
        &RandomGraph::binary,    &RandomGraph::binary,    &RandomGraph::transpose,
        &RandomGraph::transpose, &RandomGraph::reshape,   &RandomGraph::reshape,
        &RandomGraph::slice,     &RandomGraph::broadcast, &RandomGraph::concat,
        &RandomGraph::pad,       &RandomGraph::gather,    &RandomGraph::fetch,
        &RandomGraph::reduce,    &RandomGraph::rows,      &RandomGraph::linear,
        &RandomGraph::linear,    &RandomGraph::window,    &RandomGraph::attention};
    return (this->*any(kSteps))(x);
  }

  Value* unary(Value* x) {
    if (one_in(4)) return g_.apply(Op::kMax, {x, literal(-0.25)});
    if (one_in(4)) return g_.apply(Op::kMul, {x, g_.apply(Op::kSigmoid, {x})});
    if (one_in(4)) return g_.apply(Op::kMul, {literal(0.75), x});
    return g_.apply(any<Op>({Op::kNeg, Op::kAbs, Op::kTanh, Op::kSigmoid, Op::kGelu}), {x});
  }

  Value* binary(Value* x) {
    Value* other = value_of(one_in(2) ? x->shape : with_some_ones(x->shape));
    if (one_in(4)) other = unary(other);
    if (one_in(6)) {
      const int axis = any_axis(x);
      other = g_.apply(Op::kSin, {g_.cast(g_.iota(x->shape[axis], axis, x->rank()), kFloat)});
    }
    if (one_in(6)) return g_.apply(Op::kSelect, {condition_for(x), x, other});
    if (one_in(2)) std::swap(x, other);
    return g_.apply(any<Op>({Op::kAdd, Op::kAdd, Op::kMul, Op::kMin}), {x, other});
  }

  Value* transpose(Value* x) {
    std::vector<int> order(x->rank());
    std::iota(order.begin(), order.end(), 0);
    for (int axis = 1; axis < x->rank(); ++axis) std::swap(order[axis], order[between(0, axis)]);
    return g_.transpose(x, order);
  }

  Value* reshape(Value* x) {
    Shape shape = x->shape;
    for (int change = between(1, 2); change > 0; --change) {
      const int axis = between(0, static_cast<int>(shape.size()) - 1);
      const Dim factor = between(1, 3);
      if (axis > 0 && one_in(2)) {
        shape[axis - 1] = shape[axis - 1] * shape[axis];
        shape.erase(shape.begin() + axis);
      } else if (const std::optional<Dim> rest = exact_div(shape[axis], factor)) {
        shape[axis] = *rest;
        shape.insert(shape.begin() + axis + between(0, 1), factor);
      }
    }
    return g_.reshape(x, shape);
  }

  Value* slice(Value* x) {
    const int axis = any_axis(x);
    const Dim size = x->shape[axis];
    const Dim step = between(1, 2);
    if (one_in(3)) return g_.slice_axis(x, axis, size - 1, ceil_div(size, step), -step);
    const Dim start = floor_div(size, between(2, 4));
    return g_.slice_axis(x, axis, start, one_in(4) ? 1 : ceil_div(size - start, step), step);
  }

  Value* broadcast(Value* x) {
    Shape shape = x->shape;
    if (one_in(3)) shape.insert(shape.begin(), 1);
    for (Dim& size : shape) size = size == 1 ? any(sizes_) : size;
    return g_.broadcast(x, shape);
  }

  Value* concat(Value* x) {
    const int axis = any_axis(x);
    std::vector<Value*> parts{x};
    for (int count = between(1, 2); count > 0; --count) {
      Shape shape = x->shape;
      shape[axis] = any(sizes_);
      parts.insert(one_in(2) ? parts.begin() : parts.end(), one_in(3) ? unary(x) : value_of(shape));
    }
    return g_.concat(parts, axis);
  }

  Value* pad(Value* x) {
    ir::Pad amounts;
    for (int axis = 0; axis < x->rank(); ++axis) {
      amounts.before.emplace_back(one_in(3) ? between(1, 2) : 0);
      amounts.after.emplace_back(one_in(3) ? 1 : 0);
    }
    return g_.pad(x, literal(one_in(2) ? 0 : 0.5), amounts);
  }

  /// The indices are -1 and 0, which lie within any axis.
  Value* gather(Value* x) {
    Shape shape;
    for (int rank = between(0, 2); rank > 0; --rank) shape.emplace_back(between(1, 3));
    Value* indices = one_in(2) ? g_.input(DType::kInt64, shape)
                               : g_.constant(random_tensor(DType::kInt32, evaluate(shape, {}),
                                                           between(0, 999), -1, 0));
    return g_.gather(x, indices, any_axis(x));
  }

  /// Repeats each element along an axis, as a nearest-neighbour resize does, or shifts them.
  Value* fetch(Value* x) {
    const int changed = any_axis(x);
    const bool shifts = one_in(2);
    std::vector<Value*> position;
    for (int axis = 0; axis < x->rank(); ++axis) {
      Value* index = g_.iota(x->shape[axis] * (axis == changed ? 2 : 1), axis, x->rank());
      if (axis == changed)
        index = g_.apply(shifts ? Op::kSub : Op::kDiv, {index, g_.size_scalar(shifts ? 1 : 2)});
      position.push_back(index);
    }
    return g_.fetch(x, position, shifts ? Op::kFetchOrZero : Op::kFetch);
  }

  Value* reduce(Value* x) {
    using Kind = ir::Reduce::Kind;
    const Kind kind = any<Kind>({Kind::kMean, Kind::kMax});
    const int first = any_axis(x);
    return g_.reduce(x, {kind, {first, any_axis(x)}});
  }

  Value* rows(Value* x) {
    if (one_in(3)) return g_.softmax(x);
    if (one_in(2)) return g_.normalize(x, {0.1F, one_in(2)});
    const ir::Reduce mean{ir::Reduce::Kind::kMean, {any_axis(x)}};
    Value* deviation = one_in(2) ? x : g_.apply(Op::kSub, {x, g_.reduce(x, mean)});
    Value* variance = g_.reduce(g_.apply(Op::kMul, {deviation, deviation}), mean);
    return g_.apply(
        Op::kDiv, {deviation, g_.apply(Op::kSqrt, {g_.apply(Op::kAdd, {variance, literal(0.1)})})});
  }

  Value* with_channel_ops(Value* x) {
    for (int count = between(0, 3); count > 0; --count) {
      Value* constant = weights({x->shape.back()});
      x = g_.apply(any<Op>({Op::kAdd, Op::kSub, Op::kMul}), {x, constant});
    }
    return x;
  }

  Value* linear(Value* x) {
    if (!x->shape.back().is_constant()) return nullptr;
    const Shape shape{x->shape.back(), between(1, 9)};
    const auto layer = [&] {
      return with_channel_ops(g_.matmul(x, weights(shape, 1.5 / std::sqrt(shape[0].value()))));
    };
    Value* first = layer();
    return one_in(3) ? g_.concat({first, layer()}, 0) : first;
  }

  /// Channels first, as the importer wraps them.
  Value* window(Value* x) {
    if (x->rank() < 3 || x->rank() > 4 || !x->shape[1].is_constant()) return nullptr;
    const bool flat = x->rank() == 3;
    const std::int64_t channels = x->shape[1].value();
    const std::int64_t groups = one_in(3) ? channels : 1;
    ir::Window window;
    Shape shape{groups * between(1, 3)};
    for (int axis = 2; axis < x->rank(); ++axis) {
      window.size.push_back(one_in(2) ? 1 : 3);
      window.strides.push_back(between(1, 2));
      window.dilations.push_back(1);
      window.pad_before.emplace_back(window.size.back() / 2);
      shape.emplace_back(window.size.back());
    }
    window.pad_after = window.pad_before;
    shape.emplace_back(channels / groups);
    Value* y = g_.transpose(x, flat ? std::vector{0, 2, 1} : std::vector{0, 2, 3, 1});
    if (one_in(4)) {
      y = g_.pool(y, {one_in(2) ? ir::Pool::Kind::kMax : ir::Pool::Kind::kMean, window});
    } else {
      y = with_channel_ops(g_.conv(y, weights(shape, 0.5), {window, groups}));
    }
    return g_.transpose(y, flat ? std::vector{0, 2, 1} : std::vector{0, 3, 1, 2});
  }

  Value* attention(Value* x) {
    if (x->rank() < 2 || largest_count(x) > 300) return nullptr;
    Shape shape = x->shape;
    shape.end()[-2] = any(sizes_);
    if (x->rank() > 2 && one_in(4)) shape.end()[-3] = 1;
    std::vector<int> swap(x->rank());
    std::iota(swap.begin(), swap.end(), 0);
    std::swap(swap.end()[-1], swap.end()[-2]);
    Value* q = one_in(2) ? g_.apply(Op::kMul, {x, literal(0.5)}) : x;
    Value* scores = g_.matmul(q, g_.transpose(value_of(shape), swap));
    if (one_in(3)) scores = g_.apply(Op::kAdd, {value_of(with_some_ones(scores->shape)), scores});
    if (one_in(2)) scores = g_.apply(Op::kDiv, {scores, literal(2)});
    if (one_in(3)) scores = g_.apply(Op::kSelect, {condition_for(scores), scores, literal(-3e38)});
    Value* weights = g_.softmax(scores);
    return g_.matmul(weights, value_of(shape));
  }

  Random random_;
  Sketch g_;
  std::vector<Dim> sizes_;
  std::vector<Value*> values_;
};

}  // namespace ingot::test
