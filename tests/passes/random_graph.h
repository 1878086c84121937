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
  /// A `large` graph has sizes that reach the tiles, tails and special cases of fast kernels, and
  /// more kinds of layer.
  explicit RandomGraph(std::uint64_t seed, int steps = 12, bool large = false)
      : large_(large), random_(seed) {
    sizes_ = large ? Shape{1, 2, 3, 7, 13, 16, 17, 32, 33, 48} : Shape{1, 2, 3, 4, 5, 6, 8};
    Shape shape;
    for (int axis = between(2, 4); axis > 0; --axis) {
      const bool is_symbol = one_in(4);
      if (is_symbol) sizes_.push_back(g_.input_size("n" + std::to_string(axis)));
      shape.push_back(is_symbol ? sizes_.back() : any(sizes_));
    }
    if (large && shape.size() == 4 && shape[0].is_constant()) shape[0] = between(1, 2);
    values_.push_back(g_.input(kFloat, shape));
    for (int step = 0; step < steps; ++step) {
      Value* x = one_in(4) ? any(values_) : values_.back();
      Value* y = grow(x);
      if (y && y->rank() >= 1 && y->rank() <= 5 && largest_count(y) <= most_elements()) {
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
    for (std::int64_t& size : symbols) size = random.integer(1, largest_symbol());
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

  std::int64_t largest_symbol() const { return large_ ? 21 : 5; }
  std::int64_t most_elements() const { return large_ ? 60000 : 3000; }
  int between(int least, int most) { return static_cast<int>(random_.integer(least, most)); }
  bool one_in(int count) { return between(1, count) == 1; }
  int any_axis(const Value* x) { return between(0, x->rank() - 1); }
  template <class T>
  T any(const std::vector<T>& choices) {
    return choices[between(0, static_cast<int>(choices.size()) - 1)];
  }
  std::int64_t largest_count(const Value* x) const {
    return element_count(x->shape).evaluate(
        SymbolValues(graph().symbols->symbols().size(), largest_symbol()));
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
    static const std::vector<Step> kLargeSteps = {
        &RandomGraph::convolutions, &RandomGraph::convolutions, &RandomGraph::enlarge,
        &RandomGraph::recurrent,    &RandomGraph::running_mean, &RandomGraph::best,
        &RandomGraph::scatter,      &RandomGraph::heads};
    return (this->*any(large_ && one_in(3) ? kLargeSteps : kSteps))(x);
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
    const Shape shape{x->shape.back(), between(1, large_ ? 70 : 9)};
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
    if (x->rank() < 2 || largest_count(x) > most_elements() / 10) return nullptr;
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

  /// Of an image whose channels come last.
  std::optional<std::int64_t> channels_of(const Value* x) const {
    if (x->rank() < 3 || x->rank() > 4 || !x->shape.back().is_constant()) return std::nullopt;
    return x->shape.back().value() <= 128 ? std::optional(x->shape.back().value()) : std::nullopt;
  }

  /// Padded so that it fits any image.
  ir::Window any_window(const Value* x, std::int64_t size) {
    ir::Window window;
    for (int axis = 2; axis < x->rank(); ++axis) {
      window.size.push_back(size);
      window.strides.push_back(one_in(4) ? 2 : 1);
      window.dilations.push_back(one_in(6) ? 2 : 1);
      const std::int64_t reach = (size - 1) * window.dilations.back();
      window.pad_before.emplace_back(one_in(6) ? reach : reach / 2);
      window.pad_after.push_back(reach - window.pad_before.back());
    }
    return window;
  }

  Value* filters(std::int64_t outputs, const ir::Window& window, std::int64_t inputs) {
    Shape shape = to_shape(window.size);
    shape.emplace_back(inputs);
    const double bound = 1.5 / std::sqrt(element_count(shape).value());
    shape.insert(shape.begin(), outputs);
    return weights(shape, bound);
  }

  /// A chain of dense, grouped, depthwise and pointwise ones, perhaps with a shortcut.
  Value* convolutions(Value* x) {
    Value* y = x;
    for (int count = between(1, 3); count > 0 && channels_of(y); --count) {
      const std::int64_t channels = *channels_of(y);
      const std::int64_t groups = one_in(3) ? channels : std::gcd(channels, between(1, 2));
      const std::int64_t outputs =
          groups > 1 || one_in(2) ? channels : any<std::int64_t>({5, 16, 40, 64});
      const ir::Window window = any_window(y, any<std::int64_t>({1, 1, 2, 3, 3, 3, 5}));
      y = with_channel_ops(
          g_.conv(y, filters(outputs, window, channels / groups), {window, groups}));
      if (one_in(2)) y = unary(y);
    }
    return y->shape == x->shape ? g_.apply(Op::kAdd, {x, y}) : y;
  }

  Value* enlarge(Value* x) {
    if (!channels_of(x)) return nullptr;
    const std::int64_t channels = *channels_of(x);
    const std::int64_t groups = one_in(3) ? channels : 1;
    const ir::Window window = any_window(x, between(1, 4));
    Shape spatial;
    for (int axis = 1; axis + 1 < x->rank(); ++axis) {
      spatial.push_back(x->shape[axis] * window.strides[axis - 1]);
    }
    Value* w = filters(groups > 1 ? groups : between(1, 20), window, channels / groups);
    return with_channel_ops(g_.conv_transpose(x, w, {window, groups}, spatial));
  }

  Value* recurrent(Value* x) {
    using Cell = ir::Recurrent::Cell;
    if (x->rank() != 3 || !channels_of(x)) return nullptr;
    const Cell cell = any<Cell>({Cell::kLstm, Cell::kGru, Cell::kTanh});
    const Dim directions = between(1, 2);
    const Dim hidden = between(1, 34);
    const Dim width = hidden * (cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1);
    const Shape state{directions, x->shape[1], hidden};
    Value* gates = g_.matmul(x, weights({x->shape[2], directions * width}, 0.3));
    std::vector<Value*> inputs{g_.reshape(gates, {x->shape[0], x->shape[1], directions, width}),
                               weights({directions, width, hidden}, 0.2), value_of(state)};
    if (cell == Cell::kLstm) inputs.push_back(value_of(state));
    if (cell == Cell::kGru) inputs.push_back(weights({directions, hidden}));
    const ir::Recurrent settings{cell, directions == 1 && one_in(2), one_in(2)};
    return g_.recurrent(inputs, settings).output(one_in(4) ? 1 : 0);
  }

  Value* running_mean(Value* x) {
    return g_.apply(Op::kDiv, {g_.cumsum(x), g_.cast(g_.size_scalar(x->shape.back()), kFloat)});
  }

  Value* best(Value* x) { return g_.top_k(x, ceil_div(x->shape.back(), 3), one_in(2)).output(); }

  /// Each pair of neighbours along an axis lands on one place.
  Value* scatter(Value* x) {
    std::vector<Value*> position;
    for (int axis = 0; axis < x->rank(); ++axis) {
      position.push_back(g_.iota(x->shape[axis], axis, x->rank()));
    }
    Value*& halved = position[any_axis(x)];
    halved = g_.apply(Op::kDiv, {halved, g_.size_scalar(2)});
    return g_.scatter(value_of(x->shape), x, position,
                      any<ir::Combine>({ir::Combine::kSum, ir::Combine::kMax}));
  }

  /// Attention that is causal, or whose heads share their keys.
  Value* heads(Value* x) {
    if (x->rank() != 4 || largest_count(x) > most_elements() / 4) return nullptr;
    Shape shape = x->shape;
    if (one_in(2)) shape[1] = 1;
    shape[2] = shape[2] + between(0, 40);
    Value* keys = value_of(shape);
    return g_.attention(x, keys, value_of(shape), nullptr,
                        {0.25F, false, one_in(2), shape[2] - x->shape[2]});
  }

  bool large_;
  Random random_;
  Sketch g_;
  std::vector<Dim> sizes_;
  std::vector<Value*> values_;
};

}  // namespace ingot::test
