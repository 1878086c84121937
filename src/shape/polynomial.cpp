// The canonical form, and the ring operations that keep it.
#include <algorithm>
#include <iterator>

#include "base/checked.h"
#include "base/fail.h"
#include "shape/terms.h"

namespace ingot {
namespace {

__extension__ using Wide = __int128;

/// Expressions share their parts, so a few operations could otherwise make one that takes
/// exponential time, or a whole stack, to walk.
constexpr std::int64_t kMostCost = 4096;

void check_cost(std::int64_t cost) {
  if (cost > kMostCost) {
    fail(ErrorCode::kUnsupportedNodeShape,
         "a size is computed by an expression of {} parts; at most {} are supported", cost,
         kMostCost);
  }
}

std::int64_t saturate(Wide value) {
  return static_cast<std::int64_t>(std::clamp<Wide>(value, INT64_MIN, INT64_MAX));
}

Interval product_range(Interval a, Interval b) {
  const auto [least, most] = std::minmax({Wide{a.least} * b.least, Wide{a.least} * b.most,
                                          Wide{a.most} * b.least, Wide{a.most} * b.most});
  return {saturate(least), saturate(most)};
}

template <class T>
int order(const T& a, const T& b) {
  return a < b ? -1 : b < a;
}

/// Graded lexicographic order: multiplying keeps it, which long division relies on.
int compare_factors(const Factors& a, const Factors& b) {
  if (a.size() != b.size()) return order(b.size(), a.size());
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (const int result = DimAlgebra::compare(*a[i], *b[i])) return result;
  }
  return 0;
}

bool atom_before(const std::shared_ptr<const Atom>& a, const std::shared_ptr<const Atom>& b) {
  return DimAlgebra::compare(*a, *b) < 0;
}

std::vector<Term> all_terms(const Dim& dim) {
  std::vector<Term> terms = DimAlgebra::terms(dim);
  if (DimAlgebra::offset(dim) != 0) terms.push_back({DimAlgebra::offset(dim), {}});
  return terms;
}

std::optional<Term> divide_terms(const Term& a, const Term& b) {
  if (floor_remainder(a.coefficient, b.coefficient) != 0) return std::nullopt;
  Term quotient{floor_quotient(a.coefficient, b.coefficient), {}};
  std::set_difference(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                      std::back_inserter(quotient.factors), atom_before);
  if (quotient.factors.size() + b.factors.size() != a.factors.size()) return std::nullopt;
  return quotient;
}

Dim from_atom(Atom atom) {
  return DimAlgebra::sum({{1, {std::make_shared<const Atom>(std::move(atom))}}});
}

}  // namespace

std::int64_t floor_remainder(std::int64_t a, std::int64_t b) {
  if (b == 0) fail(ErrorCode::kInvalidValue, "the size {} is divided by zero", a);
  const std::int64_t remainder = b == -1 ? 0 : a % b;
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

std::int64_t floor_quotient(std::int64_t a, std::int64_t b) {
  if (b == -1) return checked_mul(a, -1);
  const bool inexact = floor_remainder(a, b) != 0;
  return a / b - static_cast<int>(inexact && (a < 0) != (b < 0));
}

const std::vector<Term>& DimAlgebra::terms(const Dim& dim) {
  static const std::vector<Term> none;
  return dim.terms_ ? dim.terms_->terms : none;
}

Interval DimAlgebra::range(const Dim& dim) {
  return dim.terms_ ? dim.terms_->range : Interval{dim.value_, dim.value_};
}

int DimAlgebra::compare(const Atom& a, const Atom& b) {
  if (&a == &b) return 0;
  if (a.kind != b.kind) return order(a.kind, b.kind);
  if (a.kind == Atom::Kind::kSymbol) return order(a.symbol.id, b.symbol.id);
  if (a.hash != b.hash) return order(a.hash, b.hash);
  if (a.args.size() != b.args.size()) return order(a.args.size(), b.args.size());
  for (std::size_t i = 0; i < a.args.size(); ++i) {
    if (const int result = compare(a.args[i], b.args[i])) return result;
  }
  return 0;
}

int DimAlgebra::compare(const Dim& a, const Dim& b) {
  const std::vector<Term>& left = terms(a);
  const std::vector<Term>& right = terms(b);
  if (left.size() != right.size()) return order(right.size(), left.size());
  for (std::size_t i = 0; i < left.size() && a.terms_ != b.terms_; ++i) {
    if (const int result = compare_factors(left[i].factors, right[i].factors)) return result;
    if (const int result = order(left[i].coefficient, right[i].coefficient)) return result;
  }
  return order(a.value_, b.value_);
}

Dim DimAlgebra::sum(std::vector<Term> terms, std::int64_t offset) {
  std::sort(terms.begin(), terms.end(),
            [](const Term& a, const Term& b) { return compare_factors(a.factors, b.factors) < 0; });
  Dim::Terms merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      offset = checked_add(offset, term.coefficient);
    } else if (merged.terms.empty() ||
               compare_factors(merged.terms.back().factors, term.factors) != 0) {
      merged.terms.push_back(std::move(term));
    } else {
      std::int64_t& coefficient = merged.terms.back().coefficient;
      coefficient = checked_add(coefficient, term.coefficient);
    }
  }
  std::erase_if(merged.terms, [](const Term& term) { return term.coefficient == 0; });
  Dim result = offset;
  if (merged.terms.empty()) return result;

  Wide least = offset;
  Wide most = offset;
  for (const Term& term : merged.terms) {
    Interval range{term.coefficient, term.coefficient};
    merged.hash = mix_hash(merged.hash, term.coefficient);
    for (const auto& factor : term.factors) {
      range = product_range(range, factor->range);
      merged.hash = mix_hash(merged.hash, factor->hash);
      merged.cost += factor->cost;
    }
    least += range.least;
    most += range.most;
  }
  check_cost(merged.cost);
  merged.range = {saturate(least), saturate(most)};
  result.terms_ = std::make_shared<const Dim::Terms>(std::move(merged));
  return result;
}

