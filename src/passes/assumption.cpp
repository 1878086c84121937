#include "passes/assumption.h"

#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "base/elements.h"
#include "passes/match.h"
#include "passes/views.h"

namespace ingot::passes {
namespace {

using Kind = Assumption::Kind;

/// The source weight that all the value's elements are copies of, if there is one.
const LazyTensor* source_of(Value* value) {
  const Value* base = view_chain(value).base;
  if (const Node* constant = made_by<ir::Constant>(base)) {
    return constant->as<ir::Constant>()->source.get();
  }
  const std::vector<Value*> cast = operands_of(base, Op::kCast);
  const bool is_exact =
      !cast.empty() && base->dtype == DType::kFloat32 && size_of(cast[0]->dtype) <= 2;
  return is_exact ? source_of(cast[0]) : nullptr;
}

bool assume(const Rewriter& rewriter, const Assumption& assumption) {
  const Options& options = rewriter.options();
  return options.grant && assumption.tensor && assumption.other && options.grant(assumption);
}

}  // namespace

bool Assumption::holds(const Tensor& elements, const Tensor& other_elements) const {
  const std::vector<double> values = to_doubles(elements);
  if (kind == Kind::kSame) return values.size() == 1 && values == to_doubles(other_elements);
  return std::ranges::all_of(values, [&](double value) {
    return kind == Kind::kPositive ? value > 0 && std::isfinite(value) : value == number;
  });
}

bool is_positive(Rewriter& rewriter, Value* value) {
  if (const std::optional<double> literal = real_of(value)) return *literal > 0;
  const LazyTensor* source = source_of(value);
  return assume(rewriter, {Kind::kPositive, source, source});
}

bool is_filled_with(Rewriter& rewriter, Value* value, double number, Kind kind) {
  if (const std::optional<double> literal = real_of(value)) return *literal == number;
  const LazyTensor* source = source_of(value);
  return assume(rewriter, {kind, source, source, number});
}

bool are_same(Rewriter& rewriter, Value* a, Value* b) {
  if (real_of(a) || real_of(b)) return real_of(a) == real_of(b);
  const LazyTensor* first = source_of(a);
  const LazyTensor* second = source_of(b);
  if (first && first == second) return checked_count(first->shape) == 1;
  return assume(rewriter, {Kind::kSame, first, second});
}

}  // namespace ingot::passes
