// Recognises DequantizeLinear as the importer writes it.
#pragma once

#include <optional>

#include "passes/views.h"

namespace ingot::passes {

/// Views of (stored - zero) * scale.
struct Dequantized {
  ViewChain chain;
  Value* stored = nullptr;
  Value* scale = nullptr;
  /// As float32; null if there is none.
  Value* zero = nullptr;

  bool is_per_tensor() const;
};

/// Of a float32 value, from 4- or 8-bit integers or float8_e4m3fn.
std::optional<Dequantized> match_dequantized(Value* value);

/// Whether the zero points are values of the stored type, so that integers can stand for them.
bool has_stored_zero(const Dequantized& x);

/// Of ONNX's operators, those that take scales or zero points.
bool is_quantized_operator(std::string_view op_type);

inline bool is_byte(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUint8; }

}  // namespace ingot::passes
