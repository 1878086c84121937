// Checks a graph against the contracts in primitives.h and program.h.
#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/fail.h"
#include "ir/graph.h"

namespace ingot::ir {
namespace {

/// Sizes that differ in form may be tied by a Require, so only a certain difference is a fault.
bool may_equal(const Dim& a, const Dim& b) { return a == b || equal(a, b) != 0; }

bool may_equal(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](const Dim& x, const Dim& y) { return may_equal(x, y); });
}

bool may_repeat_to(const Shape& from, const Shape& to) {
  return std::ranges::equal(from, to,
                            [](const Dim& x, const Dim& y) { return x == 1 || may_equal(x, y); });
}

class NodeChecker {
 public:
  explicit NodeChecker(const Node& node) : node_(node) {}

  void check() {
    std::visit(*this, node_.primitive);
    if (node_.is<Map>() || has_epilogue(node_.primitive)) {
      check_program();
    } else {
      expect(node_.program.empty(), "no program");
    }
  }

  void expect(bool condition, const char* expected) const {
    if (condition) return;
    std::string signature;
    for (const Value* input : node_.inputs) signature += type_text(*input);
    signature += " ->";
    for (const auto& output : node_.outputs) signature += type_text(*output);
    const std::string origin = node_.origins.empty() ? "" : " of '" + node_.origins[0].name + "'";
    fail(ErrorCode::kInvalidGraph, "invalid {}{}:{}; expected {}", name_of(node_.primitive), origin,
         signature, expected);
  }

