#include "onnx_runtime.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/fail.h"
#include "ingot/arrays.h"
#include "scratch_folder.h"

namespace ingot::cli {
namespace {

namespace fs = std::filesystem;

/// Takes the model and a folder. It adds outputs by appending them to the file's bytes, which
/// protobuf merges, so that it needs no onnx package.
constexpr const char* kScript = R"(
import os, sys
import numpy as np, onnxruntime

def field(number, data):
    size, head = len(data), [number << 3 | 2]
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + data

model, folder = sys.argv[1:]
names = open(folder + "/names", "rb").read().split(b"\0")[:-1]
outputs = b"".join(field(12, field(1, name)) for name in names)
options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
options.add_session_config_entry(
    "session.model_external_initializers_file_folder_path", os.path.dirname(os.path.abspath(model)))
session = onnxruntime.InferenceSession(
    open(model, "rb").read() + field(7, outputs), options, ["CPUExecutionProvider"])
values = session.run([name.decode() for name in names], dict(np.load(folder + "/inputs.npz")))
is_numeric = lambda value: isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
np.savez(folder + "/values.npz", **{str(i): v for i, v in enumerate(values) if is_numeric(v)})
)";

/// Whether it succeeded. All that it prints goes to `log`.
bool run(const std::vector<std::string>& command, const fs::path& log) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int refusal = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  return refusal == 0 && waitpid(child, &status, 0) == child && status == 0;
}

std::string last_line(const fs::path& log, std::string last) {
  std::ifstream file(log);
  for (std::string line; std::getline(file, line);) last = line.empty() ? last : line;
  return last;
}

}  // namespace

NamedTensors onnx_runtime_values(const std::string& model, const NamedTensors& inputs,
                                 const std::vector<std::string>& names) {
  const ScratchFolder scratch;
  const fs::path folder = scratch.path();
  write_npz(folder / "inputs.npz", inputs);
  std::ofstream list(folder / "names");
  for (const std::string& name : names) list << name << '\0';
  list.close();

  const char* chosen = std::getenv("INGOT_PYTHON");
  const std::string python = chosen != nullptr ? chosen : "python3";
  // -P keeps modules in the working folder from being imported.
  if (!run({python, "-P", "-c", kScript, model, folder}, folder / "log")) {
    fail(ErrorCode::kInvalidValue, "{}", last_line(folder / "log", "cannot run " + python));
  }
  NamedTensors values = read_npz(folder / "values.npz");
  for (NamedTensor& value : values) value.name = names.at(std::stoul(value.name));
  return values;
}

}  // namespace ingot::cli
