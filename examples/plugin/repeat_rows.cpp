// A shared library with one plugin, which gives each row of a matrix `times` times.
#include <algorithm>
#include <stdexcept>

#include "ingot/plugin.h"

namespace {

std::vector<ingot::TensorType> shapes(const std::vector<ingot::TensorType>& inputs,
                                      const ingot::Attributes& attributes) {
  const ingot::TensorType& x = inputs.at(0);
  if (x.dtype != ingot::DType::kFloat32 || x.shape.size() != 2) {
    throw std::invalid_argument("expected a float32 matrix");
  }
  const std::int64_t times = std::get<std::int64_t>(attributes.at("times"));
  return {{x.dtype, {x.shape[0] * times, x.shape[1]}}};
}

void repeat_rows(const ingot::PluginCall& call) {
  const std::int64_t times = std::get<std::int64_t>(call.attributes.at("times"));
  const std::int64_t width = call.inputs[0].dim(1);
  const auto* x = static_cast<const float*>(call.inputs[0].memory().get());
  auto* y = static_cast<float*>(call.outputs[0].memory().get());
  for (std::int64_t row = 0; row < call.outputs[0].dim(0); ++row) {
    std::copy_n(x + row / times * width, width, y + row * width);
  }
}

std::vector<ingot::Plugin> plugins() {
  return {{.domain = "example", .name = "RepeatRows", .shapes = shapes, .cpu = repeat_rows}};
}

}  // namespace

INGOT_EXPORT_PLUGINS(plugins);
