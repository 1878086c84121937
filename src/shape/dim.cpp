// Reading an expression: its value, its symbols and its text.
#include "shape/dim.h"

#include <algorithm>
#include <numeric>

#include "base/checked.h"
#include "base/fail.h"
#include "shape/terms.h"

namespace ingot {
namespace {

using Kind = Atom::Kind;

std::int64_t evaluate_symbol(const Symbol& symbol, const SymbolValues& values) {
  if (static_cast<std::size_t>(symbol.id) >= values.size() || values[symbol.id] == kUnknownSize) {
    fail(ErrorCode::kInternalError, "the size '{}' is used before it is known", symbol.name);
  }
  return values[symbol.id];
}

std::int64_t evaluate_atom(const Atom& atom, const SymbolValues& values) {
  const auto arg = [&](std::size_t index) { return atom.args[index].evaluate(values); };
  switch (atom.kind) {
    case Kind::kSymbol:
      return evaluate_symbol(atom.symbol, values);
    case Kind::kFloorDiv:
      return floor_quotient(arg(0), arg(1));
    case Kind::kMod:
      return floor_remainder(arg(0), arg(1));
    case Kind::kMin:
      return std::min(arg(0), arg(1));
    case Kind::kMax:
      return std::max(arg(0), arg(1));
    case Kind::kEqual:
      return static_cast<std::int64_t>(arg(0) == arg(1));
    case Kind::kLess:
      return static_cast<std::int64_t>(arg(0) < arg(1));
    case Kind::kSelect:
      return arg(arg(0) != 0 ? 1 : 2);
    case Kind::kBroadcast:
      break;
  }
  Dim size = 1;
  for (std::size_t i = 0; i < atom.args.size(); ++i) size = broadcast_size(size, arg(i));
  return size.value();
}

void collect_symbols(const Dim& dim, std::vector<Symbol>& found) {
  for (const Term& term : DimAlgebra::terms(dim)) {
    for (const auto& atom : term.factors) {
      if (atom->kind == Kind::kSymbol) {
        const auto place = std::ranges::lower_bound(found, atom->symbol.id, {}, &Symbol::id);
        if (place == found.end() || place->id != atom->symbol.id) found.insert(place, atom->symbol);
      }
      for (const Dim& arg : atom->args) collect_symbols(arg, found);
    }
  }
}

Dim substitute_atom(const std::shared_ptr<const Atom>& atom, int id, const Dim& replacement) {
  if (atom->kind == Kind::kSymbol) {
    if (atom->symbol.id == id) return replacement;
    return DimAlgebra::sum({{1, {atom}}});
  }
  const auto arg = [&](std::size_t index) { return atom->args[index].substitute(id, replacement); };
  std::vector<Dim> args{arg(0)};
  // The side not taken may divide by zero.
  if (atom->kind == Kind::kSelect && args[0].is_constant()) return arg(args[0] != 0 ? 1 : 2);
  for (std::size_t i = 1; i < atom->args.size(); ++i) args.push_back(arg(i));
  return apply_atom(atom->kind, args);
}

std::string joined(const std::vector<Dim>& dims) {
  std::string text;
  for (const Dim& dim : dims) text += (text.empty() ? "" : ", ") + dim.text();
  return text;
}

std::string atom_text(const Atom& atom) {
  static constexpr const char* kNames[] = {"",      "floor_div", "mod",    "min",      "max",
                                           "equal", "less",      "select", "broadcast"};
  if (atom.kind == Kind::kSymbol) return atom.symbol.name;
  return fmt::format("{}({})", kNames[static_cast<int>(atom.kind)], joined(atom.args));
}

std::uint64_t magnitude(std::int64_t value) {
  return value < 0 ? -static_cast<std::uint64_t>(value) : value;
}

void append_term(std::string& text, const Term& term) {
  if (!text.empty()) {
    text += term.coefficient < 0 ? " - " : " + ";
  } else if (term.coefficient < 0) {
    text += '-';
  }
  const bool shows_number = term.factors.empty() || magnitude(term.coefficient) != 1;
  if (shows_number) text += std::to_string(magnitude(term.coefficient));
  for (std::size_t i = 0; i < term.factors.size(); ++i) {
    text += (shows_number || i > 0 ? "*" : "") + atom_text(*term.factors[i]);
  }
}

}  // namespace

std::int64_t Dim::value() const {
  if (terms_) {
    fail(ErrorCode::kUnsupportedNodeDynamic,
         "the size {} is known only when the model runs, but a constant is needed here", text());
  }
  return value_;
}

std::optional<Symbol> Dim::as_symbol() const {
  const Atom* atom = as_atom(*this, Kind::kSymbol);
  return atom ? std::optional(atom->symbol) : std::nullopt;
}

std::vector<Symbol> Dim::symbols() const {
  std::vector<Symbol> found;
  collect_symbols(*this, found);
  return found;
}

Interval Dim::bounds() const {
  if (!terms_) return {value_, value_};
  // Half of an unbounded size is still unbounded.
  constexpr std::int64_t kOutOfSight = std::int64_t{1} << 40;
  const Interval range = terms_->range;
  return {range.least < -kOutOfSight ? -Interval::kUnbounded : range.least,
          range.most > kOutOfSight ? Interval::kUnbounded : range.most};
}

std::int64_t Dim::known_factor() const {
  std::uint64_t factor = magnitude(value_);
  for (const Term& term : DimAlgebra::terms(*this)) {
    factor = std::gcd(factor, magnitude(term.coefficient));
  }
  return static_cast<std::int64_t>(factor > INT64_MAX ? factor / 2 : factor);
}

std::int64_t Dim::evaluate(const SymbolValues& values) const {
  std::int64_t total = value_;
  if (!terms_) return total;
  for (const Term& term : terms_->terms) {
    std::int64_t product = term.coefficient;
    for (const auto& atom : term.factors) {
      product = checked_mul(product, evaluate_atom(*atom, values));
    }
    total = checked_add(total, product);
  }
  return total;
}

Dim Dim::substitute(int symbol_id, const Dim& replacement) const {
  Dim total = value_;
  for (const Term& term : DimAlgebra::terms(*this)) {
    Dim product = term.coefficient;
    for (const auto& atom : term.factors) {
      product = product * substitute_atom(atom, symbol_id, replacement);
    }
    total = total + product;
  }
  return total;
}

std::string Dim::text() const {
  std::string text;
  for (const Term& term : DimAlgebra::terms(*this)) append_term(text, term);
  if (value_ != 0 || !terms_) append_term(text, {value_, {}});
  return text;
}

Dim element_count(const Shape& shape) {
  if (std::ranges::find(shape, Dim(0)) != shape.end()) return 0;
  Dim count = 1;
  for (const Dim& size : shape) count = count * size;
  return count;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Shape to_shape(const std::vector<std::int64_t>& sizes) { return {sizes.begin(), sizes.end()}; }

bool is_constant(const Shape& shape) { return std::ranges::all_of(shape, &Dim::is_constant); }

std::vector<std::int64_t> evaluate(const Shape& shape, const SymbolValues& values) {
  std::vector<std::int64_t> sizes;
  sizes.reserve(shape.size());
  for (const Dim& size : shape) sizes.push_back(size.evaluate(values));
  return sizes;
}

std::string to_text(const Shape& shape) { return "[" + joined(shape) + "]"; }

}  // namespace ingot
