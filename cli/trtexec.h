// The flags of TensorRT's trtexec, in Ingot's terms.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "command_line.h"

namespace ingot::cli {

using ShapesByName = std::map<std::string, std::vector<std::int64_t>>;

struct TrtexecFlags {
  /// The device, and how to measure.
  Arguments arguments;
  /// The switches that are on, and the last value of each flag that names a file.
  std::set<std::string> switches;
  std::map<std::string, std::string> files;
  /// By flag.
  std::map<std::string, ShapesByName> shapes;
  /// A line for each flag that changes nothing here.
  std::set<std::string> notes;

  bool has(const std::string& flag) const {
    return switches.contains(flag) || files.contains(flag) || shapes.contains(flag);
  }
};

/// They write to `flags`, which must outlive them.
std::vector<Option> trtexec_options(TrtexecFlags& flags);

ShapeHints tuning_hints(const TrtexecFlags& flags);
/// Those of --loadInputs, and generated ones for the rest.
NamedTensors inputs_for(const Engine& engine, const TrtexecFlags& flags);

/// The path of a quantised model to build instead, which lasts as long as the result; or null.
/// Adds a note on what it did.
std::shared_ptr<const std::string> quantize_as_asked(TrtexecFlags& flags,
                                                     const Arguments& arguments);

}  // namespace ingot::cli
