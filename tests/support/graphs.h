// Small graphs with control flow, for the tests of whatever runs them.
#pragma once

#include <memory>
#include <utility>

#include "ir/builder.h"

namespace ingot::test {

/// A graph with a builder that appends to it.
struct Sketch : ir::Builder {
  explicit Sketch(std::shared_ptr<ir::Graph> graph = std::make_shared<ir::Graph>())
      : Builder(*graph), owned(std::move(graph)) {}

  /// An empty region that shares this graph's symbols.
  Sketch region() const { return Sketch(std::make_shared<ir::Graph>(owned->symbols)); }

  ir::Value* input(DType dtype, Shape shape) { return owned->add_input({dtype, std::move(shape)}); }

  /// A symbol that is bound from the inputs.
  Dim input_size(std::string name) {
    return Dim(owned->input_symbols.emplace_back(owned->symbols->add(std::move(name))));
  }

  std::shared_ptr<ir::Graph> owned;
};

/// (flag, x [n, 4]) -> x times a captured constant matrix if `flag`, else the first row of x.
inline Sketch branching_graph(const Tensor& matrix) {
  Sketch g;
  ir::Value* flag = g.input(DType::kBool, {});
  ir::Value* x = g.input(DType::kFloat32, {g.input_size("n"), 4});
  ir::Value* weights = g.constant(matrix);
  Sketch yes = g.region();
  Sketch no = g.region();
  for (Sketch* side : {&yes, &no}) {
    side->input(x->dtype, x->shape);
    side->input(weights->dtype, weights->shape);
  }
  yes.graph().outputs = {yes.matmul(yes.graph().inputs[0].get(), yes.graph().inputs[1].get())};
  no.graph().outputs = {no.slice_axis(no.graph().inputs[0].get(), 0, 0, 1)};
  const Symbol rows = g.graph().symbols->add("rows");
  ir::Node& node =
      g.add(ir::If{yes.owned, no.owned}, {flag, x, weights}, {{x->dtype, {Dim(rows), 4}}});
  node.defines = {rows};
  g.graph().outputs = {node.output()};
  return g;
}

/// (limit, x [1], most) -> x with each trip's number appended, and its sum after each trip. Stops
/// once the sum reaches `most`.
inline Sketch growing_loop_graph() {
  Sketch g;
  ir::Value* limit = g.input(DType::kInt64, {});
  ir::Value* x = g.input(DType::kFloat32, {1});
  ir::Value* most = g.input(DType::kFloat32, {});

  Sketch body = g.region();
  ir::Value* trip = body.input(DType::kInt64, {});
  body.input(DType::kBool, {});
  ir::Value* carried = body.input(DType::kFloat32, {body.input_size("length")});
  ir::Value* bound = body.input(DType::kFloat32, {});
  ir::Value* longer = body.concat({carried, body.reshape(body.cast(trip, x->dtype), {1})}, 0);
  ir::Value* sum = body.reshape(body.reduce(longer, {.axes = {0}}), {});
  body.graph().outputs = {body.apply(ir::Op::kLess, {sum, bound}), longer, sum};

  const Symbol length = g.graph().symbols->add("last length");
  const Symbol trips = g.graph().symbols->add("trips");
  ir::Node& node =
      g.add(ir::Loop{body.owned, 1}, {limit, g.integer_scalar(DType::kBool, 1), x, most},
            {{x->dtype, {Dim(length)}}, {x->dtype, {Dim(trips)}}});
  node.defines = {length, trips};
  g.graph().outputs = {node.output(0), node.output(1)};
  return g;
}

}  // namespace ingot::test
