// Adds nodes to a graph, inferring and checking their types. Sizes that cannot be compared until
// the model runs leave a Require behind. Axes are not negative.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace ingot::ir {

class Builder {
 public:
  /// Appends.
  explicit Builder(Graph& graph);
  /// Inserts before a node, whose origins the new nodes take.
  Builder(Graph& graph, Graph::Position before);

  Graph& graph() const { return *graph_; }
  void set_origins(std::vector<Origin> origins);

  /// Any node, with no inference.
  Node& add(Primitive primitive, std::vector<Value*> inputs, std::vector<Type> output_types,
            Program program = {});

  /// Throws now if the condition is always zero, and adds nothing if it never is.
  void require(const Dim& condition, std::string message, std::vector<Dim> shown = {});
  /// Returns the simpler of the two. `what` completes "... must be equal".
  Dim require_equal(const Dim& a, const Dim& b, const std::string& what);
  /// NumPy's rule.
  Shape broadcast_shapes(const Shape& a, const Shape& b);

  Value* constant(std::shared_ptr<const LazyTensor> source);
  Value* constant(Tensor tensor);
  Value* sizes(DType dtype, std::vector<std::int64_t> shape, std::vector<Dim> values);
  /// A new symbol for each element of an integer tensor of constant shape.
  std::vector<Dim> read_sizes(Value* integers, Interval bounds);

  /// Rank 0, as a Map that later fuses into its users.
  Value* scalar(DType dtype, double value);
  Value* integer_scalar(DType dtype, std::int64_t value);
  /// Rank 0, int64.
  Value* size_scalar(const Dim& size);
  /// 0, 1, ... along `axis` of a tensor of `rank` whose other axes are 1; int64.
  Value* iota(const Dim& length, int axis = 0, int rank = 1);
  /// One scalar operation over operands that broadcast by NumPy's rule.
  Value* apply(Op op, std::vector<Value*> operands);
  Value* cast(Value* x, DType dtype);
  /// data[positions[0], positions[1], ...], the int64 positions broadcast by NumPy's rule.
  Value* fetch(Value* data, std::vector<Value*> positions, Op op = Op::kFetch);

  Value* reshape(Value* x, Shape shape);
  Value* transpose(Value* x, std::vector<int> permutation);
  Value* slice(Value* x, Slice slice, Shape shape);
  Value* slice_axis(Value* x, int axis, const Dim& start, const Dim& length, const Dim& step = 1);
  /// To exactly `shape`, whose rank may be higher.
  Value* broadcast(Value* x, Shape shape);

  Value* concat(std::vector<Value*> parts, int axis);
  Value* pad(Value* x, Value* fill, Pad amounts);
  Value* gather(Value* data, Value* indices, int axis);
  /// The positions broadcast to the shape of `updates`.
  Value* scatter(Value* data, Value* updates, std::vector<Value*> positions, Combine combine);

  Value* reduce(Value* x, Reduce reduce);
  Value* cumsum(Value* x);
  Node& top_k(Value* x, const Dim& k, bool largest);
  Value* softmax(Value* x, bool log = false);
  Value* normalize(Value* x, Normalize normalize);

  /// NumPy's matmul, vectors and broadcasting included.
  Value* matmul(Value* a, Value* b);
  Value* conv(Value* x, Value* weights, Conv conv);
  Value* conv_transpose(Value* x, Value* weights, ConvTranspose conv, Shape output_spatial);
  Value* pool(Value* x, Pool pool, bool ceil_mode = false);
  /// `bias` may be null.
  Value* attention(Value* q, Value* k, Value* v, Value* bias, Attention attention);
  Node& recurrent(std::vector<Value*> inputs, Recurrent recurrent);

  /// `x` under sizes that are known to equal its own when the model runs.
  Value* relabel(Value* x, Shape shape);
  /// `x` with leading axes of 1 added.
  Value* with_rank(Value* x, int rank);

 private:
  Value* add_one(Primitive primitive, std::vector<Value*> inputs, Type type, Program program = {});
  /// `x` as a Map's loaded operand: each axis the constant 1 or that of `shape`.
  Value* align(Value* x, const Shape& shape);
  /// Aligns the operands to the shape that they broadcast to, and returns it.
  Shape align_all(std::vector<Value*>& operands);
  Value* require_shape(Value* x, const Shape& shape, const std::string& what);
  Shape window_positions(const Value* x, const Window& window, bool ceil_mode);
  Value* fit_channels(Value* x, const Value* weights, const Window& window, std::int64_t groups);

  Graph* graph_;
  Graph::Position before_;
  std::vector<Origin> origins_;
};

}  // namespace ingot::ir
