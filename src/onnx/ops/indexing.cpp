// Operators that read or write at computed positions.
#include <algorithm>

#include "onnx/operators.h"

namespace ingot::onnx {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidNode;

Expr from_end_if_negative(Expr indices, const Dim& size) {
  return where(indices < 0, indices + size, indices);
}

Outputs gather_along(Call& call) {
  const Expr data = call.input(0);
  const Expr indices = call.input(1);
  const int axis = to_axis(call.integer("axis", 0), data.rank());
  const auto known = element_count(indices.shape()) == 1 ? call.known_sizes(indices) : std::nullopt;
  if (!known) return gather(data, indices, axis);

  // One known position is a view.
  const Dim& index = known->front();
  const Dim& size = data.dim(axis);
  call.builder().require(less(index, size) * less(-size - 1, index),
                         "index {} is outside an axis of size {}", {index, size});
  return reshape(slice(data, axis, select(less(index, 0), index + size, index), 1),
                 join({data.dims(0, axis), indices.shape(), data.dims(axis + 1, data.rank())}));
}

/// Each index names a position along the axis, and stays where it is along the others.
std::vector<Expr> element_positions(const Call& call) {
  const Expr data = call.input(0);
  const Expr indices = call.indices(1);
  const int axis = to_axis(call.integer("axis", 0), data.rank());
  check_length("the shape of the indices", indices.rank(), data.rank());
  std::vector<Expr> at = positions(indices);
  at[axis] = from_end_if_negative(indices, data.dim(axis));
  return at;
}

Outputs gather_elements(Call& call) { return fetch(call.input(0), element_positions(call)); }

struct Slices {
  Shape shape;
  std::vector<Expr> at;
};

/// The last axis of the indices holds positions along the data's axes that follow the batch.
Slices slices_named(const Call& call, std::int64_t batch_rank) {
  const Expr data = call.input(0, 1);
  call.input(1, 1);
  const Expr indices = call.indices(1);
  const int outer = indices.rank() - 1;
  const Dim& width = indices.dim(outer);
  if (batch_rank < 0 || batch_rank > outer || !width.is_constant() ||
      width.value() > data.rank() - batch_rank) {
    fail(kInvalid, "indices of shape {} cannot address data of shape {} with {} batch axes",
         to_text(indices.shape()), to_text(data.shape()), batch_rank);
  }
  const int batch = static_cast<int>(batch_rank);
  const int inner = batch + static_cast<int>(width.value());
  Slices slices{join({indices.dims(0, outer), data.dims(inner, data.rank())})};
  const int rank = static_cast<int>(slices.shape.size());
  const Shape column = join({indices.dims(0, outer), Shape(rank - outer, 1)});
  for (const int axis : axis_range(0, data.rank())) {
    if (axis < batch) {
      call.builder().require_equal(indices.dim(axis), data.dim(axis), "the batch sizes");
      slices.at.push_back(call.iota(indices.dim(axis), axis, rank));
    } else if (axis < inner) {
      const Expr given = reshape(slice(indices, outer, axis - batch, 1), column);
      slices.at.push_back(from_end_if_negative(given, data.dim(axis)));
    } else {
      slices.at.push_back(call.iota(data.dim(axis), outer + axis - inner, rank));
    }
  }
  return slices;
}

Outputs gather_nd(Call& call) {
  const auto [shape, at] = slices_named(call, call.integer("batch_dims", 0));
  return broadcast(fetch(call.input(0), at), shape);
}

Expr scatter_updates(const Call& call, const Shape& shape, const std::vector<Expr>& at) {
  const Expr data = call.input(0);
  require_shape(call.input(2), shape, "the updates");
  const Expr updates = call.wrap(call.builder().relabel(call.input(2).value(), shape));
  const std::string reduction =
      call.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (reduction == "none") return scatter(data, updates, at, ir::Combine::kReplace);
  if (reduction == "mul") return scatter(data, updates, at, ir::Combine::kProduct);
  if (reduction == "min") return scatter(data, updates, at, ir::Combine::kMin);
  if (reduction == "max") return scatter(data, updates, at, ir::Combine::kMax);
  if (reduction == "add") return scatter(data, updates, at, ir::Combine::kSum);

  const DType wide = is_float(data.dtype()) ? ir::held_type(data.dtype()) : DType::kInt64;
  const Expr one = call.scalar(wide, 1);
  const Expr sums = scatter(cast(data, wide), cast(updates, wide), at, ir::Combine::kSum);
  const Expr counts =
      scatter(broadcast(one, data.shape()), broadcast(one, shape), at, ir::Combine::kSum);
  return cast((is_float(wide) ? sums : sums - sums % counts) / counts, data.dtype());
}

Outputs scatter_elements(Call& call) {
  return scatter_updates(call, call.input(1).shape(), element_positions(call));
}

Outputs scatter_nd(Call& call) {
  const auto [shape, at] = slices_named(call, 0);
  return scatter_updates(call, shape, at);
}

/// The places of the true elements of a list, in order. Their number becomes a symbol.
Expr places_of(const Call& call, Expr mask) {
  const Expr ones = cast(mask, DType::kInt64);
  const Expr total = reduce(ones, ir::Reduce::Kind::kSum, {0});
  const Interval bounds{0, mask.dim(0).bounds().most};
  const auto known = call.known_sizes(total);
  const Dim count = known ? known->front() : call.builder().read_sizes(total.value(), bounds)[0];
  // The false elements all go to place 0, which is then dropped.
  const Expr target = call.wrap(call.builder().cumsum(ones.value())) * ones;
  const Expr places = scatter(call.zeros(DType::kInt64, {count + 1}), positions(mask, 0), {target},
                              ir::Combine::kReplace);
  return slice(places, 0, 1, count);
}

Outputs non_zero(Call& call) {
  const Expr x = call.input(0);
  const Expr places = unsqueeze(places_of(call, cast(flatten(x, 0, x.rank()), DType::kBool)), 0);
  if (x.rank() == 0) return call.zeros(DType::kInt64, {0, places.dim(1)});
  const Shape strides = dense_strides(x.shape());
  std::vector<Expr> rows;
  for (const int axis : axis_range(0, x.rank()))
    rows.push_back(places / strides[axis] % x.dim(axis));
  return concat(rows, 0);
}

Outputs compress(Call& call) {
  Expr x = call.input(0);
  if (!call.has("axis")) x = flatten(x, 0, x.rank());
  check_length("the shape of the condition", call.bools(1).rank(), 1);
  return gather(x, places_of(call, call.bools(1)), to_axis(call.integer("axis", 0), x.rank()));
}

Outputs trilu(Call& call) {
  const Expr x = call.input(0, 2);
  const Expr k = call.has_input(1) ? as_scalar(call.indices(1), "k") : call.size_scalar(0);
  const Expr diagonal = positions(x, x.rank() - 1) - positions(x, x.rank() - 2);
  return where(call.flag("upper", true) ? diagonal >= k : diagonal <= k, x, 0);
}

Outputs reverse_sequence(Call& call) {
  const Expr x = call.input(0, 2);
  const std::vector<int> axes =
      to_axes({call.integer("time_axis", 0), call.integer("batch_axis", 1)}, 2);
  require_shape(call.indices(1), {x.dim(axes[1])}, "sequence_lens");
  const Expr lengths = along_axis(call.indices(1), axes[1], x.rank());
  std::vector<Expr> at = positions(x);
  const Expr time = at[axes[0]];
  at[axes[0]] = where(time < lengths, lengths - 1 - time, time);
  return fetch(x, at);
}

constexpr Operator kOperators[] = {
    {"Compress", 9, 2, "axis", compress},
    {"Gather", 1, 2, "axis", gather_along},
    {"GatherElements", 11, 2, "axis", gather_elements},
    {"GatherND", 11, 2, "batch_dims", gather_nd},
    {"NonZero", 9, 1, "", non_zero},
    {"ReverseSequence", 10, 2, "batch_axis time_axis", reverse_sequence},
    {"Scatter", 9, 3, "axis", scatter_elements},
    {"ScatterElements", 11, 3, "axis reduction", scatter_elements},
    {"ScatterND", 11, 3, "reduction", scatter_nd},
    {"Trilu", 14, 2, "upper", trilu},
};

}  // namespace

Family indexing_operators() { return {"Indexing", kOperators}; }

}  // namespace ingot::onnx
