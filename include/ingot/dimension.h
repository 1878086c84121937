// Sizes as expressions of the sizes that a run brings.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace ingot {

namespace network {
struct Expression;
}  // namespace network

/// An end that is not known is absent.
struct DimensionBounds {
  std::optional<std::int64_t> least;
  std::optional<std::int64_t> most;

  bool operator==(const DimensionBounds&) const = default;
};

/// A plain value: it outlives whatever made it.
struct DimensionSnapshot {
  bool is_constant = false;
  std::optional<std::int64_t> value;
  /// It depends on a tensor's elements, and not only on the shapes of the inputs.
  bool is_size_tensor = false;
  DimensionBounds bounds;
  /// "768", or "2*n + 1".
  std::string text;
  std::optional<int> line;

  bool operator==(const DimensionSnapshot&) const = default;
};

/// Immutable, and keeps its network alive. Overflow and division by zero throw: at once between
/// constants, and otherwise when the sizes are known.
class Dimension {
 public:
  Dimension(std::int64_t value);
  explicit Dimension(std::shared_ptr<const network::Expression> expression);
  // Moving copies, so that no handle is ever empty.
  Dimension(const Dimension&) = default;
  Dimension& operator=(const Dimension&) = default;

  /// Line 8 has no size-tensor metadata, so there it refuses a size that depends on data.
  DimensionSnapshot snapshot() const;
  bool is_constant() const;
  /// Throws unless it is constant.
  std::int64_t value() const;
  std::string text() const;
  std::optional<int> line() const;

  /// Whether they are the same expression. `equal` compares their values in a run.
  friend bool operator==(const Dimension& a, const Dimension& b);

 private:
  friend struct network::Expression;
  std::shared_ptr<const network::Expression> expression_;
};
using Dimensions = std::vector<Dimension>;

Dimension operator+(const Dimension& a, const Dimension& b);
Dimension operator-(const Dimension& a, const Dimension& b);
Dimension operator*(const Dimension& a, const Dimension& b);
Dimension floor_div(const Dimension& a, const Dimension& b);
Dimension ceil_div(const Dimension& a, const Dimension& b);
Dimension minimum(const Dimension& a, const Dimension& b);
Dimension maximum(const Dimension& a, const Dimension& b);
/// One or zero.
Dimension equal(const Dimension& a, const Dimension& b);
Dimension less(const Dimension& a, const Dimension& b);

}  // namespace ingot
