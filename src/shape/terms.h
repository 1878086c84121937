// The representation behind Dim, shared by the files of this folder alone.
#pragma once

#include <memory>
#include <vector>

#include "shape/dim.h"

namespace ingot {

/// What a polynomial cannot express: a symbol, or a function of other expressions.
struct Atom {
  enum class Kind : std::uint8_t {
    kSymbol,
    kFloorDiv,
    kMod,
    kMin,
    kMax,
    kEqual,
    kLess,
    kSelect,
    kBroadcast,
  };
  Kind kind = Kind::kSymbol;
  Symbol symbol;
  std::vector<Dim> args;
  Interval range;
  std::size_t hash = 0;
  /// How many atoms an evaluation visits.
  std::int64_t cost = 1;
};

/// Sorted, with a power written as a repeat.
using Factors = std::vector<std::shared_ptr<const Atom>>;

struct Term {
  std::int64_t coefficient = 1;
  Factors factors;
};

struct Dim::Terms {
  /// Sorted by falling degree. The constant term is the Dim's own value.
  std::vector<Term> terms;
  Interval range;
  std::size_t hash = 0;
  std::int64_t cost = 0;
};

struct DimAlgebra {
  static const std::vector<Term>& terms(const Dim& dim);
  static std::int64_t offset(const Dim& dim) { return dim.value_; }
  /// Unlike `Dim::bounds`, takes the limits of int64 as numbers, so that size - INT64_MAX <= 0.
  static Interval range(const Dim& dim);
  /// Takes terms in any order, constant and repeated ones too.
  static Dim sum(std::vector<Term> terms, std::int64_t offset = 0);
  static Dim atom(Atom::Kind kind, std::vector<Dim> args, Interval range);
  /// A total order, which is the same in every run.
  static int compare(const Dim& a, const Dim& b);
  static int compare(const Atom& a, const Atom& b);
};

/// The atom, if the expression is exactly one of that kind.
const Atom* as_atom(const Dim& dim, Atom::Kind kind);
/// The function that `kind` names, simplified.
Dim apply_atom(Atom::Kind kind, const std::vector<Dim>& args);

std::int64_t floor_quotient(std::int64_t a, std::int64_t b);
std::int64_t floor_remainder(std::int64_t a, std::int64_t b);

}  // namespace ingot
