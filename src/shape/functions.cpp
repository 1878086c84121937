// Division, extremes and comparisons: each makes an atom only when it cannot be simplified away.
#include <algorithm>
#include <iterator>
#include <numeric>

#include "base/fail.h"
#include "shape/terms.h"

namespace ingot {
namespace {

using Kind = Atom::Kind;
using Algebra = DimAlgebra;

constexpr Interval kAnyValue{INT64_MIN, INT64_MAX};
constexpr Interval kTruthValue{0, 1};

/// Whether the numbers are small enough to be multiplied in pairs and added without overflow.
/// Slices end at numbers like INT64_MAX, which only their ranges can deal with.
bool is_modest(const Dim& dim) {
  const auto modest = [](std::int64_t value) { return value > -(1 << 30) && value < (1 << 30); };
  return modest(Algebra::offset(dim)) &&
         std::ranges::all_of(Algebra::terms(dim),
                             [&](const Term& term) { return modest(term.coefficient); });
}

bool is_truth_value(const Dim& dim) {
  const Interval range = Algebra::range(dim);
  return range.least >= 0 && range.most <= 1;
}

Interval hull(Interval a, Interval b) {
  return {std::min(a.least, b.least), std::max(a.most, b.most)};
}

std::vector<Dim> sorted(std::vector<Dim> dims) {
  std::ranges::sort(dims, [](const Dim& a, const Dim& b) { return Algebra::compare(a, b) < 0; });
  dims.erase(std::unique(dims.begin(), dims.end()), dims.end());
  return dims;
}

bool is_never_negative(const Dim& dim, int& effort);

/// Tries to prove `rest + coefficient * atom >= 0` by bounding the atom with its arguments.
bool is_never_negative(const Dim& rest, std::int64_t coefficient, const Atom& atom, int& effort) {
  if (!std::ranges::all_of(atom.args, is_modest)) return false;
  if (atom.kind == Kind::kFloorDiv) {
    const Dim& divisor = atom.args[1];
    if (!divisor.is_constant()) return false;
    const Dim scaled = coefficient < 0 ? atom.args[0] : atom.args[0] - divisor + 1;
    return is_never_negative(rest * divisor + scaled * coefficient, effort);
  }
  if (atom.kind != Kind::kMin && atom.kind != Kind::kMax) return false;
  const auto holds = [&](const Dim& arg) {
    return is_never_negative(rest + arg * coefficient, effort);
  };
  const bool one_is_enough = (atom.kind == Kind::kMax) == (coefficient > 0);
  return one_is_enough ? std::ranges::any_of(atom.args, holds)
                       : std::ranges::all_of(atom.args, holds);
}

bool is_never_negative(const Dim& dim, int& effort) {
  const Interval range = Algebra::range(dim);
  if (range.least >= 0) return true;
  if (range.most < 0 || !is_modest(dim)) return false;
  for (const Term& term : Algebra::terms(dim)) {
    if (term.factors.size() != 1 || term.factors[0]->kind == Kind::kSymbol) continue;
    if (--effort < 0) return false;
    const Dim rest = dim - Algebra::sum({term});
    if (is_never_negative(rest, term.coefficient, *term.factors[0], effort)) return true;
  }
  return false;
}

bool is_below(const Dim& a, const Dim& b) {
  if (Algebra::range(a).most < Algebra::range(b).least) return true;
  return is_modest(a) && is_at_most(a + 1, b);
}

/// a = quotient * divisor + remainder. Only whole multiples move, so that ranges stay tight.
struct Split {
  Dim quotient;
  Dim remainder;
};

Split split_multiples(const Dim& a, std::int64_t divisor) {
  std::vector<Term> multiples;
  std::vector<Term> others;
  for (const Term& term : Algebra::terms(a)) {
    if (term.coefficient % divisor == 0) {
      multiples.push_back({term.coefficient / divisor, term.factors});
    } else {
      others.push_back(term);
    }
  }
  const std::int64_t offset = Algebra::offset(a);
  return {Algebra::sum(std::move(multiples), floor_quotient(offset, divisor)),
          Algebra::sum(std::move(others), floor_remainder(offset, divisor))};
}

/// For a dividend with no multiple of the positive divisor left in it.
Dim divide_remainder(const Dim& a, std::int64_t divisor) {
  const Dim varying = a - Algebra::offset(a);
  if (const std::int64_t common = std::gcd(varying.known_factor(), divisor); common > 1) {
    return floor_div(split_multiples(a, common).quotient, divisor / common);
  }
  for (const Term& term : Algebra::terms(a)) {
    const Dim part = Algebra::sum({term});
    const Atom* inner = as_atom(part, Kind::kFloorDiv);
    if (inner && inner->args[1].is_constant() && is_modest(inner->args[1]) && is_modest(a) &&
        is_modest(divisor)) {
      return floor_div(inner->args[0] + (a - part) * inner->args[1], inner->args[1] * divisor);
    }
  }
  const Interval range = Algebra::range(a);
  return Algebra::atom(Kind::kFloorDiv, {a, divisor},
                       {floor_quotient(range.least, divisor), floor_quotient(range.most, divisor)});
}

/// The largest single term that divides both.
Dim common_term(const Dim& a, const Dim& b) {
  Term common{std::gcd(a.known_factor(), b.known_factor()), {}};
  if (Algebra::offset(a) != 0 || Algebra::offset(b) != 0) return common.coefficient;
  common.factors = Algebra::terms(b).front().factors;
  for (const Dim* dim : {&a, &b}) {
    for (const Term& term : Algebra::terms(*dim)) {
      Factors shared;
      std::set_intersection(
          common.factors.begin(), common.factors.end(), term.factors.begin(), term.factors.end(),
          std::back_inserter(shared),
          [](const auto& x, const auto& y) { return Algebra::compare(*x, *y) < 0; });
      common.factors = std::move(shared);
    }
  }
  return Algebra::sum({std::move(common)});
}

Dim extreme(Kind kind, const Dim& a, const Dim& b) {
  const bool is_min = kind == Kind::kMin;
  if (is_at_most(a, b)) return is_min ? a : b;
  if (is_at_most(b, a)) return is_min ? b : a;
  // min(min(x, 9), 5) is min(x, 5).
  for (const auto& [nested, other] : {std::pair{a, b}, std::pair{b, a}}) {
    const Atom* inner = as_atom(nested, kind);
    for (int i = 0; inner && i < 2; ++i) {
      if (is_min ? is_at_most(other, inner->args[i]) : is_at_most(inner->args[i], other)) {
        return extreme(kind, inner->args[1 - i], other);
      }
    }
  }
  const auto pick = [&](std::int64_t x, std::int64_t y) { return (x < y) == is_min ? x : y; };
  const Interval x = Algebra::range(a);
  const Interval y = Algebra::range(b);
  return Algebra::atom(kind, sorted({a, b}), {pick(x.least, y.least), pick(x.most, y.most)});
}

/// The two sides of a comparison, with what they share cancelled.
std::vector<Dim> cancel_sides(const Dim& a, const Dim& b) {
  if (!is_modest(a) || !is_modest(b)) return {a, b};
  const Dim difference = a - b;
  std::vector<Term> positive;
  std::ranges::copy_if(Algebra::terms(difference), std::back_inserter(positive),
                       [](const Term& term) { return term.coefficient > 0; });
  const Dim left =
      Algebra::sum(std::move(positive), std::max<std::int64_t>(Algebra::offset(difference), 0));
  return {left, left - difference};
}

/// The argument that alone can make a min or max equal to `target`: x, for min(x, 512) and 1.
std::optional<Dim> deciding_argument(const Dim& dim, const Dim& target) {
  for (int i = 0; i < 2; ++i) {
    const Atom* least = as_atom(dim, Kind::kMin);
    if (least && is_below(target, least->args[i])) return least->args[1 - i];
    const Atom* most = as_atom(dim, Kind::kMax);
    if (most && is_below(most->args[i], target)) return most->args[1 - i];
  }
  return std::nullopt;
}

}  // namespace

bool is_at_most(const Dim& a, const Dim& b) {
  if (a == b || Algebra::range(a).most <= Algebra::range(b).least) return true;
  int effort = 24;
  return is_modest(a) && is_modest(b) && is_never_negative(b - a, effort);
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (b.is_constant()) {
    if (a.is_constant()) return floor_quotient(a.value(), b.value());
    if (b == 0) fail(ErrorCode::kInvalidValue, "the size {} is divided by zero", a.text());
    if (b.value() < 0) return floor_div(-a, -b);
    const auto [quotient, remainder] = split_multiples(a, b.value());
    return remainder.is_constant() ? quotient : quotient + divide_remainder(remainder, b.value());
  }
  if (std::optional<Dim> quotient = exact_div(a, b)) return *quotient;
  if (const Dim common = common_term(a, b); common != 1) {
    return floor_div(exact_div(a, common).value(), exact_div(b, common).value());
  }
  const Interval top = Algebra::range(a);
  const Interval bottom = Algebra::range(b);
  if (top.least < 0 || bottom.least < 0) return Algebra::atom(Kind::kFloorDiv, {a, b}, kAnyValue);
  return Algebra::atom(Kind::kFloorDiv, {a, b},
                       {0, top.most / std::max<std::int64_t>(bottom.least, 1)});
}

Dim ceil_div(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) {
    return floor_div(a, b) + static_cast<int>(floor_mod(a, b) != 0);
  }
  if (std::optional<Dim> quotient = exact_div(a, b)) return *quotient;
  if (b.is_constant() && b.value() < 0) return ceil_div(-a, -b);
  return Algebra::range(b).least >= 0 ? floor_div(a - 1, b) + 1 : -floor_div(-a, b);
}

