// Outputs as views into a few buffers, described exactly enough for other code to read in place.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/engine.h"

namespace ingot {

/// A plain value. An index, id or axis that is not set is -1.
struct LogicalOutputDesc {
  /// The output as the model declares it.
  int logical_index = -1;
  std::string logical_name;
  /// The compiled value that it is a view of. Several outputs may share one.
  int backend_output_index = -1;
  std::string backend_name;
  /// The buffer that holds it.
  int physical_index = -1;
  std::string segment_name;
  /// The pool that the engine computes that buffer in: 0 for the host's, and 1 + N for GPU N's.
  int memory_index = -1;
  /// The input of the next stage that reads it. Only a pipeline sets this.
  int route_slot = -1;
  /// Indices into `Engine::names`.
  int logical_name_id = -1;
  int backend_name_id = -1;
  int segment_name_id = -1;

  /// Of element [0, ..., 0].
  std::int64_t byte_offset = 0;
  /// The span from its first byte to its last.
  std::int64_t size_bytes = 0;
  /// Before a run, a size that depends on the data is -1, and the view is not set.
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> stride_bytes;
  /// NumPy's name.
  std::string dtype;
  /// A letter per axis, such as "NCHW", or empty. Only strides decide addresses.
  std::string layout;

  /// real = (stored - zero point) * scale.
  bool has_quant = false;
  /// 0: one scale for the tensor. 1: one per position along `quant_axis`.
  int quant_granularity = 0;
  int quant_axis = -1;
  std::vector<double> quant_scales;
  /// As many as the scales, or none for zeros.
  std::vector<std::int64_t> quant_zero_points;

  bool operator==(const LogicalOutputDesc&) const = default;
};

/// A run's results. No later run changes them.
struct PackedOutputs {
  /// Host bytes (uint8, of rank 1), by `physical_index`.
  std::vector<Tensor> buffers;
  /// In the model's order.
  std::vector<LogicalOutputDesc> descs;
};

/// An object with every field under its name.
std::string to_json(const LogicalOutputDesc& desc);
/// Fields that are absent stay unset. An unknown field, or one of the wrong type, is refused.
LogicalOutputDesc output_desc_from_json(std::string_view json);

/// Throws, naming the field at fault, unless the descriptor is consistent and its view lies inside
/// a buffer of that size.
void check_view(const LogicalOutputDesc& desc, std::size_t buffer_bytes);
/// Checks, and then shares the buffer's memory, on whichever device. The result can be an input.
NamedTensor view(const LogicalOutputDesc& desc, const Tensor& buffer);
/// Checks, and then copies to a dense host tensor: float32 if quantised, and otherwise as stored.
Tensor dequantize(const LogicalOutputDesc& desc, const Tensor& buffer);

}  // namespace ingot
