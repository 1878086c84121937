// What a public Dimension holds: the simplified size, and how to compute it in a graph.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "ingot/dimension.h"
#include "shape/dim.h"

namespace ingot::network {

struct Expression {
  enum class Kind : std::uint8_t {
    kLeaf,
    kSum,
    kDifference,
    kProduct,
    kFloorDiv,
    kCeilDiv,
    kMin,
    kMax,
    kEqual,
    kLess,
  };

  static const Expression& of(const Dimension& dimension) { return *dimension.expression_; }
  static Dimension leaf(Expression fields, const std::function<bool(const Symbol&)>& from_input);
  static Dimension combine(Kind kind, const Dimension& a, const Dimension& b);

  /// Throws unless its symbols are those of `expected`.
  void check_owner(const void* expected) const;
  bool depends_on_data() const;

  Dim size;
  /// Whatever numbers its symbols. Null for a bare number.
  std::shared_ptr<const void> owner;
  std::optional<int> line;
  /// A network's leaf is this axis of this tensor.
  int tensor = -1;
  int axis = 0;
  Kind kind = Kind::kLeaf;
  Dimensions operands;
  int depth = 0;
  /// Those of its symbols that depend on data.
  std::vector<int> data_symbols;
};

}  // namespace ingot::network