  void operator()(const Constant& p) const {
    expect_counts(0, 0);
    expect(p.source && p.source->dtype == out().dtype && to_shape(p.source->shape) == out().shape,
           "the type of its source");
  }
  void operator()(const Sizes& p) const {
    expect_counts(0, 0);
    expect(element_count(out().shape) == Dim(std::ssize(p.values)), "a value per element");
  }
  void operator()(const ReadSizes&) const {
    expect_counts(1, 1, 0);
    expect(element_count(in(0).shape) == Dim(std::ssize(node_.defines)), "a symbol per element");
  }
  void operator()(const Require&) const { expect_counts(0, 0, 0); }
  void operator()(const Map&) const {
    expect_counts(0, kAny);
    expect(!node_.program.empty(), "a program");
  }
  void operator()(const Reshape&) const {
    expect_counts(1, 1);
    expect(in(0).dtype == out().dtype, "one element type");
    expect(may_equal(element_count(in(0).shape), element_count(out().shape)), "as many elements");
  }
  void operator()(const Transpose& p) const {
    expect_like_input(1, 1);
    expect(std::ssize(p.permutation) == out().rank(), "an entry per axis");
    for (int axis = 0; axis < out().rank(); ++axis) {
      expect(std::ranges::count(p.permutation, axis) == 1, "a permutation");
    }
    for (int axis = 0; axis < out().rank(); ++axis) {
      expect(may_equal(out().shape[axis], in(0).shape[p.permutation[axis]]), "permuted sizes");
    }
  }
  void operator()(const Slice& p) const {
    expect_like_input(1, 1);
    expect(p.starts.size() == out().shape.size() && p.steps.size() == out().shape.size(),
           "a start and a step per axis");
    for (int axis = 0; axis < out().rank(); ++axis) {
      const Dim& length = out().shape[axis];
      if (!is_constant({length, p.starts[axis], p.steps[axis]}) || length == 0 || is_empty())
        continue;
      for (const Dim& end : {p.starts[axis], p.starts[axis] + (length - 1) * p.steps[axis]}) {
        const Dim& size = in(0).shape[axis];
        expect(end.value() >= 0 && (!size.is_constant() || end.value() < size.value()),
               "positions inside the input");
      }
    }
  }
  void operator()(const Broadcast&) const {
    expect_like_input(1, 1);
    for (int axis = 0; axis < out().rank(); ++axis) {
      const Dim& size = in(0).shape[axis];
      expect(may_equal(size, 1) || may_equal(size, out().shape[axis]), "sizes that broadcast");
    }
  }
  void operator()(const Concat& p) const {
    expect_like_input(1, kAny);
    expect(p.axis >= 0 && p.axis < out().rank(), "an axis of the output");
    Dim total = 0;
    for (const Value* part : node_.inputs) {
      expect(part->dtype == out().dtype && part->rank() == out().rank(), "one type and rank");
      Shape shape = part->shape;
      total = total + std::exchange(shape[p.axis], out().shape[p.axis]);
      expect(may_equal(shape, out().shape), "parts that differ only along the axis");
    }
    expect(may_equal(total, out().shape[p.axis]), "the sum of the parts");
  }
  void operator()(const Pad& p) const {
    expect_like_input(2, 2);
    expect(in(1).dtype == out().dtype && element_count(in(1).shape) == 1, "a scalar fill");
    expect(p.before.size() == out().shape.size() && p.after.size() == out().shape.size(),
           "two amounts per axis");
    for (int axis = 0; axis < out().rank(); ++axis) {
      expect(may_equal(p.before[axis] + in(0).shape[axis] + p.after[axis], out().shape[axis]),
             "the padded sizes");
    }
  }
  void operator()(const Gather& p) const {
    expect_counts(2, 2);
    expect(in(0).dtype == out().dtype && is_integer(in(1).dtype), "data and integer indices");
    expect(p.axis >= 0 && p.axis < in(0).rank(), "an axis of the data");
    Shape shape = in(0).shape;
    shape.insert(shape.erase(shape.begin() + p.axis), in(1).shape.begin(), in(1).shape.end());
    expect(may_equal(shape, out().shape), "the indices' shape in place of the axis");
  }
  void operator()(const Scatter&) const {
    expect_like_input(2, kAny);
    expect_counts(2 + out().rank(), 2 + out().rank());
    expect(may_equal(in(0).shape, out().shape) && in(1).dtype == out().dtype, "the data's type");
    for (int i = 2; i < node_.inputs.size(); ++i) {
      expect(in(i).dtype == DType::kInt64 && may_equal(in(i).shape, in(1).shape),
             "int64 positions shaped like the updates");
    }
  }
  void operator()(const Reduce& p) const {
    expect_counts(1, 1);
    Shape shape = in(0).shape;
    int previous = -1;
    for (const int axis : p.axes) {
      expect(axis > std::exchange(previous, axis) && axis < in(0).rank(), "sorted axes");
      shape[axis] = 1;
    }
    expect(may_equal(shape, out().shape), "the reduced axes to be 1");
    if (p.kind >= Reduce::Kind::kArgMin) {
      expect(p.axes.size() == 1 && out().dtype == DType::kInt64, "one axis and an int64 result");
    }
  }
  void operator()(const CumSum&) const { expect_rows(1); }
  void operator()(const Softmax&) const { expect_rows(1); }
  void operator()(const Normalize&) const { expect_rows(kAny); }
  void operator()(const TopK&) const {
    expect_counts(1, 1, 2);
    expect(in(0).rank() > 0 && out().rank() == in(0).rank() && out(1).dtype == DType::kInt64 &&
               out().shape == out(1).shape,
           "values and int64 indices of one shape");
  }
  void operator()(const MatMul&) const {
    expect_counts(2, kAny);
    const Shape& a = in(0).shape;
    const Shape& b = in(1).shape;
    expect(
        a.size() >= 2 && a.size() == out().shape.size() && (b.size() == 2 || b.size() == a.size()),
        "matrices of the output's rank");
    expect(may_equal(a.back(), b.end()[-2]) && may_equal(a.end()[-2], out().shape.end()[-2]) &&
               may_equal(b.back(), out().shape.back()),
           "[M, K] and [K, N] to give [M, N]");
    const auto batch = [](const Shape& shape) { return Shape(shape.begin(), shape.end() - 2); };
    expect(may_repeat_to(batch(a), batch(out().shape)) &&
               (b.size() == 2 || may_repeat_to(batch(b), batch(out().shape))),
           "leading axes that broadcast");
    expect_one_float_type(2);
  }
  void operator()(const QuantizedMatMul& p) const {
    expect_counts(4, kAny);
    expect(in(0).rank() >= 2 && in(1).rank() == 2 && p.block_size > 0, "matrices and a block size");
    const Shape& q = in(1).shape;
    Shape result = in(0).shape;
    expect(may_equal(std::exchange(result.back(), q[0]), q[1]) && may_equal(result, out().shape),
           "[M, K] and [N, K] to give [M, N]");
    const Shape blocks{q[0], ceil_div(q[1], p.block_size)};
    expect(in(2).shape == blocks && in(3).shape == blocks, "a scale and a zero per block");
  }
  void operator()(const Conv& p) const { expect_convolution(p.window, p.groups); }
  void operator()(const ConvTranspose& p) const { expect_convolution(p.window, p.groups); }
  void operator()(const Pool& p) const {
    expect_counts(1, 1);
    expect_window(p.window);
    expect(may_equal(in(0).shape.back(), out().shape.back()), "the input's channels");
  }
  void operator()(const Attention&) const {
    expect_counts(3, 4);
    for (const Value* input : node_.inputs) expect(input->rank() == 4, "inputs of rank 4");
    const Shape& q = in(0).shape;
    const Shape& k = in(1).shape;
    const Shape& v = in(2).shape;
    expect(may_equal(k, {q[0], v[1], v[2], q[3]}) && may_equal(q[0], v[0]), "q, k and v to fit");
    expect(may_equal(out().shape, {q[0], q[2], q[1], v[3]}), "a result [B, S, H, E]");
    expect(node_.inputs.size() == 3 || may_repeat_to(in(3).shape, {q[0], q[1], q[2], k[2]}),
           "a bias that broadcasts to the scores");
    expect_one_float_type(3);
  }
  void operator()(const Recurrent& p) const {
    const bool lstm = p.cell == Recurrent::Cell::kLstm;
    expect_counts(lstm || p.cell == Recurrent::Cell::kGru ? 4 : 3, lstm ? 6 : 5, lstm ? 3 : 2);
    expect(in(0).rank() == 4 && in(1).rank() == 3, "gates of rank 4 and weights of rank 3");
    const Shape& gates = in(0).shape;
    const Dim& hidden = in(1).shape[2];
    expect(may_equal(in(1).shape, {gates[2], gates[3], hidden}), "weights [D, G * H, H]");
    expect(may_equal(in(2).shape, {gates[2], gates[1], hidden}), "a first state [D, B, H]");
    expect(may_equal(out().shape, {gates[0], gates[1], gates[2], hidden}), "states [T, B, D, H]");
    expect(p.activations.empty() ||
               gates[2] * std::ssize(usual_activations(p.cell)) == std::ssize(p.activations),
           "activations for each direction");
  }
  void operator()(const If& p) const {
    expect(!node_.inputs.empty() && in(0).dtype == DType::kBool, "a bool condition");
    for (const Graph* region : {p.if_true.get(), p.if_false.get()}) {
      expect(region && region->inputs.size() + 1 == node_.inputs.size() &&
                 region->outputs.size() == node_.outputs.size(),
             "branches that take the captured values and give the outputs");
    }
  }
  void operator()(const Loop& p) const {
    expect(p.body && p.carried_count >= 0 && std::ssize(node_.inputs) >= 2 + p.carried_count &&
               std::ssize(node_.outputs) >= p.carried_count &&
               p.body->inputs.size() == node_.inputs.size() &&
               p.body->outputs.size() == node_.outputs.size() + 1,
           "a body that matches the loop's inputs and outputs");
  }
  void operator()(const Opaque& p) const { expect(p.compute != nullptr, "a function"); }

