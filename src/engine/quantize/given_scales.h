// Quantises a model by scales that TensorRT has calibrated.
#pragma once

#include <map>
#include <string>

namespace ingot::engine {

/// Whether its graph has operators that quantise or dequantise.
bool is_quantized(const std::string& model_path);

/// By tensor, the scale of its symmetric int8 form, from the file of trtexec's `--calib`.
std::map<std::string, float> read_calibration_cache(const std::string& path);

/// Writes a QDQ model. A layer whose input has no scale stays in float32. Returns how many do not.
std::size_t quantize_by_scales(const std::string& model_path,
                               const std::map<std::string, float>& scales,
                               const std::string& output_path);

}  // namespace ingot::engine
