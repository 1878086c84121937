// The files that commands write for other programs to open.
#pragma once

#include <string>
#include <vector>

#include "commands.h"

namespace ingot::cli {

/// One self-contained page. `steps` has no times if `untimed_reason` says why.
std::string to_html(const std::string& title, const Engine& engine, const NamedTensors& inputs,
                    const std::vector<Step>& steps, const std::string& untimed_reason);
/// In the Trace Event format, which Perfetto opens.
std::string to_trace(const Engine& engine, const Benchmark& benchmark);

// With the fields that readers of trtexec's files look for.

std::string to_trtexec_times(const Benchmark& benchmark);
std::string to_trtexec_profile(const std::vector<Step>& steps);
std::string to_trtexec_layers(const std::vector<Step>& steps);
std::string to_trtexec_outputs(const NamedTensors& outputs);

/// Whole or not at all.
void write_text(const std::string& path, const std::string& text);

}  // namespace ingot::cli
