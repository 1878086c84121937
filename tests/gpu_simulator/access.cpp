// Loads, stores and the small asynchronous copies.
#include <algorithm>
#include <cstring>

#include "allocations.h"
#include "machine.h"

namespace simulator {
namespace {

bool is_shared(const Instruction& instruction) {
  return std::ranges::any_of(instruction.words,
                             [](const std::string& word) { return word.starts_with("shared"); });
}

u64 generic(u64 address, bool shared) {
  return shared ? kShared | static_cast<u32>(address) : address;
}

Handler bind_load_or_store(const Instruction& instruction, bool writes) {
  const Operand& place = instruction.operands[writes ? 0 : 1];
  const std::vector<int>& values = instruction.operands[writes ? 1 : 0].registers;
  const Extend extend(instruction.types()[0]);
  const std::size_t each = instruction.types()[0].bits / 8;
  const std::size_t bytes = each * values.size();
  const bool shared = is_shared(instruction);
  const int barrier = instruction.has("async") ? 2 : 0;
  return per_lane([=, &instruction](Warp& warp, int lane) {
    const u64 address = generic(warp.address(place, lane), shared);
    std::vector<u8> sent(barrier != 0 ? bytes : 0);
    u8* memory = barrier != 0 ? sent.data() : warp.reach(lane, address, bytes, bytes, writes);
    for (const int id : values) {
      u64 value = writes ? warp[id][lane] : 0;
      writes ? std::memcpy(memory, &value, each) : std::memcpy(&value, memory, each);
      if (!writes) warp.target(id)[lane] = extend(value);
      memory += each;
    }
    if (barrier == 0) return;
    warp.cluster.transfer(address, std::move(sent),
                          warp.address(instruction.operands[barrier], lane));
  });
}

Handler bind_async_copy(const Instruction& instruction) {
  if (instruction.has("commit_group") || instruction.has("wait_group") ||
      instruction.has("wait_all")) {
    return [&instruction](Warp& warp, Mask mask) {
      if (mask != warp.live) return Outcome::kBlocked;
      if (!instruction.has("wait_group")) warp.copies.commit();
      if (!instruction.has("commit_group")) {
        warp.copies.wait(instruction.operands.empty() ? 0 : warp[instruction.reg(0)][0]);
      }
      return Outcome::kNext;
    };
  }
  return per_lane([&instruction](Warp& warp, int lane) {
    const u32 bytes = warp[instruction.reg(2)][lane];
    const u32 read = warp[instruction.reg(instruction.operands.size() - 1)][lane];
    std::array<u8, 16> data{};
    if (read > 0) {
      const u64 source = warp.address(instruction.operands[1], lane);
      std::memcpy(data.data(), warp.reach(lane, source, read, bytes, false), read);
    }
    u8* target = warp.cluster.shared(warp.address(instruction.operands[0], lane), bytes, bytes);
    std::memset(target, kPoison, bytes);
    warp.copies.add([=] { std::memcpy(target, data.data(), bytes); });
  });
}

Handler bind_atomic(const Instruction& instruction) {
  const Type type = instruction.types()[0];
  const int place = instruction.words[0] == "atom" ? 1 : 0;
  const char kind = instruction.has("add")   ? '+'
                    : instruction.has("min") ? '<'
                    : instruction.has("max") ? '>'
                                             : ' ';
  if (type.is_float() || kind == ' ') return nullptr;
  return per_lane([=, &instruction, shared = is_shared(instruction)](Warp& warp, int lane) {
    const u64 address = generic(warp.address(instruction.operands[place], lane), shared);
    u8* memory = warp.reach(lane, address, type.bits / 8, type.bits / 8, true);
    u64 bits = 0;
    std::memcpy(&bits, memory, type.bits / 8);
    const auto old = static_cast<i64>(Extend(type)(bits));
    const auto given = static_cast<i64>(Extend(type)(warp[instruction.reg(place + 1)][lane]));
    bits = kind == '+' ? old + given : kind == '<' ? std::min(old, given) : std::max(old, given);
    std::memcpy(memory, &bits, type.bits / 8);
    if (place == 1) warp.target(instruction.reg(0))[lane] = old;
  });
}

}  // namespace

Handler bind_access(const Instruction& instruction) {
  const std::string& name = instruction.words[0];
  if (name == "ld" || name == "st") return bind_load_or_store(instruction, name == "st");
  if (name == "cp" && !instruction.has("bulk")) return bind_async_copy(instruction);
  if (name == "atom" || name == "red") return bind_atomic(instruction);
  if (name == "cvta") {
    return formula(instruction, [shared = is_shared(instruction), back = instruction.has("to")](
                                    u64 a, u64, u64) {
      return shared && back ? static_cast<u32>(a) : generic(a, shared);
    });
  }
  if (name == "mapa") {
    return formula(instruction, [](u32 address, u32 rank, u64) {
      return address % (1 << Block::kRankShift) | rank << Block::kRankShift;
    });
  }
  if (name != "copy_slot" && name != "set_condition") return nullptr;
  return per_lane([&instruction](Warp& warp, int lane) {
    const auto slot = [&](int i) {
      return warp.reach(lane, warp[instruction.reg(i)][lane], 16, 16, false);
    };
    void* target = slot(0);
    if (instruction.has("set_condition")) std::memcpy(&target, slot(0), sizeof target);
    std::memcpy(target, slot(1), instruction.has("set_condition") ? 4 : 16);
  });
}

}  // namespace simulator
