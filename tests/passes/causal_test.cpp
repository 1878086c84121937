// Biases that are causal masks, and some that only look so.
#include "passes/fixture.h"

namespace ingot::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Causal : public PassTest {
 protected:
  /// "offset, inputs" of the optimised attention, or "no" if it is not causal.
  std::string outcome(Value* visible, double fill) {
    Value* bias = with_rank(apply(Op::kSelect, {visible, number(0), number(fill)}), 4);
    Value* k = floats({1, 2, bias->shape[3], 4});
    Value* y = attention(floats({1, 2, bias->shape[2], 4}), k, k, bias, {});
    optimized({y}, kCompiled);
    optimized({y});
    const ir::Node& node = *running<ir::Attention>().at(0);
    const ir::Attention& found = *node.as<ir::Attention>();
    return found.causal ? found.causal_offset.text() + ", " + std::to_string(node.inputs.size())
                        : "no";
  }
  Value* compare(Op op, const Dim& queries, const Dim& keys, const Dim& offset) {
    return apply(op, {iota(keys, 1, 2), plus(iota(queries, 0, 2), size_scalar(offset))});
  }
  Value* stored(const std::vector<double>& values) {
    return constant(tensor(DType::kBool, {4, 4}, values));
  }
};

TEST_F(Causal, AComputedMaskFollowsThePast) {
  const Dim n = input_size("n");
  const Dim past = input_size("past");
  floats({past});
  EXPECT_EQ(outcome(compare(Op::kLessEqual, n, n + past, past), -3e38), "past, 3");
  EXPECT_EQ(outcome(compare(Op::kLess, n, n, 1), -kInfinity), "0, 3");
  EXPECT_EQ(outcome(compare(Op::kLess, n, n, 0), -3e38), "no");
  EXPECT_EQ(outcome(compare(Op::kLessEqual, n, n, 0), -2), "no");
  EXPECT_EQ(outcome(apply(Op::kNot, {compare(Op::kLess, n, n, 0)}), -3e38), "no");
}

TEST_F(Causal, AStoredMaskMayBeSliced) {
  Value* triangle = stored({1, 0, 0, 0, 1, 1, 0, 0, 1, 1, 1, 0, 1, 1, 1, 1});
  EXPECT_EQ(outcome(triangle, -3e38), "0, 3");
  EXPECT_EQ(outcome(slice_axis(triangle, 0, 1, 2), -3e38), "1, 3");
  EXPECT_EQ(outcome(stored({1, 0, 0, 0, 1, 1, 0, 0, 1, 1, 1, 0, 0, 1, 1, 1}), -3e38), "no");
  const Dim n = input_size("n");
  EXPECT_EQ(outcome(slice_axis(slice_axis(triangle, 0, 0, n), 1, 0, n), -3e38), "0, 3");
}

TEST_F(Causal, AGainForEachHeadMovesToTheQueries) {
  Value* scores = times(matmul(floats({2, 3, 5, 4}), floats({2, 3, 4, 5})), weights({3, 1, 1}));
  Value* mask = apply(Op::kSelect, {compare(Op::kLessEqual, 5, 5, 0), number(0), number(-3e38)});
  EXPECT_EQ(optimized({matmul(softmax(plus(scores, mask)), floats({2, 3, 5, 4}))}),
            "Map Attention");
  EXPECT_TRUE(running<ir::Attention>().at(0)->as<ir::Attention>()->causal);
}

TEST_F(Causal, PaddingStaysAsABias) {
  const Dim n = input_size("n");
  Value* real = apply(Op::kLess, {floats({1, n}), number(9)});
  Value* visible = apply(Op::kAnd, {compare(Op::kLessEqual, n, n, 0), real});
  EXPECT_EQ(outcome(visible, -kInfinity), "0, 4");
  EXPECT_EQ(outcome(visible, -3e38), "no");
}

}  // namespace
}  // namespace ingot::test