Dim floor_mod(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return floor_remainder(a.value(), b.value());
  if (b.is_constant() && b.value() < 0) return -floor_mod(-a, -b);
  const Dim quotient = floor_div(a, b);
  if (quotient.is_constant()) return a - quotient * b;
  if (b.is_constant()) {
    const Dim remainder = split_multiples(a, b.value()).remainder;
    if (remainder != a) return floor_mod(remainder, b);
  } else if (exact_div(a, b)) {
    return 0;
  }
  const Interval bottom = Algebra::range(b);
  return Algebra::atom(Kind::kMod, {a, b},
                       bottom.least >= 0 ? Interval{0, bottom.most - 1} : kAnyValue);
}

Dim min(const Dim& a, const Dim& b) { return extreme(Kind::kMin, a, b); }

Dim max(const Dim& a, const Dim& b) { return extreme(Kind::kMax, a, b); }

Dim equal(const Dim& a, const Dim& b) {
  if (a == b) return 1;
  if (is_below(a, b) || is_below(b, a)) return 0;
  if (is_at_most(a, b) && is_at_most(b, a)) return 1;
  for (const auto& [x, y] : {std::pair{a, b}, std::pair{b, a}}) {
    if (is_truth_value(x) && y.is_constant()) return y == 1 ? x : 1 - x;
    if (std::optional<Dim> deciding = deciding_argument(x, y)) return equal(*deciding, y);
  }
  return Algebra::atom(Kind::kEqual, sorted(cancel_sides(a, b)), kTruthValue);
}

