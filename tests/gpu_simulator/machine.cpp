#include "machine.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <random>
#include <utility>

#include "allocations.h"

namespace simulator {
namespace {

Handler bind_control(const Instruction& instruction) {
  if (instruction.words[0] == "bra") {
    return [target = instruction.reg(0)](Warp& warp, Mask mask) {
      each_lane(mask, [&](int lane) { warp.next[lane] = static_cast<int>(warp[target][lane]); });
      return Outcome::kJumped;
    };
  }
  if (instruction.words[0] != "ret" && instruction.words[0] != "exit") return nullptr;
  return [](Warp& warp, Mask mask) {
    warp.live &= ~mask;
    warp.block.live_threads -= std::popcount(mask);
    for (Meeting& meeting : warp.block.meetings) meeting.open_if_complete(warp.block.live_threads);
    warp.cluster.meeting.open_if_complete(warp.cluster.live_threads());
    return Outcome::kJumped;
  };
}

/// Runs lanes that are at one instruction until they block, jump, or reach `limit`, where others
/// wait. Returns whether they moved.
bool run_group(Warp& warp, Mask group, int start, int limit) {
  const Kernel& kernel = *warp.cluster.launch.kernel;
  int at = start;
  const auto park = [&](int where) {
    each_lane(group, [&](int lane) { warp.next[lane] = where; });
  };
  try {
    for (; at < limit; ++at) {
      const Operand& guard = kernel.program.code[at].guard;
      Mask active = group;
      if (!guard.registers.empty()) {
        const Lanes& truth = warp[guard.registers[0]];
        each_lane(group, [&](int lane) {
          active ^= static_cast<Mask>((truth[lane] & 1) == u64{guard.negated}) << lane;
        });
      }
      const Outcome outcome = active != 0 ? kernel.handlers[at](warp, active) : Outcome::kNext;
      if (outcome == Outcome::kBlocked) break;
      if (outcome == Outcome::kJumped) {
        group &= ~active;
        ++at;
        break;
      }
    }
  } catch (const Fault& fault) {
    throw Fault(std::string(fault.what()) + ", in warp " + std::to_string(warp.index) +
                " of block " + std::to_string(warp[kBlock][0]) + " at " +
                kernel.program.code[at].text);
  }
  park(at);
  return at != start;
}

/// Until every lane is blocked. The lanes furthest behind go first, so that they join the others.
bool run_warp(Warp& warp) {
  bool moved = false;
  for (Mask blocked = 0; (warp.live & ~blocked) != 0;) {
    int least = INT_MAX;
    each_lane(warp.live & ~blocked, [&](int lane) { least = std::min(least, warp.next[lane]); });
    Mask group = 0;
    int limit = INT_MAX;
    each_lane(warp.live, [&](int lane) {
      if (warp.next[lane] == least) group |= Mask{1} << lane;
      if (warp.next[lane] > least) limit = std::min(limit, warp.next[lane]);
    });
    const bool advanced = run_group(warp, group, least, limit);
    blocked = advanced ? 0 : blocked | group;
    moved |= advanced;
  }
  return moved;
}

int dynamic_start(const Program& program) {
  return (Block::kReservedBytes + program.static_shared_bytes + program.dynamic_alignment - 1) &
         -program.dynamic_alignment;
}

Warp start_warp(Cluster& cluster, Block& block, int block_index, int index, Lanes* registers) {
  const Launch& launch = cluster.launch;
  const Program& program = launch.kernel->program;
  Warp warp{cluster,
            block,
            index,
            registers,
            program.constants.data(),
            std::vector<u8>(std::size_t{kWarpSize} * program.local_bytes)};
  warp.next.fill(program.entry);
  warp.live = ~Mask{0} >> std::max(0, kWarpSize * (index + 1) - launch.threads);
  warp.ordered = launch.overlaps ? 0 : warp.live;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    registers[kLane][lane] = lane;
    registers[kThread][lane] = kWarpSize * index + lane;
  }
  registers[kThreads].fill(launch.threads);
  registers[kBlock].fill(block_index);
  registers[kBlocks].fill(launch.blocks);
  registers[kRank].fill(block.rank);
  for (const SharedVariable& variable : program.shared_variables) {
    const int start = variable.is_dynamic ? dynamic_start(program) : Block::kReservedBytes;
    registers[variable.address_register].fill((block.rank << Block::kRankShift) + start +
                                              variable.offset);
  }
  return warp;
}

std::string describe_deadlock(const std::vector<Warp*>& warps) {
  std::map<int, int> counts;
  for (const Warp* warp : warps)
    each_lane(warp->live, [&](int lane) { ++counts[warp->next[lane]]; });
  std::string text = "deadlock:";
  for (const auto& [at, count] : counts) {
    text += "\n  " + std::to_string(count) + " threads at " +
            warps[0]->cluster.launch.kernel->program.code[at].text;
  }
  return text;
}

/// Each warp runs as far as it can, in a random order, so that a missing barrier shows.
void run_cluster(const Launch& launch, int first_block) {
  static std::minstd_rand random;  // failures must repeat
  static std::vector<Lanes> registers;
  const Program& program = launch.kernel->program;
  const std::size_t warps_per_block = (launch.threads + kWarpSize - 1) / kWarpSize;
  const std::size_t shared_bytes = dynamic_start(program) + launch.shared_bytes;
  registers.resize(
      std::max(registers.size(), program.cluster_size * warps_per_block * program.registers));
  Cluster cluster{launch, std::vector<Block>(program.cluster_size)};
  std::deque<Warp> warps;
  std::vector<Warp*> order;
  for (int rank = 0; rank < program.cluster_size; ++rank) {
    Block& block =
        cluster.blocks[rank] = {rank, launch.threads, std::vector(shared_bytes, kPoison)};
    block.readers.resize(shared_bytes / 128 + 1);
    for (int index = 0; index < warps_per_block; ++index) {
      order.push_back(
          &warps.emplace_back(start_warp(cluster, block, first_block + rank, index,
                                         &registers[warps.size() * program.registers])));
    }
  }
  while (cluster.live_threads() > 0 || !cluster.transfers.empty()) {
    std::shuffle(order.begin(), order.end(), random);
    bool moved = false;
    cluster.arrivals = 0;
    for (Warp* warp : order) moved |= run_warp(*warp);
    if (moved || cluster.arrivals > 0) continue;
    if (cluster.transfers.empty()) throw Fault(describe_deadlock(order));
    for (const auto& finish : cluster.transfers) finish();
    cluster.transfers.clear();
  }
  require(std::ranges::any_of(warps, [](const Warp& warp) { return warp.ordered != 0; }),
          "a block ends without waiting for the previous kernel");
}

}  // namespace

