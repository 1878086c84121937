// Runs a Map's program on dimension expressions instead of numbers.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/program.h"

namespace ingot::onnx {

/// An element that is known as an expression. Only a float has a denominator, which is positive.
struct Ratio {
  Dim numerator;
  Dim denominator = 1;
};

/// Only floats with few enough bits that their products with sizes are not rounded.
std::optional<Ratio> exact_ratio(double value);

/// Nothing if the result cannot be written as a ratio that float arithmetic would agree with.
std::optional<Ratio> run_symbolically(const ir::Program& program, std::span<const Ratio> operands,
                                      std::span<const std::int64_t> position);
/// One operation of two integers, bools or floats.
std::optional<Ratio> combine_symbolically(ir::Op op, DType type, const Ratio& a, const Ratio& b);

}  // namespace ingot::onnx
