#include "plan/memory.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "base/checked.h"
#include "base/fail.h"
#include "plan/control.h"

namespace ingot::plan {
namespace {

using std::int64_t;

struct Request {
  int buffer = 0;
  int first_step = 0;
  int last_step = 0;
  int64_t bytes = 0;
  int64_t offset = 0;
};

/// Pairs of requests that are alive together, the one placed later first.
using Conflicts = std::vector<std::pair<int, int>>;

/// Nothing if there are so many that listing them would take quadratic time.
std::optional<Conflicts> find_conflicts(const std::vector<Request>& requests,
                                        const std::vector<int>& by_start) {
  const std::size_t most = 32 * requests.size() + 50'000;
  Conflicts conflicts;
  std::vector<int> alive;
  for (const int next : by_start) {
    std::erase_if(alive, [&](int i) { return requests[i].last_step < requests[next].first_step; });
    for (const int other : alive)
      conflicts.emplace_back(std::max(next, other), std::min(next, other));
    if (conflicts.size() > most) return std::nullopt;
    alive.push_back(next);
  }
  std::ranges::sort(conflicts);
  return conflicts;
}

/// The start of the smallest gap that fits among the taken ranges, or else their end.
int64_t best_gap(std::vector<std::pair<int64_t, int64_t>>& taken, int64_t bytes) {
  std::ranges::sort(taken);
  std::optional<int64_t> best;
  int64_t best_size = std::numeric_limits<int64_t>::max();
  int64_t free_from = 0;
  for (const auto& [begin, end] : taken) {
    const int64_t gap = begin - free_from;
    if (gap >= bytes && gap < best_size) {
      best = free_from;
      best_size = gap;
    }
    free_from = std::max(free_from, end);
  }
  return best.value_or(free_from);
}

void place_largest_first(std::vector<Request>& requests, const Conflicts& conflicts) {
  std::vector<std::pair<int64_t, int64_t>> taken;
  auto conflict = conflicts.begin();
  for (int i = 0; i < std::ssize(requests); ++i) {
    taken.clear();
    for (; conflict != conflicts.end() && conflict->first == i; ++conflict) {
      const Request& other = requests[conflict->second];
      taken.emplace_back(other.offset, other.offset + other.bytes);
    }
    requests[i].offset = best_gap(taken, requests[i].bytes);
  }
}

/// A best-fit heap, whose last gap has no end.
class Heap {
 public:
  Heap() { add_gap(0, std::numeric_limits<int64_t>::max()); }

  int64_t take(int64_t bytes) {
    const auto [size, offset] = *by_size_.lower_bound({bytes, 0});
    remove_gap(by_offset_.find(offset));
    if (size > bytes) add_gap(offset + bytes, size - bytes);
    return offset;
  }

  void release(int64_t offset, int64_t bytes) {
    if (const auto after = by_offset_.find(offset + bytes); after != by_offset_.end()) {
      bytes += after->second;
      remove_gap(after);
    }
    auto before = by_offset_.lower_bound(offset);
    if (before != by_offset_.begin() && (--before, before->first + before->second == offset)) {
      offset = before->first;
      bytes += before->second;
      remove_gap(before);
    }
    add_gap(offset, bytes);
  }

