#include "cuda/tuner.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <random>
#include <utility>

#include "base/fail.h"
#include "base/phase.h"
#include "cuda/launch.h"
#include "cuda/tasks.h"

namespace ingot::cuda {
namespace {

/// Guessed sizes can contradict each other, and a kernel must never run on such.
bool is_runnable(const Problem& problem) {
  const auto size = [&](int input, int axis) {
    const Shape& shape = problem.input(input).layout.shape;
    return problem.usually(shape[axis < 0 ? shape.size() + axis : axis]);
  };
  for (const plan::Operand& operand : operands_of(problem.step)) {
    const std::vector<std::int64_t> shape = evaluate(operand.layout.shape, problem.usual);
    if (std::ranges::any_of(shape, [](std::int64_t length) { return length <= 0; })) return false;
    if (checked_count(shape) > std::numeric_limits<int>::max()) return false;
  }
  if (std::holds_alternative<ir::MatMul>(problem.step.primitive)) return size(0, -1) == size(1, -2);
  if (!std::holds_alternative<ir::Attention>(problem.step.primitive)) return true;
  return size(0, 0) == size(1, 0) && size(0, 0) == size(2, 0) && size(1, 1) == size(2, 1) &&
         size(1, 2) == size(2, 2) && size(0, 1) % size(1, 1) == 0;
}

/// Times one step at a time on made-up data, so that tuning needs neither weights nor inputs.
class Bench {
 public:
  explicit Bench(const Gpu& gpu) : gpu_(gpu), stream_(make_stream(gpu)) {}

  const Tactic* fastest(const Problem& problem, const std::vector<Tactic>& tactics) {
    std::int64_t workspace = 0;
    std::int64_t packed = 0;
    for (const Tactic& tactic : tactics) {
      workspace = std::max(workspace, problem.usually(tactic.workspace_bytes));
      if (tactic.packing) packed = std::max(packed, tactic.packing->bytes);
    }
    std::vector<CUdeviceptr> buffers(problem.plan.buffers.size());
    std::int64_t total = 0;
    const auto reserve = [&](std::int64_t bytes) {
      return std::exchange(total, total + round_up(bytes, kAlignment));
    };
    std::map<int, std::int64_t> offsets;
    for (const auto& [buffer, range] : byte_ranges(problem)) {
      offsets[buffer] = reserve(range.second - range.first) - range.first;
    }
    const std::int64_t workspace_at = reserve(workspace);
    const std::int64_t packed_at = reserve(packed);
    const std::int64_t fault_at = reserve(sizeof(int));
    const CUdeviceptr base = noise(total);
    for (const auto& [buffer, offset] : offsets) buffers[buffer] = base + offset;
    return fastest(problem, tactics,
                   {problem.usual, buffers, handles_, stream_.get(), base + workspace_at,
                    base + fault_at, base + packed_at});
  }

 private:
  /// The aligned bytes of each buffer that the step touches.
  static std::map<int, std::pair<std::int64_t, std::int64_t>> byte_ranges(const Problem& problem) {
    std::map<int, std::pair<std::int64_t, std::int64_t>> ranges;
    for (const plan::Operand& operand : operands_of(problem.step)) {
      std::int64_t first = problem.usually(operand.layout.offset);
      std::int64_t last = first;
      for (std::size_t axis = 0; axis < operand.layout.shape.size(); ++axis) {
        const std::int64_t reach =
            problem.usually((operand.layout.shape[axis] - 1) * operand.layout.strides[axis]);
        (reach < 0 ? first : last) += reach;
      }
      const auto bytes = static_cast<std::int64_t>(size_of(operand.dtype));
      auto& range = ranges[operand.buffer];
      range = {std::min(range.first, first * bytes & -kAlignment),
               std::max(range.second, (last + 1) * bytes)};
    }
    return ranges;
  }

  const Tactic* fastest(const Problem& problem, const std::vector<Tactic>& tactics,
                        const Frame& frame) {
    const Tactic* best = nullptr;
    double least = std::numeric_limits<double>::infinity();
    std::string log;
    for (const Tactic& tactic : tactics) {
      try {
        const double milliseconds = milliseconds_of(gpu_, tactic, frame);
        log += fmt::format("  {:9.2f} us  {}\n", 1000 * milliseconds, to_text(tactic.id));
        if (milliseconds < least) std::tie(least, best) = std::pair(milliseconds, &tactic);
      } catch (const Error& error) {
        // A tactic may be refused; but if the GPU itself has faulted, so does this.
        if (CU_TRY(cuStreamSynchronize, stream_.get()) != CUDA_SUCCESS) {
          fail(ErrorCode::kInternalError, "timing {}: {}", to_text(tactic.id), error.what());
        }
        log += fmt::format("     refused  {}: {}\n", to_text(tactic.id), error.what());
      }
    }
    if (std::getenv("INGOT_LOG_TUNING") != nullptr) {
      fmt::print(stderr, "{} {} -> {}\n{}", ir::name_of(problem.step.primitive),
                 ingot::to_text(problem.input(0).layout.shape),
                 ingot::to_text(problem.output().layout.shape), log);
    }
    return best;
  }

