#include "base/fail.h"
#include "command_line.h"
#include "ingot/doctor.h"

namespace ingot::cli {
namespace {

constexpr const char* kExamples = R"(  ingot doctor
  ingot doctor --device cuda --line 10 --json)";

std::string row(const std::string& name, const std::string& text) {
  return fmt::format("  {:<10}{}\n", name, text);
}

std::string checkup_text(const Checkup& checkup) {
  std::string text = fmt::format("ingot {}\n\ndevices\n", checkup.version);
  for (const DeviceStatus& device : checkup.devices) text += row(device.name, device.description);
  if (checkup.no_gpu_reason) text += row("no GPU", *checkup.no_gpu_reason);
  text += "\nCPU features\n";
  for (const std::string& feature : checkup.cpu_features) text += "  " + feature + "\n";
  text += "\nCUDA libraries\n";
  for (const LibraryStatus& library : checkup.cuda_libraries) {
    const char* need = library.required ? "a GPU needs it" : "optional";
    text += row(library.name,
                library.found ? "found" : fmt::format("missing ({}): {}", need, library.cure));
  }
  text += "\ngates\n";
  for (const gates::Report& report : checkup.gates) text += "  " + report.diagnostic + "\n";
  return text;
}

const Registration kDoctor([] {
  const auto arguments = std::make_shared<Arguments>();
  return Subcommand{"doctor",
                    "Show the devices and libraries, and prove each gate",
                    kExamples,
                    {device_option(*arguments), line_option(*arguments)},
                    [arguments](bool json) {
                      const Checkup checkup =
                          doctor(arguments->runtime.device, arguments->options.line);
                      return Result{json ? ingot::to_json(checkup) : checkup_text(checkup),
                                    checkup.healthy ? 0 : 1};
                    }};
});

}  // namespace
}  // namespace ingot::cli