 private:
  static constexpr int kAny = INT32_MAX;

  static std::string type_text(const Value& value) {
    return " " + name_of(value.dtype) + ingot::to_text(value.shape);
  }
  const Value& in(int index) const { return *node_.inputs[index]; }
  const Value& out(int index = 0) const { return *node_.outputs[index]; }
  bool is_empty() const { return element_count(out().shape) == 0; }

  void expect_counts(int least_inputs, int most_inputs, int outputs = 1) const {
    const auto inputs = std::ssize(node_.inputs);
    expect(inputs >= least_inputs && inputs <= most_inputs && std::ssize(node_.outputs) == outputs,
           "another number of inputs or outputs");
  }
  void expect_like_input(int least_inputs, int most_inputs) const {
    expect_counts(least_inputs, most_inputs);
    expect(in(0).dtype == out().dtype && in(0).rank() == out().rank(), "the input's type and rank");
  }
  void expect_rows(int most_inputs) const {
    expect_counts(1, most_inputs);
    expect(in(0).rank() > 0 && may_equal(in(0).shape, out().shape), "one shape, of rank 1 or more");
  }
  void expect_one_float_type(int count) const {
    for (int i = 1; i < count; ++i) {
      expect(in(i).dtype == in(0).dtype || (is_integer(in(i).dtype) && is_integer(in(0).dtype)),
             "factors of one type");
    }
  }
  void expect_window(const Window& w) const {
    const std::size_t axes = w.size.size();
    expect(in(0).shape.size() == axes + 2 && out().shape.size() == axes + 2 &&
               w.strides.size() == axes && w.dilations.size() == axes &&
               w.pad_before.size() == axes && w.pad_after.size() == axes,
           "a window with an entry per spatial axis");
  }
  void expect_convolution(const Window& window, std::int64_t groups) const {
    expect_counts(2, kAny);
    expect_window(window);
    const Shape& weights = in(1).shape;
    expect(in(1).rank() == in(0).rank() && may_equal(weights[0], out().shape.back()) &&
               may_equal(weights.back() * groups, in(0).shape.back()) &&
               may_equal(Shape(weights.begin() + 1, weights.end() - 1), to_shape(window.size)),
           "weights [O, window..., C / groups]");
    expect_one_float_type(2);
  }