  /// Small numbers in every float type. Zeros would draw less power, and so mislead.
  CUdeviceptr noise(std::int64_t bytes) {
    constexpr std::int64_t kSeedBytes = 1 << 16;
    if (bytes > capacity_) {
      memory_.reset();
      capacity_ = round_up(bytes, kSeedBytes);
      memory_ = allocate_device(gpu_, capacity_);
    }
    std::vector<std::uint16_t> seed(kSeedBytes / 2);
    std::minstd_rand random;  // the same noise each time is fine
    for (std::uint16_t& bits : seed) bits = 0x2800 | (random() & 0x87ff);
    const CUdeviceptr base = address_of(memory_.get());
    CU(cuMemcpyHtoDAsync, base, seed.data(), kSeedBytes, stream_.get());
    for (std::int64_t filled = kSeedBytes; filled < bytes; filled *= 2) {
      CU(cuMemcpyDtoDAsync, base + filled, base, std::min(filled, bytes - filled), stream_.get());
    }
    return base;
  }

  const Gpu& gpu_;
  Owned<CUstream> stream_;
  LibraryHandles handles_;
  DeviceMemory memory_;
  std::int64_t capacity_ = 0;
};

const Candidate* find(const Candidates& candidates, const plan::Tactic& id) {
  const auto found = std::ranges::find_if(candidates, [&](const Candidate& candidate) {
    return candidate.id.name == id.name && candidate.id.settings == id.settings;
  });
  return found == candidates.end() ? nullptr : &*found;
}

struct Contest {
  const Problem* problem;
  std::vector<Tactic> tactics;
};

Contest contest_of(const Problem& problem, const Candidates& candidates) {
  Contest contest{&problem};
  for (const Candidate& candidate : candidates) {
    if (candidate.last_resort) continue;
    Tactic tactic = candidate.build();
    if (tactic.serves(problem.usual)) contest.tactics.push_back(std::move(tactic));
  }
  return contest;
}

void hold_contests(const Gpu& gpu, std::map<std::string, Contest>& contests,
                   plan::TuningCache& tuning) {
  std::vector<Tactic*> entrants;
  for (auto& [key, contest] : contests) {
    for (Tactic& tactic : contest.tactics) entrants.push_back(&tactic);
  }
  load_kernels(gpu, entrants);
  // Builds that timed at once would disturb each other.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  Bench bench(gpu);
  const Phase phase("tuning", contests.size());
  for (const auto& [key, contest] : contests) {
    phase.advance();
    const Tactic* best = bench.fastest(*contest.problem, contest.tactics);
    tuning[key] = best != nullptr ? best->id : candidates_for(*contest.problem).back().id;
  }
}

/// The chosen tactic if it is usable here, and then, if need be, one for the sizes that it leaves.
std::vector<Tactic> tactics_of(const Problem& problem, const Candidates& candidates,
                               const Candidate* chosen) {
  std::vector<Tactic> tactics;
  if (chosen != nullptr) {
    Tactic tactic = chosen->build();
    const auto is_fixed = [](const plan::Operand& operand) {
      return is_constant(operand.layout.shape);
    };
    const bool is_enough = !tactic.fits || std::ranges::all_of(operands_of(problem.step), is_fixed);
    if (tactic.serves(problem.usual)) tactics.push_back(std::move(tactic));
    if (!tactics.empty() && is_enough) return tactics;
  }
  for (const Candidate& candidate : candidates) {
    Tactic tactic = candidate.build();
    if (tactic.fits) continue;
    tactics.push_back(std::move(tactic));
    break;
  }
  return tactics;
}

}  // namespace

std::vector<std::vector<Tactic>> choose_tactics(const Gpu& gpu, const plan::Plan& plan,
                                                const SymbolValues& usual, Precision precision,
                                                plan::TuningCache& tuning) {
  const std::deque<Task> tasks = tasks_of(plan, usual, gpu.target, precision);
  const auto tuned = [&](const Task& task) {
    return tuning.contains(task.key) ? find(task.candidates, tuning.at(task.key)) : nullptr;
  };
  std::map<std::string, Contest> contests;
  for (const Task& task : tasks) {
    if (task.candidates.size() > 1 && tuned(task) == nullptr && !contests.contains(task.key) &&
        is_runnable(task.problem)) {
      contests.emplace(task.key, contest_of(task.problem, task.candidates));
    }
  }
  if (!contests.empty()) hold_contests(gpu, contests, tuning);

  std::vector<std::vector<Tactic>> chosen(plan.steps.size());
  for (const Task& task : tasks) {
    for (Tactic& tactic : tactics_of(task.problem, task.candidates, tuned(task))) {
      if (task.sizes.holds) {
        tactic.fits = [holds = task.sizes.holds, fits = tactic.fits](const SymbolValues& symbols) {
          return holds(symbols) && (!fits || fits(symbols));
        };
      }
      chosen[&task.problem.step - plan.steps.data()].push_back(std::move(tactic));
    }
  }
  std::vector<Tactic*> all;
  for (std::vector<Tactic>& tactics : chosen) {
    for (Tactic& tactic : tactics) all.push_back(&tactic);
  }
  load_kernels(gpu, all);
  return chosen;
}

}  // namespace ingot::cuda
