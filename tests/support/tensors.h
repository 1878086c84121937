// Seeded tensors, and comparing results.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "base/elements.h"
#include "base/fail.h"

namespace ingot::test {

/// SplitMix64, which gives the same numbers with every standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  /// From `least` up to, but not including, `most`.
  double real(double least, double most) {
    return least + (most - least) * std::ldexp(static_cast<double>(next() >> 11), -53);
  }
  /// From `least` to `most`, both included.
  std::int64_t integer(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(next() % (most - least + 1));
  }

 private:
  std::uint64_t next() {
    std::uint64_t x = state_ += 0x9E3779B97F4A7C15;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return x ^ (x >> 31);
  }

  std::uint64_t state_;
};

inline Tensor tensor(DType dtype, std::vector<std::int64_t> shape,
                     const std::vector<double>& values) {
  return tensor_of_doubles(dtype, std::move(shape), values);
}

/// Uniform between the bounds, which integers and bools may reach.
inline Tensor random_tensor(DType dtype, std::vector<std::int64_t> shape, std::uint64_t seed,
                            double least = -1, double most = 1) {
  Random random(seed);
  const Tensor values = uninitialized(DType::kFloat64, std::move(shape));
  const bool whole = !is_float(dtype);
  if (!is_signed(dtype)) least = std::max(least, 0.0);
  for (double& value : elements<double>(values)) {
    value = whole ? std::floor(random.real(least, most + 1)) : random.real(least, most);
  }
  return convert(values, dtype);
}

/// The L2 norm of the difference over that of `expected`. Infinite unless NaNs and infinities are
/// the same in both.
inline double relative_error(const Tensor& actual, const Tensor& expected) {
  const std::vector<double> a = to_doubles(actual);
  const std::vector<double> e = to_doubles(expected);
  if (a.size() != e.size()) return std::numeric_limits<double>::infinity();
  double difference = 0;
  double norm = 0;
  for (std::size_t i = 0; i < e.size(); ++i) {
    if (std::isfinite(a[i]) && std::isfinite(e[i])) {
      difference += (a[i] - e[i]) * (a[i] - e[i]);
      norm += e[i] * e[i];
    } else if (a[i] != e[i] && !(std::isnan(a[i]) && std::isnan(e[i]))) {
      return std::numeric_limits<double>::infinity();
    }
  }
  return difference == 0 ? 0 : std::sqrt(difference / norm);
}

/// Floats within a relative error, and other types exactly: `EXPECT_TRUE(is_close(a, b, 1e-5))`.
inline ::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected,
                                           double tolerance = 0) {
  const auto failure = [](const std::string& why) { return ::testing::AssertionFailure() << why; };
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return failure(name_of(actual.dtype()) + to_text(actual.shape()) + " is not " +
                   name_of(expected.dtype()) + to_text(expected.shape()));
  }
  if (actual.dtype() == DType::kString) {
    const auto a = elements<std::string>(actual);
    const bool same = std::equal(a.begin(), a.end(), elements<std::string>(expected).begin());
    return same ? ::testing::AssertionSuccess() : failure("the strings differ");
  }
  const double error = relative_error(actual, expected);
  if (is_float(actual.dtype()) ? error <= tolerance
                               : to_integers(actual) == to_integers(expected)) {
    return ::testing::AssertionSuccess();
  }
  const std::vector<double> a = to_doubles(actual);
  const std::vector<double> e = to_doubles(expected);
  const auto gap = [&](std::size_t i) {
    if (std::isnan(a[i]) != std::isnan(e[i])) return std::numeric_limits<double>::infinity();
    return std::isnan(a[i] - e[i]) ? 0 : std::fabs(a[i] - e[i]);
  };
  std::size_t worst = 0;
  for (std::size_t i = 1; i < a.size(); ++i) worst = gap(i) > gap(worst) ? i : worst;
  return failure(fmt::format("relative error {} (allowed: {}); element {} of {} is {}, not {}",
                             error, tolerance, worst, to_text(actual.shape()), a[worst], e[worst]));
}

/// The message of the Error that `action` throws, or "no error".
template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

/// A sum may cancel to almost nothing, so small results are judged against 1.
inline double largest_error(const Tensor& actual, const Tensor& expected) {
  const std::vector<double> a = to_doubles(actual);
  const std::vector<double> e = to_doubles(expected);
  double largest = 0;
  for (std::size_t i = 0; i < e.size(); ++i) {
    const double error = std::abs(a[i] - e[i]) / std::max(1.0, std::abs(e[i]));
    if (std::isnan(error)) return error;
    largest = std::max(largest, error);
  }
  return largest;
}

}  // namespace ingot::test