  void check_operand(const Instruction& instruction, const std::vector<DType>& args) const {
    const int slot = instruction.slot;
    expect(slot >= own_input_count(node_.primitive) && slot < node_.inputs.size(),
           "a program that reads only its operands");
    expect(held_type(in(slot).dtype) == held_type(instruction.type), "reads of an operand's type");
    if (instruction.op == Op::kLoad) {
      expect(may_repeat_to(in(slot).shape, out().shape), "loaded operands that broadcast");
      expect(!is_fetched(node_.program, slot), "no operand both loaded and fetched");
    } else {
      expect(args == std::vector(in(slot).rank(), DType::kInt64), "an int64 position per axis");
    }
  }

  void check_instruction(const Instruction& instruction, const std::vector<DType>& args) const {
    const Op op = instruction.op;
    expect(arity_of(op) < 0 || arity_of(op) == args.size(), "the operation's number of arguments");
    if (reads_operand(op)) {
      check_operand(instruction, args);
    } else if (op == Op::kResult) {
      expect(!node_.is<Map>(), "'result' only in an epilogue");
    } else if (op == Op::kIndex || op == Op::kSize) {
      expect(instruction.type == DType::kInt64, "int64 positions and sizes");
      expect(op == Op::kSize || (instruction.slot >= 0 && instruction.slot < out().rank()),
             "a position along an axis of the output");
    } else if (op > Op::kCast) {
      expect(result_type(op, args) == held_type(instruction.type), "the operation's result type");
    }
  }

  void check_program() const {
    const Program& program = node_.program;
    for (int index = 0; index < program.size(); ++index) {
      std::vector<DType> args;
      for (const int arg : program[index].args) {
        expect(arg >= 0 && arg < index, "arguments that are computed before their use");
        args.push_back(held_type(program[arg].type));
      }
      check_instruction(program[index], args);
    }
    expect(program.empty() || held_type(program.back().type) == held_type(out().dtype),
           "a program that ends in the output's type");
  }

  const Node& node_;
};

}  // namespace

void verify(const Graph& graph) {
  std::unordered_set<const Value*> made;
  std::unordered_set<int> undefined;
  for (const auto& input : graph.inputs) made.insert(input.get());
  for (const Node& node : graph.nodes) {
    for (const Symbol& symbol : node.defines) undefined.insert(symbol.id);
  }
  for (const Node& node : graph.nodes) {
    NodeChecker checker(node);
    for (const Value* input : node.inputs) {
      if (!made.contains(input)) {
        fail(ErrorCode::kInvalidGraph, "an input of a {} is used before it is made",
             name_of(node.primitive));
      }
    }
    checker.check();
    for (const Symbol& symbol : node.defines) undefined.erase(symbol.id);
    for (const Dim& dim : undefined.empty() ? Shape{} : dims_of(node)) {
      for (const Symbol& symbol : dim.symbols()) {
        checker.expect(!undefined.contains(symbol.id), "only sizes that are already known");
      }
    }
    for (const auto& output : node.outputs) made.insert(output.get());
    for (const Graph* region : regions_of(node)) verify(*region);
  }
  for (const Value* output : graph.outputs) {
    if (!made.contains(output)) fail(ErrorCode::kInvalidGraph, "an output is not in its graph");
  }
}

}  // namespace ingot::ir
