// Primitives that move elements of any type, as strided copies.
#include <algorithm>

#include "base/checked.h"
#include "base/fail.h"
#include "eval/kernels.h"
#include "eval/scalar_ops.h"

namespace ingot::eval {
namespace {

using std::int64_t;

/// The part of `x` of that shape whose position i is `starts + i * steps`.
StridedTensor window_of(const Tensor& x, const Extents& starts, const Extents& steps,
                        const Extents& shape) {
  StridedTensor view = strided(x);
  view.shape = shape;
  if (checked_count(shape) == 0) return view;
  int64_t offset = 0;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t last = checked_add(starts[axis], checked_mul(shape[axis] - 1, steps[axis]));
    if (std::min(starts[axis], last) < 0 || std::max(starts[axis], last) >= x.dim(axis)) {
      fail(ErrorCode::kInvalidValue, "positions {} to {} are out of range for axis {} of shape {}",
           starts[axis], last, axis, to_text(x.shape()));
    }
    offset += starts[axis] * view.strides[axis];
    view.strides[axis] *= shape[axis] == 1 ? 0 : steps[axis];
  }
  view.memory = std::shared_ptr<void>(x.memory(), bytes_of(x) + offset * size_of(x.dtype()));
  return view;
}

void paste(const Tensor& part, const Tensor& whole, const Extents& starts) {
  copy_elements(strided(convert(part, whole.dtype())),
                window_of(whole, starts, Extents(starts.size(), 1), part.shape()));
}

ir::Op op_of(ir::Combine combine) {
  switch (combine) {
    case ir::Combine::kSum:
      return ir::Op::kAdd;
    case ir::Combine::kProduct:
      return ir::Op::kMul;
    case ir::Combine::kMin:
      return ir::Op::kMin;
    default:
      return ir::Op::kMax;
  }
}

/// Where in `data` each update goes.
Extents scatter_offsets(const Tensor& data, int64_t count, Inputs positions) {
  Extents offsets(count);
  for (int axis = 0; axis < data.rank(); ++axis) {
    const Extents along = to_integers(positions[axis]);
    for (int64_t i = 0; i < count; ++i) {
      if (along.at(i) < 0 || along[i] >= data.dim(axis)) {
        fail(ErrorCode::kInvalidValue, "index {} is out of range for axis {} of shape {}", along[i],
             axis, to_text(data.shape()));
      }
      offsets[i] = offsets[i] * data.dim(axis) + along[i];
    }
  }
  return offsets;
}

}  // namespace

Extents repeating_strides(const Extents& shape) {
  Extents strides = dense_strides(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

Tensor copy_as(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? densify(strided(x)) : convert(x, dtype);
}

Tensor slice(const Tensor& x, const Extents& starts, const Extents& steps, const Extents& shape) {
  return densify(window_of(x, starts, steps, shape));
}

Tensor broadcast(const Tensor& x, const Extents& shape) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) != 1 && x.dim(axis) != shape[axis]) {
      fail(ErrorCode::kInvalidValue, "shape {} does not broadcast to {}", to_text(x.shape()),
           to_text(shape));
    }
  }
  return densify({x.dtype(), shape, repeating_strides(x.shape()), x.memory()});
}

Tensor concat(Inputs parts, int axis, const Extents& shape) {
  // Parts may be stored in different float types; the widest loses nothing.
  const auto narrower = [](const Tensor& a, const Tensor& b) {
    return size_of(a.dtype()) < size_of(b.dtype());
  };
  Tensor result = uninitialized(std::ranges::max_element(parts, narrower)->dtype(), shape);
  Extents starts(shape.size());
  for (const Tensor& part : parts) {
    paste(part, result, starts);
    starts[axis] += part.dim(axis);
  }
  return result;
}

Tensor pad(const Tensor& x, const Tensor& fill, const Extents& before, const Extents& shape) {
  Tensor result = broadcast(convert(fill, x.dtype()).reshaped(Extents(shape.size(), 1)), shape);
  paste(x, result, before);
  return result;
}

Tensor gather(const Tensor& data, const Tensor& indices, int axis, const Extents& shape) {
  const DType type = data.dtype();
  Tensor result = uninitialized(type, shape);
  if (result.element_count() == 0) return result;
  const int64_t length = data.dim(axis);
  const int64_t inner = dense_strides(data.shape())[axis];
  const auto row_bytes = inner * static_cast<int64_t>(size_of(type));
  const Extents rows = to_integers(indices);
  const std::byte* from = bytes_of(data);
  std::byte* to = bytes_of(result);
  for (const std::byte* end = to + result.byte_size(); to != end; from += length * row_bytes) {
    for (const int64_t row : rows) {
      if (row < -length || row >= length) {
        fail(ErrorCode::kInvalidValue, "index {} is out of range for axis {} of shape {}", row,
             axis, to_text(data.shape()));
      }
      convert_elements(type, from + (row < 0 ? row + length : row) * row_bytes, type, to, inner);
      to += row_bytes;
    }
  }
  return result;
}

Tensor scatter(Inputs inputs, ir::Combine combine) {
  const DType declared = inputs[0].dtype();
  const DType type = combine == ir::Combine::kReplace ? declared : register_type(declared);
  Tensor result = copy_as(inputs[0], type);
  const Tensor updates = convert(inputs[1], type);
  const std::byte* update = bytes_of(updates);
  std::byte* first = bytes_of(result);
  for (const int64_t offset : scatter_offsets(result, updates.element_count(), inputs.subspan(2))) {
    std::byte* target = first + offset * size_of(type);
    if (combine == ir::Combine::kReplace) {
      convert_elements(type, update, type, target, 1);
    } else {
      apply_op(op_of(combine), declared, {{target, update}, target, 1});
    }
    update += size_of(type);
  }
  return result;
}

}  // namespace ingot::eval
