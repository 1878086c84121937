// A step goes through three stages. It is compiled once, to a Kernel that holds its packed weights;
// bound once for each set of sizes, to a Task that holds its loops; and run on a Frame, which says
// where the buffers are. This file has the last two.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "cpu/machine.h"
#include "cpu/memory.h"
#include "cpu/thread_pool.h"
#include "plan/plan.h"

namespace ingot::cpu {

using Extents = std::vector<std::int64_t>;

/// The product of the sizes from `first` up to `last`.
std::int64_t count_of(const Extents& shape, std::size_t first = 0, std::size_t last = SIZE_MAX);

/// An operand with concrete sizes. Strides and offset count elements.
struct View {
  /// In place of a buffer of the plan: the step's shared scratch.
  static constexpr int kShared = -1;

  int buffer = kShared;
  DType dtype = DType::kFloat32;
  std::int64_t element_bytes = sizeof(float);
  Extents shape;
  Extents strides;
  std::int64_t offset = 0;
};

View view_of(const plan::Operand& operand, const SymbolValues& symbols);

/// Scratch of which each thread has its own.
struct Local {
  std::int64_t offset = 0;
};

struct Frame {
  template <class T = float>
  T* data(const View& view) const {
    std::byte* start = view.buffer == View::kShared ? shared : buffers[view.buffer];
    return reinterpret_cast<T*>(start + view.offset * view.element_bytes);
  }
  template <class T = float>
  T* data(Local local, int thread) const {
    return reinterpret_cast<T*>(locals + thread * local_bytes + local.offset);
  }

  /// The weights that a thread will start on, in the next step that has any.
  Upcoming next_reads(int thread) const {
    return thread < std::ssize(upcoming) ? upcoming[thread] : Upcoming{};
  }

  ThreadPool& pool;
  std::byte* const* buffers = nullptr;
  std::byte* shared = nullptr;
  std::byte* locals = nullptr;
  std::int64_t local_bytes = 0;
  std::span<const Upcoming> upcoming;
};

using Task = std::function<void(const Frame&)>;

Task in_sequence(std::vector<Task> tasks);

/// Gives one step its sizes, and counts the scratch that it asks for, which lasts for that step.
class Binder {
 public:
  Binder(Target target, int threads, const SymbolValues& symbols)
      : target_(target), threads_(threads), symbols_(symbols) {}

  Target target() const { return target_; }
  int threads() const { return threads_; }
  const SymbolValues& symbols() const { return symbols_; }
  View view(const plan::Operand& operand) const { return view_of(operand, symbols_); }

  /// Dense floats.
  View shared(Extents shape);
  Local local(std::int64_t bytes);
  Local local_floats(std::int64_t count);

  /// Names, for one thread after another, the weights that it starts on.
  void reads_first(Upcoming weights) {
    if (std::ssize(first_reads_) < threads_) first_reads_.push_back(weights);
  }

  const std::vector<Upcoming>& first_reads() const { return first_reads_; }
  std::int64_t shared_bytes() const { return shared_bytes_; }
  std::int64_t local_bytes() const { return local_bytes_; }

 private:
  Target target_;
  int threads_;
  const SymbolValues& symbols_;
  std::int64_t shared_bytes_ = 0;
  std::int64_t local_bytes_ = 0;
  std::vector<Upcoming> first_reads_;
};

}  // namespace ingot::cpu