Kernel::Kernel(std::string_view ptx) : program(parse(ptx)) {
  for (const Instruction& instruction : program.code) {
    Handler handler;
    for (const auto bind : {bind_control, bind_access, bind_synchronization, bind_bulk_copy,
                            bind_matrix, bind_real, bind_integer}) {
      if (!handler) handler = bind(instruction);
    }
    if (!handler) throw Fault("the simulator lacks " + instruction.text);
    handlers.push_back(std::move(handler));
  }
}

void run(const Launch& launch) try {
  const int size = launch.kernel->program.cluster_size;
  for (int first = launch.blocks - size; first >= 0; first -= size) run_cluster(launch, first);
} catch (const Fault& fault) {
  throw Fault(launch.kernel->program.name + ": " + fault.what());
}

void Meeting::open_if_complete(int live_threads) {
  if (arrived == 0 || arrived < (expected > 0 ? expected : live_threads)) return;
  require(expected == 0 || arrived == expected, "too many threads arrive at a barrier");
  arrived = 0;
  ++generation;
  last_vote = std::exchange(vote, false);
}

void TransactionBarrier::update(int arriving, int added_bytes) {
  bytes += added_bytes;
  missing -= arriving;
  require(missing >= 0, "too many arrivals on a transaction barrier");
  if (missing > 0 || bytes != 0) return;
  missing = arrivals;
  phase ^= 1;
}

int Cluster::live_threads() const {
  int count = 0;
  for (const Block& block : blocks) count += block.live_threads;
  return count;
}

Block& Cluster::owner(u32 address) {
  require(address >> Block::kRankShift < blocks.size(), "a shared address outside the cluster");
  Block& block = blocks[address >> Block::kRankShift];
  require(block.live_threads > 0, "an access to the memory of a block that has ended");
  return block;
}

u8* Cluster::shared(u32 address, std::size_t bytes, std::size_t alignment) {
  Block& block = owner(address);
  const std::size_t offset = address % (1 << Block::kRankShift);
  require(offset >= Block::kReservedBytes && offset + bytes <= block.shared.size(),
          "a shared access out of bounds");
  require((offset & (alignment - 1)) == 0, "a misaligned shared access");
  return &block.shared[offset];
}

TransactionBarrier& Cluster::barrier(u32 address) {
  const auto found = owner(address).barriers.find(address);
  require(found != owner(address).barriers.end(), "a transaction barrier is not initialised");
  return found->second;
}

void Cluster::transfer(u32 target, std::vector<u8> data, u32 barrier_address) {
  std::memset(shared(target, data.size(), 16), kPoison, data.size());
  barrier(barrier_address);
  const std::size_t offset = target % (1 << Block::kRankShift);
  for (std::size_t line = offset / 128; 128 * line < offset + data.size(); ++line) {
    require(owner(target).readers[line] == 0, "a copy overwrites what a product is still reading");
  }
  transfers.emplace_back([this, target, barrier_address, data = std::move(data)] {
    std::ranges::copy(data, shared(target, data.size(), 16));
    barrier(barrier_address).update(0, -static_cast<int>(data.size()));
  });
}

void Pending::wait(std::size_t left) {
  for (; groups_.size() > left; groups_.pop_front()) {
    for (const auto& finish : groups_.front()) finish();
  }
}

u8* Warp::reach(int lane, u64 address, std::size_t bytes, std::size_t alignment, bool writes) {
  const Program& program = cluster.launch.kernel->program;
  const u64 offset = address & ~kSpaceBits;
  const auto within = [&](const u8* start, std::size_t size) {
    require(offset + bytes <= size, "an access outside a variable");
    return const_cast<u8*>(start) + offset;
  };
  require((address & (alignment - 1)) == 0, "a misaligned access");
  switch (address & kSpaceBits) {
    case kShared:
      return cluster.shared(address, bytes, alignment);
    case kLocal:
      return within(local.data() + i64{lane} * program.local_bytes, program.local_bytes);
    case kParameter:
      return within(cluster.launch.parameters.data(), cluster.launch.parameters.size());
    case kTable:
      return within(program.tables.data(), program.tables.size());
    default:
      Allocation& allocation = allocation_at(address, bytes);
      allocation.holds_results |= writes;
      require(!allocation.holds_results || (ordered >> lane & 1) != 0,
              "results are touched before the wait for the previous kernel");
      return host_pointer(address);
  }
}

}  // namespace simulator
