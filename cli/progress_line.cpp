#include "progress_line.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

#include "ingot/progress.h"

namespace ingot::cli {
namespace {

constexpr const char* kClearLine = "\r\033[K";

bool draw(const Progress& progress) {
  constexpr std::size_t kWidth = 20;
  std::string line = kClearLine + progress.phase;
  if (progress.total > 0) {
    const std::string bar(kWidth * progress.done / progress.total, '#');
    line += fmt::format(" [{:<{}}] {}/{}", bar, kWidth, progress.done, progress.total);
  }
  std::fputs((line + "  (Ctrl-C cancels) ").c_str(), stderr);
  return true;
}

}  // namespace

// An interrupt needs no handler: it ends the process, and a file has no name until it is whole.
void show_progress(const std::function<void()>& work) {
  if (isatty(STDERR_FILENO) == 0) return work();
  struct Clear {
    ~Clear() { std::fputs(kClearLine, stderr); }
  } const clear;
  watch_progress(draw, work);
}

}  // namespace ingot::cli
