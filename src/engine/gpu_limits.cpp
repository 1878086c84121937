#include <algorithm>

#include "ingot/benchmark.h"
#include "ingot/network.h"

namespace ingot {

DeviceLimits measure_gpu_limits(Device device, Precision precision) {
  constexpr std::int64_t kWidth = 4096;
  const Network network;
  const NetworkTensor square = network.add_input("square", DType::kFloat32, {kWidth, kWidth});
  const NetworkTensor weights =
      network.add_constant("weights", Tensor(DType::kFloat32, {kWidth, kWidth}));
  network.mark_output("product", network.op("MatMul", {square, weights}));
  network.mark_output(
      "copy",
      network.op("Neg", {network.add_input("tall", DType::kFloat32, {4 * kWidth, kWidth})}));
  const Engine engine = build(network, {.precision = precision}, {.device = name_of(device)});
  DeviceLimits limits;
  for (const Step& step : profile(engine, engine.example_inputs())) {
    limits.flops_per_second =
        std::max(limits.flops_per_second, 1000 * step.flops / step.milliseconds);
    limits.bytes_per_second =
        std::max(limits.bytes_per_second, 1000 * step.bytes / step.milliseconds);
  }
  return limits;
}

}  // namespace ingot
