// Dimension expressions: integer polynomials over symbols, kept in a canonical form.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace ingot {

struct Interval {
  static constexpr std::int64_t kUnbounded = std::numeric_limits<std::int64_t>::max();
  std::int64_t least = 0;
  std::int64_t most = kUnbounded;
};

struct Symbol {
  /// Counted from zero within one model.
  int id = 0;
  std::string name;
  Interval bounds;
};

/// The values of a model's symbols during one run, by id.
using SymbolValues = std::vector<std::int64_t>;
constexpr std::int64_t kUnknownSize = std::numeric_limits<std::int64_t>::min();

/// An immutable value. Overflow and division by zero throw.
class Dim {
 public:
  Dim(std::int64_t value = 0) : value_(value) {}
  explicit Dim(Symbol symbol);

  bool is_constant() const { return terms_ == nullptr; }
  /// Throws unless constant.
  std::int64_t value() const;
  /// The symbol, if the expression is exactly one.
  std::optional<Symbol> as_symbol() const;
  /// Each symbol used, once, by rising id.
  std::vector<Symbol> symbols() const;
  /// An end that is out of sight is `Interval::kUnbounded`, or its negative.
  Interval bounds() const;
  /// The largest number known to divide every value; zero for the constant zero.
  std::int64_t known_factor() const;

  std::int64_t evaluate(const SymbolValues& values) const;
  Dim substitute(int symbol_id, const Dim& replacement) const;
  std::string text() const;
  std::size_t hash() const;

  /// The same canonical form. Expressions that differ may still be equal when evaluated.
  friend bool operator==(const Dim& a, const Dim& b);

  struct Terms;

 private:
  friend struct DimAlgebra;
  std::int64_t value_ = 0;
  std::shared_ptr<const Terms> terms_;
};

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);
/// Takes the divisor's sign.
Dim floor_mod(const Dim& a, const Dim& b);
/// The quotient, where the division is exact for every value of the symbols.
std::optional<Dim> exact_div(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
/// One or zero.
Dim equal(const Dim& a, const Dim& b);
Dim less(const Dim& a, const Dim& b);
Dim select(const Dim& condition, const Dim& if_nonzero, const Dim& if_zero);
/// The size that two axes broadcast to, if they can: the larger of those that are not 1, else 1.
Dim broadcast_size(const Dim& a, const Dim& b);
/// True only if a <= b for every value of the symbols.
bool is_at_most(const Dim& a, const Dim& b);

inline std::size_t mix_hash(std::size_t seed, std::size_t value) {
  seed = (seed ^ value) * 0x9E3779B97F4A7C15ULL;
  return (seed ^ (seed >> 29)) + 1;
}

using Shape = std::vector<Dim>;

Dim element_count(const Shape& shape);
Shape dense_strides(const Shape& shape);
Shape to_shape(const std::vector<std::int64_t>& sizes);
bool is_constant(const Shape& shape);
std::vector<std::int64_t> evaluate(const Shape& shape, const SymbolValues& values);
/// "[batch, 3, 2*n]".
std::string to_text(const Shape& shape);

}  // namespace ingot
