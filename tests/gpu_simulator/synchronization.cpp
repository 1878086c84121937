// Barriers of all kinds, and what the lanes of a warp do together.
#include "machine.h"

namespace simulator {
namespace {

/// Waits for the lanes that the instruction's last operand names.
template <class Act>
Handler together(const Instruction& instruction, Act act) {
  return [=, members = instruction.operands.back().registers[0]](Warp& warp, Mask mask) {
    Mask wanted = 0;
    each_lane(mask, [&](int lane) {
      require((warp[members][lane] >> lane & 1) != 0, "a lane is missing from its own mask");
      wanted |= warp[members][lane];
    });
    if ((wanted & warp.live & ~mask) != 0) return Outcome::kBlocked;
    act(warp, mask);
    return Outcome::kNext;
  };
}

Handler bind_shuffle(const Instruction& instruction) {
  return together(instruction, [&instruction, mode = instruction.words[2]](Warp& warp, Mask mask) {
    const Lanes values = warp[instruction.reg(1)];
    const std::vector<int>& results = instruction.operands[0].registers;
    each_lane(mask, [&](int lane) {
      const auto step = static_cast<int>(warp[instruction.reg(2)][lane] % 32);
      const auto limits = static_cast<int>(warp[instruction.reg(3)][lane] % 0x2000);
      const int segment = limits >> 8;
      const int bound = (lane & segment) | (limits % 32 & ~segment);
      const int source = mode[0] == 'u'   ? lane - step
                         : mode[0] == 'd' ? lane + step
                         : mode[0] == 'b' ? lane ^ step
                                          : (lane & segment) | (step & ~segment);
      const bool valid = mode[0] == 'u' ? source >= bound : source <= bound;
      warp.target(results[0])[lane] = !valid                      ? values[lane]
                                      : (mask >> source & 1) != 0 ? values[source]
                                                                  : ~u64{0};
      if (results.size() > 1) warp.target(results[1])[lane] = valid ? 1 : 0;
    });
  });
}

Handler bind_vote(const Instruction& instruction) {
  return together(instruction, [&instruction](Warp& warp, Mask mask) {
    Mask votes = 0;
    each_lane(mask, [&](int lane) {
      votes |= ((warp[instruction.reg(1)][lane] & 1) ^ u64{instruction.operands[1].negated})
               << lane;
    });
    const u64 result = instruction.has("ballot") ? votes
                       : instruction.has("all")  ? u64{votes == mask}
                                                 : u64{votes != 0};
    each_lane(mask, [&](int lane) { warp.target(instruction.reg(0))[lane] = result; });
  });
}

Handler bind_block_meeting(const Instruction& instruction) {
  const bool votes = instruction.has("red");
  if (votes && !instruction.has("or")) return nullptr;
  return [&instruction, votes, waits = !instruction.has("arrive")](Warp& warp, Mask mask) {
    const int first = std::countr_zero(mask);
    Meeting& meeting =
        warp.block.meetings.at(static_cast<u32>(warp[instruction.reg(votes ? 1 : 0)][first]));
    if (const Mask fresh = mask & ~warp.parked; fresh != 0) {
      each_lane(fresh, [&](int lane) {
        warp.ticket[lane] = meeting.generation;
        if (votes && (warp[instruction.reg(2)][lane] & 1) != 0) meeting.vote = true;
      });
      warp.parked |= fresh;
      ++warp.cluster.arrivals;
      meeting.arrived += std::popcount(fresh);
      meeting.expected = !votes && instruction.operands.size() > 1
                             ? static_cast<int>(warp[instruction.reg(1)][first])
                             : 0;
      meeting.open_if_complete(warp.block.live_threads);
    }
    if (waits && warp.ticket[first] == meeting.generation) return Outcome::kBlocked;
    warp.parked &= ~mask;
    if (votes) warp.target(instruction.reg(0)).fill(u64{meeting.last_vote});
    return Outcome::kNext;
  };
}

Handler bind_cluster_meeting(const Instruction& instruction) {
  return [arrives = instruction.has("arrive")](Warp& warp, Mask mask) {
    Meeting& meeting = warp.cluster.meeting;
    if (!arrives) {
      return warp.cluster_ticket[std::countr_zero(mask)] == meeting.generation ? Outcome::kBlocked
                                                                               : Outcome::kNext;
    }
    each_lane(mask, [&](int lane) { warp.cluster_ticket[lane] = meeting.generation; });
    meeting.arrived += std::popcount(mask);
    meeting.open_if_complete(warp.cluster.live_threads());
    return Outcome::kNext;
  };
}

Handler bind_transaction_barrier(const Instruction& instruction) {
  const std::vector<Operand>& operands = instruction.operands;
  if (instruction.has("init")) {
    return per_lane([&](Warp& warp, int lane) {
      const u32 address = warp.address(operands[0], lane);
      const auto count = static_cast<int>(warp[instruction.reg(1)][lane]);
      warp.cluster.shared(address, 8, 8);
      warp.block.barriers[address] = {count, count};
    });
  }
  if (instruction.has("arrive")) {
    return per_lane([&, expects = instruction.has("expect_tx")](Warp& warp, int lane) {
      warp.cluster.barrier(warp.address(operands[1], lane))
          .update(1, expects ? static_cast<int>(warp[instruction.reg(2)][lane]) : 0);
    });
  }
  if (!instruction.has("try_wait") || !instruction.has("parity")) return nullptr;
  return [&](Warp& warp, Mask mask) {
    const int lane = std::countr_zero(mask);
    const u32 parity = warp[instruction.reg(2)][lane];
    require(parity <= 1, "a parity is neither 0 nor 1");
    if (warp.cluster.barrier(warp.address(operands[1], lane)).phase == parity)
      return Outcome::kBlocked;
    warp.target(instruction.reg(0)).fill(1);
    return Outcome::kNext;
  };
}

}  // namespace

Handler bind_synchronization(const Instruction& instruction) {
  const std::string& name = instruction.words[0];
  if (name == "shfl") return bind_shuffle(instruction);
  if (name == "vote") return bind_vote(instruction);
  if (name == "mbarrier") return bind_transaction_barrier(instruction);
  if (name == "elect") {
    return together(instruction, [&](Warp& warp, Mask mask) {
      each_lane(mask, [&](int lane) {
        warp.target(instruction.operands[0].registers[1])[lane] =
            u64{lane == std::countr_zero(mask)};
      });
    });
  }
  if (name == "bar" || name == "barrier") {
    if (instruction.has("warp")) return together(instruction, [](Warp&, Mask) {});
    return instruction.has("cluster") ? bind_cluster_meeting(instruction)
                                      : bind_block_meeting(instruction);
  }
  if (name == "griddepcontrol" && instruction.has("wait")) {
    return per_lane([](Warp& warp, int lane) { warp.ordered |= Mask{1} << lane; });
  }
  for (const char* hint : {"griddepcontrol", "fence", "membar", "prefetch", "setmaxnreg"}) {
    if (name == hint) return [](Warp&, Mask) { return Outcome::kNext; };
  }
  return nullptr;
}

}  // namespace simulator