Dim less(const Dim& a, const Dim& b) {
  if (is_below(a, b)) return 1;
  if (is_at_most(b, a)) return 0;
  if (a == 0 && is_truth_value(b)) return b;
  return Algebra::atom(Kind::kLess, cancel_sides(a, b), kTruthValue);
}

Dim select(const Dim& condition, const Dim& if_nonzero, const Dim& if_zero) {
  const Dim is_zero = equal(condition, 0);
  if (is_zero.is_constant()) return is_zero == 1 ? if_zero : if_nonzero;
  if (if_nonzero == if_zero) return if_zero;
  if (if_nonzero == 1 && if_zero == 0) return 1 - is_zero;
  if (if_nonzero == 0 && if_zero == 1) return is_zero;
  // Choosing between two sizes when they are equal changes nothing.
  if (condition == equal(if_nonzero, if_zero)) return if_zero;
  // Nor does choosing by whether a size is zero, between zero and a multiple of it.
  if (const Atom* test = as_atom(condition, Kind::kLess);
      test && test->args[0] == 0 && if_nonzero == 0 && is_at_most(0, test->args[1]) &&
      exact_div(if_zero, test->args[1])) {
    return 0;
  }
  return Algebra::atom(Kind::kSelect, {condition, if_nonzero, if_zero},
                       hull(Algebra::range(if_nonzero), Algebra::range(if_zero)));
}

Dim broadcast_size(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_constant() && b.is_constant()) return max(a, b);
  if (b == min(a, 1)) return a;
  if (a == min(b, 1)) return b;
  std::vector<Dim> parts;
  for (const Dim* dim : {&a, &b}) {
    if (const Atom* nested = as_atom(*dim, Kind::kBroadcast)) {
      parts.insert(parts.end(), nested->args.begin(), nested->args.end());
    } else {
      parts.push_back(*dim);
    }
  }
  return Algebra::atom(Kind::kBroadcast, sorted(std::move(parts)),
                       hull(Algebra::range(a), Algebra::range(b)));
}

Dim apply_atom(Atom::Kind kind, const std::vector<Dim>& args) {
  switch (kind) {
    case Kind::kFloorDiv:
      return floor_div(args[0], args[1]);
    case Kind::kMod:
      return floor_mod(args[0], args[1]);
    case Kind::kMin:
    case Kind::kMax:
      return extreme(kind, args[0], args[1]);
    case Kind::kEqual:
      return equal(args[0], args[1]);
    case Kind::kLess:
      return less(args[0], args[1]);
    case Kind::kSelect:
      return select(args[0], args[1], args[2]);
    case Kind::kBroadcast:
      return std::accumulate(args.begin(), args.end(), Dim(1), broadcast_size);
    case Kind::kSymbol:
      break;
  }
  fail(ErrorCode::kInternalError, "a symbol is not a function of other sizes");
}

}  // namespace ingot
