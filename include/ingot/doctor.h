// What this machine offers Ingot, as `ingot doctor` reports it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ingot/gates.h"

namespace ingot {

struct DeviceStatus {
  /// "cpu" or "cuda:N".
  std::string name;
  std::string description;
};

struct LibraryStatus {
  /// "cuDNN".
  std::string name;
  /// A GPU cannot be used without it. The others only add tactics.
  bool required = false;
  bool found = false;
  /// Empty if it was found.
  std::string problem;
  std::string cure;
};

struct Checkup {
  std::string version;
  std::vector<DeviceStatus> devices;
  std::optional<std::string> no_gpu_reason;
  /// The instruction sets that this processor runs kernels in, best first.
  std::vector<std::string> cpu_features;
  std::vector<LibraryStatus> cuda_libraries;
  std::vector<gates::Report> gates;
  /// No probe failed. A feature that the line lacks is no failure.
  bool healthy = false;
};

/// Runs every gate's probe on the device.
Checkup doctor(const std::string& device = "auto", gates::Line line = {});
std::string to_json(const Checkup& checkup);

}  // namespace ingot
