// What an operator's function sees of its node. Every accessor checks what it returns.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "onnx/expr.h"
#include "onnx/model.h"

namespace ingot::onnx {

class Scope;

/// A node's results. It may leave out the last ones, if the node does not want them.
struct Outputs {
  Outputs(Expr only) : values{only} {}
  Outputs(std::initializer_list<Expr> all) : values(all) {}
  Outputs(std::vector<Expr> all) : values(std::move(all)) {}
  std::vector<Expr> values;
};

class Call {
 public:
  using Integers = std::vector<std::int64_t>;

  /// An input that is left out is null.
  Call(Scope& scope, const Node& node, std::int64_t opset, std::vector<ir::Value*> inputs);

  Scope& scope() const { return *scope_; }
  ir::Builder& builder() const;
  Expr wrap(ir::Value* value) const { return {builder(), value}; }
  const Node& node() const { return *node_; }
  std::int64_t opset() const { return opset_; }
  int output_count() const { return static_cast<int>(node_->outputs.size()); }
  bool wants_output(int index) const;

  // Inputs.

  int input_count() const { return static_cast<int>(inputs_.size()); }
  bool has_input(int index) const { return index < input_count() && inputs_[index]; }
  /// A tensor, a sequence or an optional.
  ir::Value* any_input(int index) const;
  std::optional<Expr> optional_input(int index) const;
  Expr input(int index, int least_rank = 0) const;
  std::vector<Expr> inputs(int first = 0) const;
  Expr floats(int index, int least_rank = 0) const;
  /// Any integers, as int64.
  Expr indices(int index) const;
  Expr bools(int index) const;

  // The elements of small tensors.

  /// Of integers. Those that depend on data become symbols.
  std::vector<Dim> sizes(Expr integers) const;
  std::vector<Dim> sizes(int index) const;
  Dim size(Expr integer, const std::string& what) const;
  /// The attribute, or else the input that replaced it in later opsets.
  std::optional<std::vector<Dim>> sizes(std::string_view attribute, int index) const;

  /// Nothing if they depend on data.
  std::optional<std::vector<Dim>> known_sizes(Expr integers) const;
  std::optional<std::vector<double>> known_reals(Expr x) const;
  /// Fails the build or the run if the size is negative.
  Dim not_negative(const Dim& size, const std::string& what) const;

  // Attributes. Without a default, they are required.

  bool has(std::string_view name) const { return find(name) != nullptr; }
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const;
  float real(std::string_view name, std::optional<float> fallback = {}) const;
  std::string text(std::string_view name) const;
  /// One of `allowed`, of which the first is the default.
  std::string choice(std::string_view name, std::initializer_list<std::string_view> allowed) const;
  Integers integers(std::string_view name, std::optional<Integers> fallback = {}) const;
  std::vector<float> reals(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const;
  DType dtype(std::string_view name, std::optional<DType> fallback = {}) const;
  TensorPtr tensor(std::string_view name) const;
  const Graph& graph(std::string_view name) const;

  // New values.

  /// The results of another operator, at the newest opset.
  std::vector<Expr> invoke(const std::string& op_type,
                           const std::vector<std::optional<Expr>>& inputs,
                           std::vector<Attribute> attributes = {}, int output_count = 1) const;
  /// A node that the host computes. Each of `defines` is a whole axis of an output.
  std::vector<Expr> on_host(ir::Opaque function, const std::vector<Expr>& inputs,
                            std::vector<ir::Type> outputs, std::vector<Symbol> defines = {}) const;
  Dim new_size(std::vector<Symbol>& defines, const Dim& most = Interval::kUnbounded) const;

  Expr scalar(DType dtype, double value) const;
  Expr list(const std::vector<float>& values) const;
  Expr zeros(DType dtype, Shape shape) const;
  Expr size_scalar(const Dim& size) const;
  Expr iota(const Dim& length, int axis = 0, int rank = 1) const;

 private:
  const AttributeValue* find(std::string_view name) const;
  template <class T>
  T attribute(std::string_view name, std::optional<T> fallback = {}) const;
  Expr typed_input(int index, int least_rank, bool (*accepts)(DType), const char* expected) const;

  Scope* scope_;
  const Node* node_;
  std::int64_t opset_;
  std::vector<ir::Value*> inputs_;
};

/// Whether it depends on a tensor's elements, and not only on shapes.
bool is_read_from_data(const Dim& size);
/// Counts a negative axis from the end.
int to_axis(std::int64_t axis, int rank);
/// Also refuses an axis that is given twice.
std::vector<int> to_axes(const std::vector<std::int64_t>& axes, int rank);
/// For each axis, whether it is among `axes`, which may be known only when the model runs.
std::vector<Dim> axis_flags(const Call& call, const std::vector<Dim>& axes, int rank);
/// The shape without the flagged axes, of which there are `count`.
Shape without_axes(const Shape& shape, const std::vector<Dim>& flags, std::size_t count);
/// As [outer, the axis, inner].
Shape around_axis(const Call& call, const Shape& shape, const Dim& axis);
/// Cuts a whole axis into parts.
std::vector<Expr> split_into(const Call& call, Expr x, int axis, const std::vector<Dim>& lengths);
void check_length(std::string_view what, std::size_t given, std::size_t expected);
/// `operand`, once checked to broadcast to the shape of `x` without enlarging it.
Expr fitting(Expr operand, Expr x);
/// Fails the build or the run unless the shapes are equal.
void require_shape(Expr x, const Shape& expected, const std::string& what);

}  // namespace ingot::onnx