 private:
  void add_gap(int64_t offset, int64_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }
  void remove_gap(std::map<int64_t, int64_t>::iterator gap) {
    by_size_.erase({gap->second, gap->first});
    by_offset_.erase(gap);
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

/// Looser than placing the largest first, but quick however many buffers are alive together.
void place_in_step_order(std::vector<Request>& requests, const std::vector<int>& by_start) {
  Heap heap;
  std::multimap<int, const Request*> by_last_step;
  for (const int next : by_start) {
    Request& request = requests[next];
    auto ended = by_last_step.begin();
    while (ended != by_last_step.end() && ended->first < request.first_step) {
      heap.release(ended->second->offset, ended->second->bytes);
      ended = by_last_step.erase(ended);
    }
    request.offset = heap.take(request.bytes);
    by_last_step.emplace(request.last_step, &request);
  }
}

/// By buffer: whether it belongs to a region that does not hold for these sizes.
std::vector<bool> unreached_buffers(const Plan& plan, const SymbolValues& symbols) {
  const bool may_refuse = std::ranges::contains(plan.steps, Control::kRefusal, &Step::control);
  std::vector<bool> unreached(plan.buffers.size(), may_refuse);
  if (!may_refuse) return unreached;
  for (const ReachedStep& reached : reached_steps(plan, symbols)) {
    const Step& step = plan.steps[reached.index];
    for (const Operand& input : step.inputs) unreached[input.buffer] = false;
    for (const Operand& output : step.outputs) unreached[output.buffer] = false;
  }
  return unreached;
}

/// The scratch buffers that are not empty, largest first.
std::vector<Request> requests_of(const Plan& plan, const SymbolValues& symbols, int64_t alignment) {
  const std::vector<bool> unreached = unreached_buffers(plan, symbols);
  std::vector<Request> requests;
  // No offset can overflow if the sum does not.
  int64_t total = 1;
  for (int i = 0; i < std::ssize(plan.buffers); ++i) {
    const Buffer& buffer = plan.buffers[i];
    if (buffer.kind != Buffer::Kind::kScratch || unreached[i]) continue;
    const int64_t bytes = buffer.bytes.evaluate(symbols);
    if (bytes < 0) fail(ErrorCode::kInvalidValue, "these sizes give a tensor of {} bytes", bytes);
    if (bytes == 0) continue;
    requests.push_back({i, buffer.first_step, buffer.last_step, round_up(bytes, alignment)});
    total = checked_add(total, requests.back().bytes);
  }
  std::ranges::stable_sort(requests, std::greater{}, &Request::bytes);
  return requests;
}

}  // namespace

void find_lifetimes(Plan& plan) {
  std::vector<bool> seen(plan.buffers.size());
  const auto use = [&](const Operand& operand, int first, int last) {
    Buffer& buffer = plan.buffers[operand.buffer];
    buffer.first_step = seen[operand.buffer] ? std::min(buffer.first_step, first) : first;
    buffer.last_step = last;
    seen[operand.buffer] = true;
  };
  std::vector<int> open_loops;
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    const Step& step = plan.steps[index];
    for (const Operand& input : step.inputs) use(input, index, index);
    for (const Operand& output : step.outputs) use(output, index, index);
    if (step.control == Control::kLoop) open_loops.push_back(index);
    if (step.control != Control::kNextTrip) continue;
    const int start = open_loops.back();
    open_loops.pop_back();
    for (const Operand& output : step.outputs) use(output, start, index);
    for (const Step& inner : std::span(plan.steps).subspan(start + 1, index - start)) {
      for (const Operand& input : inner.inputs) {
        if (plan.buffers[input.buffer].first_step <= start) use(input, start, index);
      }
    }
  }
}

ArenaLayout place_buffers(const Plan& plan, const SymbolValues& symbols, int64_t alignment) {
  std::vector<Request> requests = requests_of(plan, symbols, alignment);
  std::vector<int> by_start(requests.size());
  std::iota(by_start.begin(), by_start.end(), 0);
  std::ranges::sort(by_start, {}, [&](int i) { return std::pair(requests[i].first_step, i); });
  if (const std::optional<Conflicts> conflicts = find_conflicts(requests, by_start)) {
    place_largest_first(requests, *conflicts);
  } else {
    place_in_step_order(requests, by_start);
  }

  ArenaLayout arena{.offsets = std::vector<int64_t>(plan.buffers.size())};
  for (const Request& request : requests) {
    arena.offsets[request.buffer] = request.offset;
    arena.bytes = std::max(arena.bytes, request.offset + request.bytes);
  }
  return arena;
}

}  // namespace ingot::plan