Dim DimAlgebra::atom(Atom::Kind kind, std::vector<Dim> args, Interval range) {
  if (range.least == range.most) return range.least;
  Atom atom{.kind = kind, .args = std::move(args), .range = range};
  atom.hash = static_cast<std::size_t>(kind);
  for (const Dim& arg : atom.args) {
    atom.hash = mix_hash(atom.hash, arg.hash());
    if (arg.terms_) atom.cost += arg.terms_->cost;
  }
  return from_atom(std::move(atom));
}

const Atom* as_atom(const Dim& dim, Atom::Kind kind) {
  const std::vector<Term>& terms = DimAlgebra::terms(dim);
  if (terms.size() != 1 || DimAlgebra::offset(dim) != 0) return nullptr;
  const Term& term = terms[0];
  const bool alone = term.coefficient == 1 && term.factors.size() == 1;
  return alone && term.factors[0]->kind == kind ? term.factors[0].get() : nullptr;
}

Dim::Dim(Symbol symbol) {
  Atom atom{.range = symbol.bounds, .hash = mix_hash(0, symbol.id)};
  atom.symbol = std::move(symbol);
  *this = from_atom(std::move(atom));
}

std::size_t Dim::hash() const { return mix_hash(terms_ ? terms_->hash : 0, value_); }

bool operator==(const Dim& a, const Dim& b) {
  if (a.value_ != b.value_) return false;
  if (a.terms_ == b.terms_) return true;
  return a.terms_ && b.terms_ && a.terms_->hash == b.terms_->hash && DimAlgebra::compare(a, b) == 0;
}

Dim operator+(const Dim& a, const Dim& b) {
  const std::int64_t offset = checked_add(DimAlgebra::offset(a), DimAlgebra::offset(b));
  if (a.is_constant() && b.is_constant()) return offset;
  if (a == 0) return b;
  if (b == 0) return a;
  std::vector<Term> terms = DimAlgebra::terms(a);
  terms.insert(terms.end(), DimAlgebra::terms(b).begin(), DimAlgebra::terms(b).end());
  return DimAlgebra::sum(std::move(terms), offset);
}

Dim operator-(const Dim& a) { return a * -1; }

Dim operator-(const Dim& a, const Dim& b) { return a == b ? Dim(0) : a + -b; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return checked_mul(a.value(), b.value());
  if (a == 1) return b;
  if (b == 1) return a;
  const std::vector<Term> left = all_terms(a);
  const std::vector<Term> right = all_terms(b);
  check_cost(static_cast<std::int64_t>(left.size() * right.size()));
  std::vector<Term> terms;
  for (const Term& x : left) {
    for (const Term& y : right) {
      Term& product = terms.emplace_back(Term{checked_mul(x.coefficient, y.coefficient), {}});
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(product.factors), atom_before);
    }
  }
  return DimAlgebra::sum(std::move(terms));
}

std::optional<Dim> exact_div(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  if (b == 1) return a;
  if (a == b) return 1;
  const Term leading = all_terms(b).front();
  Dim quotient = 0;
  Dim rest = a;
  for (int step = 0; rest != 0; ++step) {
    std::optional<Term> term = divide_terms(all_terms(rest).front(), leading);
    if (!term || step > kMostCost) return std::nullopt;
    const Dim part = DimAlgebra::sum({std::move(*term)});
    quotient = quotient + part;
    rest = rest - part * b;
  }
  return quotient;
}

}  // namespace ingot
