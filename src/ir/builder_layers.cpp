// The builder's row operations, products, windows and composites.
#include <algorithm>

#include "base/fail.h"
#include "ir/builder.h"

namespace ingot::ir {
namespace {

void check_rank(const Value* x, int rank, const char* what) {
  if (x->rank() != rank) {
    fail(ErrorCode::kInvalidNode, "{} has shape {}, but must have {} axes", what,
         ingot::to_text(x->shape), rank);
  }
}

void check_rows(const Value* x) {
  if (x->rank() == 0) fail(ErrorCode::kInvalidNode, "the input is a scalar, but needs an axis");
}

void check_float(const Value* x) {
  if (!is_float(x->dtype)) {
    fail(ErrorCode::kUnsupportedNodeDatatype, "the input is {}, but must be a float type",
         name_of(x->dtype));
  }
}

DType product_type(const Value* a, const Value* b) {
  const auto is_byte = [](const Value* x) {
    return is_integer(x->dtype) && size_of(x->dtype) == 1;
  };
  if (is_byte(a) && is_byte(b)) return DType::kInt32;
  if (a->dtype != b->dtype || !(is_float(a->dtype) || is_integer(a->dtype))) {
    fail(ErrorCode::kInvalidNode, "the factors are {} and {}, but must share one numeric type",
         name_of(a->dtype), name_of(b->dtype));
  }
  return a->dtype;
}

void check_window(const Value* x, const Window& window) {
  const std::size_t axes = window.size.size();
  check_rank(x, static_cast<int>(axes) + 2, "the input");
  for (const std::size_t count : {window.strides.size(), window.dilations.size(),
                                  window.pad_before.size(), window.pad_after.size()}) {
    if (count != axes) {
      fail(ErrorCode::kInvalidNode, "{} strides, dilations or pads were given for {} spatial axes",
           count, axes);
    }
  }
  for (const auto* numbers : {&window.size, &window.strides, &window.dilations}) {
    if (std::ranges::any_of(*numbers, [](std::int64_t number) { return number < 1; })) {
      fail(ErrorCode::kInvalidNode,
           "a window's sizes, strides and dilations must be positive, but some are {}",
           ingot::to_text(to_shape(*numbers)));
    }
  }
}

}  // namespace

Value* Builder::cumsum(Value* x) {
  check_rows(x);
  return add_one(CumSum{}, {x}, x->type());
}

Node& Builder::top_k(Value* x, const Dim& k, bool largest) {
  check_rows(x);
  require(less(-1, k) * less(k, x->shape.back() + 1),
          "k is {}, but must be between 0 and the size of the axis, {}", {k, x->shape.back()});
  Shape shape = x->shape;
  shape.back() = k;
  return add(TopK{largest}, {x}, {{x->dtype, shape}, {DType::kInt64, shape}});
}

Value* Builder::softmax(Value* x, bool log) {
  check_rows(x);
  check_float(x);
  return add_one(Softmax{log}, {x}, x->type());
}

Value* Builder::normalize(Value* x, Normalize normalize) {
  check_rows(x);
  check_float(x);
  return add_one(normalize, {x}, x->type());
}

Value* Builder::matmul(Value* a, Value* b) {
  check_rows(a);
  check_rows(b);
  const DType dtype = product_type(a, b);
  if (a->rank() == 1 || b->rank() == 1) {
    Value* product = matmul(with_rank(a, 2), b->rank() == 1 ? reshape(b, {b->shape[0], 1}) : b);
    Shape shape = product->shape;
    if (a->rank() == 1) shape.erase(shape.end() - 2);
    if (b->rank() == 1) shape.pop_back();
    return reshape(product, std::move(shape));
  }
  const auto batch_of = [](const Value* x) { return Shape(x->shape.begin(), x->shape.end() - 2); };
  const auto matrices = [](Shape batch, const Dim& rows, const Dim& columns) {
    batch.insert(batch.end(), {rows, columns});
    return batch;
  };
  const Dim rows = a->shape.end()[-2];
  const Dim columns = b->shape.back();
  Dim depth = a->shape.back();
  if (depth != b->shape.end()[-2]) {
    depth = require_equal(depth, b->shape.end()[-2],
                          fmt::format("to multiply {} by {}, the inner sizes",
                                      ingot::to_text(a->shape), ingot::to_text(b->shape)));
  }
  const Shape batch = broadcast_shapes(batch_of(a), batch_of(b));
  a = align(relabel(a, matrices(batch_of(a), rows, depth)), matrices(batch, rows, depth));
  b = relabel(b, matrices(batch_of(b), depth, columns));
  const bool shared = element_count(batch_of(b)) == 1;
  b = shared ? reshape(b, {depth, columns}) : align(b, matrices(batch, depth, columns));
  return add_one(MatMul{}, {a, b}, {dtype, matrices(batch, rows, columns)});
}

Shape Builder::window_positions(const Value* x, const Window& window, bool ceil_mode) {
  Shape shape = x->shape;
  for (std::size_t i = 0; i < window.size.size(); ++i) {
    const Dim& size = x->shape[i + 1];
    for (const Dim& amount : {window.pad_before[i], window.pad_after[i]}) {
      require(less(-1, amount), "padding must not be negative, but is {}", {amount});
    }
    const Dim padded = window.pad_before[i] + size + window.pad_after[i];
    const Dim extent = Dim(window.size[i] - 1) * window.dilations[i] + 1;
    const Dim stride = window.strides[i];
    // Rounding up never adds a window that starts in the trailing padding.
    Dim count = floor_div(padded - extent, stride) + 1;
    if (ceil_mode) {
      count =
          min(ceil_div(padded - extent, stride) + 1, ceil_div(window.pad_before[i] + size, stride));
    }
    require(less(0, count), "a window that spans {} does not fit in an axis padded to {}",
            {extent, padded});
    shape[i + 1] = count;
  }
  return shape;
}

Value* Builder::fit_channels(Value* x, const Value* weights, const Window& window,
                             std::int64_t groups) {
  check_window(x, window);
  check_rank(weights, x->rank(), "the weight tensor");
  if (groups < 1) fail(ErrorCode::kInvalidNode, "there are {} groups; expected 1 or more", groups);
  require(equal(floor_mod(weights->shape[0], groups), 0),
          "{} output channels cannot be split into {} groups", {weights->shape[0], groups});
  for (std::size_t i = 0; i < window.size.size(); ++i) {
    require_equal(weights->shape[i + 1], window.size[i], "the sizes of the weights and the window");
  }
  Shape shape = x->shape;
  shape.back() = weights->shape.back() * groups;
  require_equal(x->shape.back(), shape.back(), "the channels of the input and of the weights");
  return relabel(x, std::move(shape));
}

Value* Builder::conv(Value* x, Value* weights, Conv conv) {
  x = fit_channels(x, weights, conv.window, conv.groups);
  Type type{product_type(x, weights), window_positions(x, conv.window, false)};
  type.shape.back() = weights->shape[0];
  return add_one(std::move(conv), {x, weights}, std::move(type));
}

Value* Builder::conv_transpose(Value* x, Value* weights, ConvTranspose conv, Shape output_spatial) {
  x = fit_channels(x, weights, conv.window, conv.groups);
  if (output_spatial.size() != conv.window.size.size()) {
    fail(ErrorCode::kInvalidNode, "the output's spatial shape is {}, but must have {} axes",
         ingot::to_text(output_spatial), conv.window.size.size());
  }
  Type type{product_type(x, weights), {x->shape[0]}};
  for (const Dim& size : output_spatial) {
    require(less(-1, size), "the output's size must not be negative, but is {}", {size});
    type.shape.push_back(size);
  }
  type.shape.push_back(weights->shape[0]);
  return add_one(std::move(conv), {x, weights}, std::move(type));
}

Value* Builder::pool(Value* x, Pool pool, bool ceil_mode) {
  check_window(x, pool.window);
  Type type{x->dtype, window_positions(x, pool.window, ceil_mode)};
  return add_one(std::move(pool), {x}, std::move(type));
}

Value* Builder::attention(Value* q, Value* k, Value* v, Value* bias, Attention attention) {
  check_float(q);
  check_rank(q, 4, "the query");
  check_rank(k, 4, "the key");
  check_rank(v, 4, "the value");
  product_type(q, k);
  product_type(q, v);
  const Dim batch = q->shape[0];
  const Dim heads = q->shape[1];
  const Dim groups = k->shape[1];
  const Dim keys = k->shape[2];
  require(equal(floor_mod(heads, groups), 0), "{} query heads cannot share {} key heads",
          {heads, groups});
  std::vector<Value*> inputs{
      q,
      require_shape(k, {batch, groups, keys, q->shape[3]}, "the key's shape and the one expected"),
      require_shape(v, {batch, groups, keys, v->shape[3]},
                    "the value's shape and the one expected")};
  if (bias) {
    check_float(bias);
    bias = with_rank(bias, 4);
    Shape shape{batch, heads, q->shape[2], keys};
    for (int axis = 0; axis < 4; ++axis) {
      if (bias->shape[axis] == 1) shape[axis] = 1;
    }
    inputs.push_back(broadcast(bias, std::move(shape)));
  }
  return add_one(std::move(attention), std::move(inputs),
                 {q->dtype, {batch, q->shape[2], heads, v->shape[3]}});
}

Node& Builder::recurrent(std::vector<Value*> inputs, Recurrent recurrent) {
  const bool lstm = recurrent.cell == Recurrent::Cell::kLstm;
  const bool gru = recurrent.cell == Recurrent::Cell::kGru;
  if (inputs.size() < (lstm || gru ? 4 : 3) || inputs.size() > (lstm ? 6 : 5)) {
    fail(ErrorCode::kInvalidNode, "a recurrent layer cannot take {} inputs", inputs.size());
  }
  check_float(inputs[0]);
  product_type(inputs[0], inputs[1]);
  check_rank(inputs[0], 4, "the gate tensor");
  check_rank(inputs[1], 3, "the recurrent weight tensor");
  const Dim steps = inputs[0]->shape[0];
  const Dim batch = inputs[0]->shape[1];
  const Dim directions = inputs[1]->shape[0];
  const Dim hidden = inputs[1]->shape[2];
  const Dim width = hidden * (lstm ? 4 : gru ? 3 : 1);
  const Shape state{directions, batch, hidden};
  const auto expect = [&](int index, const Shape& shape, const std::string& what) {
    inputs[index] = require_shape(inputs[index], shape, "the given and expected shapes of " + what);
  };
  expect(0, {steps, batch, directions, width}, "the gates");
  expect(1, {directions, width, hidden}, "the recurrent weights");
  expect(2, state, "the first hidden state");
  if (lstm) expect(3, state, "the first cell state");
  if (gru) expect(3, {directions, hidden}, "the recurrent bias");
  if (inputs.size() > 4) expect(4, {batch}, "the sequence lengths");
  if (inputs.size() > 5) expect(5, {directions, 3 * hidden}, "the peepholes");
  // A plain cell has no use for input 3, which only keeps the lengths in their place.
  if (inputs.size() > 3 && !inputs[3]) inputs[3] = inputs[2];

  std::vector<Type> types{{inputs[0]->dtype, {steps, batch, directions, hidden}}};
  types.resize(lstm ? 3 : 2, {inputs[2]->dtype, state});
  return add(std::move(recurrent), std::move(inputs), std::move(types));
}

}  // namespace ingot::ir
