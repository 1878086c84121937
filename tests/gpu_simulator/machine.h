// The state of a running cluster of blocks, and what instructions may do to it.
#pragma once

#include <bit>
#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "ptx.h"

namespace simulator {

struct Warp;
struct Cluster;

enum class Outcome : u8 { kNext, kBlocked, kJumped };
/// Runs one instruction for some lanes. A blocked one is tried again later.
using Handler = std::function<Outcome(Warp&, Mask)>;

/// Each is null for an instruction of another family.
Handler bind_integer(const Instruction& instruction);
Handler bind_real(const Instruction& instruction);
Handler bind_access(const Instruction& instruction);
Handler bind_synchronization(const Instruction& instruction);
Handler bind_bulk_copy(const Instruction& instruction);
Handler bind_matrix(const Instruction& instruction);

struct Kernel {
  explicit Kernel(std::string_view ptx);

  Program program;
  std::vector<Handler> handlers;
};

struct Launch {
  std::shared_ptr<const Kernel> kernel;
  std::vector<u8> parameters;
  int blocks = 0;
  int threads = 0;
  int shared_bytes = 0;
  /// It may start before the previous kernel ends.
  bool overlaps = false;
};
void run(const Launch& launch);

/// Where threads meet. Those that have left count as present.
struct Meeting {
  int arrived = 0;
  /// Zero for all the threads.
  int expected = 0;
  int generation = 0;
  /// Whether any thread said yes, at this meeting and at the one before.
  bool vote = false, last_vote = false;

  void open_if_complete(int live_threads);
};

struct TransactionBarrier {
  int arrivals = 0;
  int missing = 0;
  int bytes = 0;
  int phase = 0;

  void update(int arriving, int added_bytes);
};

struct Block {
  /// As on the hardware, a shared address also says whose it is.
  static constexpr int kRankShift = 24;
  static constexpr int kReservedBytes = 1024;

  int rank = 0;
  int live_threads = 0;
  std::vector<u8> shared;
  std::array<Meeting, 16> meetings;
  std::map<u32, TransactionBarrier> barriers;
  /// How many unfinished matrix instructions read each 128 bytes.
  std::vector<int> readers;
};

struct Cluster {
  const Launch& launch;
  std::vector<Block> blocks;
  Meeting meeting;
  /// They finish only when every warp is blocked, which is as late as they can.
  std::vector<std::function<void()>> transfers;
  /// Counts the arrivals of blocked lanes, which are progress.
  int arrivals = 0;

  int live_threads() const;
  Block& owner(u32 address);
  u8* shared(u32 address, std::size_t bytes, std::size_t alignment);
  TransactionBarrier& barrier(u32 address);
  /// Spoils the target now; later fills it and counts the bytes on the barrier.
  void transfer(u32 target, std::vector<u8> data, u32 barrier_address);
};

/// Work that a warp has started and must wait for, in groups, the oldest first.
class Pending {
 public:
  void add(std::function<void()> finish) { open_.push_back(std::move(finish)); }
  void commit() { groups_.push_back(std::move(open_)), open_.clear(); }
  void wait(std::size_t left);

 private:
  std::vector<std::function<void()>> open_;
  std::deque<std::vector<std::function<void()>>> groups_;
};

struct Warp {
  Cluster& cluster;
  Block& block;
  int index = 0;
  Lanes* registers = nullptr;
  const Lanes* constants = nullptr;
  std::vector<u8> local;
  std::array<int, kWarpSize> next{};
  Mask live = 0;
  /// Lanes that have waited for the previous kernel.
  Mask ordered = 0;
  /// Lanes that have arrived at a meeting, and its generation when they did.
  Mask parked = 0;
  std::array<int, kWarpSize> ticket{}, cluster_ticket{};
  Pending copies, products;

  const Lanes& operator[](int id) const { return id < 0 ? constants[~id] : registers[id]; }
  Lanes& target(int id) const { return registers[id]; }
  u64 address(const Operand& operand, int lane) const {
    return (*this)[operand.registers[0]][lane] + operand.offset;
  }
  /// Checks the bounds and alignment of an access to a generic address, and its order.
  u8* reach(int lane, u64 address, std::size_t bytes, std::size_t alignment, bool writes);
};

template <class Visit>
void each_lane(Mask mask, Visit visit) {
  if (mask == ~Mask{0}) {
    for (int lane = 0; lane < kWarpSize; ++lane) visit(lane);
  } else {
    for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
  }
}

/// For an instruction whose every lane goes its own way.
template <class Visit>
Handler per_lane(Visit visit) {
  return [=](Warp& warp, Mask mask) {
    each_lane(mask, [&](int lane) { visit(warp, lane); });
    return Outcome::kNext;
  };
}

/// For `d = compute(a, b, c)`. Missing operands are arbitrary.
template <class Compute>
Handler formula(const Instruction& instruction, Compute compute) {
  std::array<int, 4> ids{};
  for (std::size_t i = 0; i < std::min(ids.size(), instruction.operands.size()); ++i) {
    ids[i] = instruction.reg(i);
  }
  return [=](Warp& warp, Mask mask) {
    Lanes& d = warp.target(ids[0]);
    const Lanes &a = warp[ids[1]], &b = warp[ids[2]], &c = warp[ids[3]];
    each_lane(mask, [&](int lane) { d[lane] = compute(a[lane], b[lane], c[lane]); });
    return Outcome::kNext;
  };
}

/// Widens the low bits of a register to 64.
struct Extend {
  explicit Extend(const Type& type) : spare(64 - type.bits), is_signed(type.is_signed()) {}
  u64 operator()(u64 value) const {
    return is_signed ? static_cast<i64>(value << spare) >> spare : value << spare >> spare;
  }

  int spare;
  bool is_signed;
};

}  // namespace simulator
