#include "ingot/doctor.h"

#include <algorithm>

#include "cpu/backend.h"
#include "cuda/backend.h"
#include "cuda/runtime/driver.h"
#include "cuda/runtime/libraries.h"
#include "engine/guarded.h"
#include "ingot/engine.h"

namespace ingot {
namespace {

constexpr const char* kInstallDriver = "install NVIDIA's driver, release 580 or later";
constexpr const char* kInstallPackages = "run `pip install 'ingot-rt[cuda]'`";

LibraryStatus status_of(const char* name, const cuda::Library& library, bool required,
                        const char* cure) {
  if (library.found()) return {name, required, true};
  return {name, required, false, library.failure(), cure};
}

DeviceStatus status_of(const plan::Backend& backend) {
  return {name_of(backend.device()), backend.description()};
}

void add_machine(Checkup& checkup) {
  checkup.devices = {status_of(*cpu::make_backend(0, Precision::kFp32))};
  checkup.no_gpu_reason = gpu_unavailable_reason();
  for (int index = 0; !gpu_unavailable_reason(index); ++index) {
    checkup.devices.push_back(status_of(*cuda::make_backend(index, Precision::kFp32)));
  }
  for (const cpu::Target target : cpu::supported_targets()) {
    checkup.cpu_features.push_back(name_of(target));
  }
  checkup.cuda_libraries = {status_of("driver", cuda::driver(), true, kInstallDriver),
                            status_of("NVRTC", cuda::nvrtc(), true, kInstallPackages),
                            status_of("cuBLASLt", cuda::cublas(), false, kInstallPackages),
                            status_of("cuDNN", cuda::cudnn(), false, kInstallPackages)};
}

}  // namespace

Checkup doctor(const std::string& device, gates::Line line) {
  return engine::guarded([&] {
    Checkup checkup{.version = version()};
    add_machine(checkup);
    for (const std::string& gate : gates::names()) {
      checkup.gates.push_back(gates::probe(gate, device, line));
    }
    checkup.healthy =
        std::ranges::count(checkup.gates, gates::Status::kProbeFailed, &gates::Report::status) == 0;
    return checkup;
  });
}

}  // namespace ingot
