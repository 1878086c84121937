#include "onnx/ops/einsum.h"

#include <algorithm>
#include <cctype>

#include "base/fail.h"

namespace ingot::onnx {
namespace {

/// A character for each axis. Those of an ellipsis count down to 1, and so sort before letters.
using Labels = std::string;

struct Factor {
  Expr x;
  Labels labels;
};

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

bool is_letter(char label) { return std::isalpha(static_cast<unsigned char>(label)) != 0; }

Labels keep_if(Labels labels, const Labels& others, bool among) {
  std::erase_if(labels, [&](char label) { return has(others, label) != among; });
  return labels;
}

Labels ellipsis_labels(std::int64_t count) {
  Labels labels;
  for (; count > 0; --count) labels.push_back(static_cast<char>(count));
  return labels;
}

Labels parse_term(std::string term, std::int64_t ellipsis_rank) {
  const std::size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  if (!std::ranges::all_of(term, is_letter)) {
    fail(ErrorCode::kInvalidNode, "the equation's term '{}' must have only letters and one '...'",
         term);
  }
  return dots == std::string::npos ? term : term.insert(dots, ellipsis_labels(ellipsis_rank));
}

std::vector<Factor> parse_factors(const std::string& terms, const std::vector<Expr>& operands) {
  if (std::ranges::count(terms, ',') + 1 != std::ssize(operands)) {
    fail(ErrorCode::kInvalidNode, "the terms '{}' do not match its {} inputs", terms,
         operands.size());
  }
  std::vector<Factor> factors;
  std::size_t start = 0;
  for (const Expr& x : operands) {
    const std::string term = terms.substr(start, terms.find(',', start) - start);
    start += term.size() + 1;
    factors.push_back({x, parse_term(term, x.rank() - std::ranges::count_if(term, is_letter))});
    if (std::ssize(factors.back().labels) != x.rank()) {
      fail(ErrorCode::kInvalidNode, "the term '{}' does not match the shape {}", term,
           to_text(x.shape()));
    }
  }
  return factors;
}

/// Without `given`, the ellipsis and then the letters that occur once, in order.
Labels result_labels(const std::optional<std::string>& given, Labels all) {
  std::ranges::sort(all);
  const auto letters = std::ranges::find_if(all, is_letter);
  const int ellipsis_rank = letters == all.begin() ? 0 : letters[-1];
  if (!given) {
    Labels result = ellipsis_labels(ellipsis_rank);
    std::copy_if(letters, all.end(), std::back_inserter(result),
                 [&](char label) { return std::ranges::count(all, label) == 1; });
    return result;
  }
  Labels result = parse_term(*given, ellipsis_rank);
  for (const char label : result) {
    if (!has(all, label) || std::ranges::count(result, label) > 1) {
      fail(ErrorCode::kInvalidNode, "the result's label '{}' is repeated, or is in no input",
           label);
    }
  }
  return result;
}

/// Takes the diagonal along each label that is repeated.
Factor without_repeats(const Factor& factor) {
  Labels distinct;
  for (const char label : factor.labels) {
    if (!has(distinct, label)) distinct.push_back(label);
  }
  if (distinct == factor.labels) return factor;
  const Expr x = factor.x;
  std::vector<Expr> at;
  for (const int axis : axis_range(0, x.rank())) {
    const char label = factor.labels[axis];
    const Dim& size = x.dim(static_cast<int>(factor.labels.find(label)));
    x.builder().require_equal(size, x.dim(axis), "the sizes along a diagonal");
    at.push_back(x.wrap(x.builder().iota(size, static_cast<int>(distinct.find(label)),
                                         static_cast<int>(distinct.size()))));
  }
  return {fetch(x, at), distinct};
}

std::vector<int> axes_of(const Factor& factor, const Labels& labels) {
  std::vector<int> axes;
  for (const char label : labels) axes.push_back(static_cast<int>(factor.labels.find(label)));
  return axes;
}

Shape sizes_of(const Factor& factor, const Labels& labels) {
  Shape sizes;
  for (const int axis : axes_of(factor, labels)) sizes.push_back(factor.x.dim(axis));
  return sizes;
}

Factor sum_all_but(const Factor& factor, const Labels& needed) {
  const std::vector<int> axes = axes_of(factor, keep_if(factor.labels, needed, false));
  return {squeeze(reduce(factor.x, ir::Reduce::Kind::kSum, axes), axes),
          keep_if(factor.labels, needed, true)};
}

Factor contract(Factor a, Factor b, const Labels& needed) {
  a = sum_all_but(a, needed + b.labels);
  b = sum_all_but(b, needed + a.labels);
  const Labels shared = keep_if(a.labels, b.labels, true);
  const Labels batch = keep_if(shared, needed, true);
  const Labels inner = keep_if(shared, needed, false);
  const Labels rows = keep_if(a.labels, shared, false);
  const Labels columns = keep_if(b.labels, shared, false);
  const Shape depth = a.x.builder().broadcast_shapes(sizes_of(a, inner), sizes_of(b, inner));
  const auto matrices = [&](const Factor& factor, const Labels& first, const Labels& second) {
    const auto sizes = [&](const Labels& part) {
      return part == inner ? depth : sizes_of(factor, part);
    };
    const Shape leading = sizes_of(factor, batch);
    const Expr x = transpose(factor.x, axes_of(factor, batch + first + second));
    return reshape(broadcast(x, join({leading, sizes(first), sizes(second)})),
                   join({leading, {element_count(sizes(first)), element_count(sizes(second))}}));
  };
  const Expr product = matmul(matrices(a, rows, inner), matrices(b, inner, columns));
  const Shape shape =
      join({product.dims(0, product.rank() - 2), sizes_of(a, rows), sizes_of(b, columns)});
  return {reshape(cast(product, a.x.dtype()), shape), batch + rows + columns};
}

}  // namespace

Expr einsum(const std::string& equation, const std::vector<Expr>& operands) {
  std::string text = equation;
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  const std::vector<Factor> factors = parse_factors(text.substr(0, arrow), operands);
  Labels later;
  for (const Factor& factor : factors) later += factor.labels;
  const Labels result = result_labels(
      arrow == std::string::npos ? std::nullopt : std::optional(text.substr(arrow + 2)), later);

  Factor total = without_repeats(factors[0]);
  later.erase(0, factors[0].labels.size());
  for (std::size_t i = 1; i < factors.size(); ++i) {
    later.erase(0, factors[i].labels.size());
    total = contract(total, without_repeats(factors[i]), result + later);
  }
  total = sum_all_but(total, result);
  return transpose(total.x, axes_of(total, result));
}

}  // namespace ingot::onnx
