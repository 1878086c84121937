#include "engine/quantize/given_scales.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/fail.h"
#include "base/file.h"
#include "engine/quantize/qdq.h"
#include "engine/text.h"
#include "onnx/editing.h"
#include "onnx/reader.h"
#include "onnx/writer.h"
#include "passes/quantized.h"

namespace ingot::engine {

bool is_quantized(const std::string& model_path) {
  const onnx::Model model = onnx::read_model(model_path);
  return std::ranges::any_of(model.graph.nodes, passes::is_quantized_operator,
                             &onnx::Node::op_type);
}

/// After a first line such as "TRT-8601-EntropyCalibration2", each is a name, ": ", and the bits of
/// a float32 in hexadecimal.
std::map<std::string, float> read_calibration_cache(const std::string& path) {
  const std::vector<std::byte> bytes = InputFile(path).read_all();
  const std::vector<std::string_view> lines =
      split({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, '\n');
  if (!lines[0].starts_with("TRT-")) {
    fail(ErrorCode::kInvalidValue,
         "'{}' is not a calibration cache; expected a first line that starts with TRT-", path);
  }
  std::map<std::string, float> scales;
  for (std::size_t i = 1; i < lines.size(); ++i) {
    const std::string_view line = lines[i].substr(0, lines[i].find('\r'));
    if (line.empty()) continue;
    const std::size_t colon = line.rfind(": ");
    const char* last = line.data() + line.size();
    std::uint32_t bits = 0;
    const bool is_entry =
        colon != std::string_view::npos &&
        std::from_chars(&line[colon] + 2, last, bits, 16) == std::from_chars_result{last, {}};
    if (!is_entry) {
      fail(ErrorCode::kInvalidValue, "line {} of '{}' is not like 'images: 3c010a14'", i + 1, path);
    }
    // A tensor that was always zero, or once infinite, has no usable scale.
    const auto scale = std::bit_cast<float>(bits);
    if (std::isnormal(scale) && scale > 0) scales[std::string(line.substr(0, colon))] = scale;
  }
  return scales;
}

std::size_t quantize_by_scales(const std::string& model_path,
                               const std::map<std::string, float>& scales,
                               const std::string& output_path) {
  constexpr std::uint8_t kSymmetric = 128;
  const onnx::Model model = onnx::with_opset_13(onnx::read_model(model_path));
  const std::vector<Layer> layers = find_layers(model);
  std::vector<const Layer*> chosen;
  std::map<std::string, ByteScale> byte_scales;
  for (const Layer& layer : layers) {
    if (!scales.contains(layer.input)) continue;
    chosen.push_back(&layer);
    byte_scales[layer.input] = {scales.at(layer.input), kSymmetric};
  }
  if (chosen.empty()) {
    fail(ErrorCode::kInvalidValue,
         "the calibration cache names the input of no Conv, Gemm or MatMul of '{}'", model_path);
  }
  onnx::save_model(with_qdq(model, chosen, byte_scales), output_path);
  return chosen.size();
}

}  // namespace ingot::engine
