// Moves, and arithmetic on integers and bits.
#include <algorithm>

#include "machine.h"

namespace simulator {
namespace {

using Wide = __int128;

u64 low_bits(u64 count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }

Wide wide(const Extend& extend, u64 value) {
  return extend.is_signed ? Wide{static_cast<i64>(extend(value))} : Wide{extend(value)};
}

Handler bind_move(const Instruction& instruction) {
  const std::vector<int>& to = instruction.operands[0].registers;
  const std::vector<int>& from = instruction.operands[1].registers;
  if (to.size() == from.size()) {
    return formula(instruction, [offset = instruction.operands[1].offset](u64 a, u64, u64) {
      return a + offset;
    });
  }
  const std::size_t bits = instruction.types()[0].bits / std::max(to.size(), from.size());
  return per_lane([=](Warp& warp, int lane) {
    u64 whole = 0;
    for (std::size_t i = 0; i < from.size(); ++i) {
      whole |= (warp[from[i]][lane] & low_bits(bits * to.size())) << bits * i;
    }
    for (std::size_t i = 0; i < to.size(); ++i) warp.target(to[i])[lane] = whole >> bits * i;
  });
}

/// add, sub, mul and mad, and their forms that take or give a carry.
Handler bind_sum(const Instruction& instruction, const Type& type) {
  const std::string name = instruction.words[0].substr(0, 3);
  const Extend x(type);
  const bool multiplies = name == "mul" || name == "mad";
  const int shift = instruction.has("hi") ? type.bits : 0;
  const u64 addend = name == "mul" ? 0 : ~u64{0};
  const bool takes_carry = instruction.words[0].ends_with('c');
  if (!takes_carry && !instruction.has("cc")) {
    if (name == "add") return formula(instruction, [](u64 a, u64 b, u64) { return a + b; });
    if (name == "sub") return formula(instruction, [](u64 a, u64 b, u64) { return a - b; });
    if (shift == 0) {
      return formula(instruction, [=](u64 a, u64 b, u64 c) { return x(a) * x(b) + (c & addend); });
    }
  }
  const bool gives_carry = instruction.has("cc");
  return per_lane([=](Warp& warp, int lane) {
    const auto operand = [&](int i) { return warp[instruction.reg(i)][lane]; };
    u64 first = operand(1);
    u64 second = operand(2);
    if (multiplies) {
      first = static_cast<unsigned __int128>(wide(x, first)) * wide(x, second) >> shift;
      second = addend != 0 ? operand(3) : 0;
    }
    const Wide rest = Wide{second & low_bits(type.bits)} + (takes_carry ? warp[kCarry][lane] : 0);
    const Wide total = Wide{first & low_bits(type.bits)} + (name == "sub" ? -rest : rest);
    if (gives_carry) warp.target(kCarry)[lane] = total >> type.bits & 1;
    warp.target(instruction.reg(0))[lane] = total;
  });
}

Handler bind_comparison(const Instruction& instruction, const Extend& x) {
  // Which of less, equal and greater give true.
  static const std::map<std::string, int> kOutcomes = {{"lt", 1}, {"lo", 1}, {"eq", 2}, {"le", 3},
                                                       {"ls", 3}, {"gt", 4}, {"hi", 4}, {"ne", 5},
                                                       {"ge", 6}, {"hs", 6}};
  if (instruction.operands.size() != 3) return nullptr;
  const u64 flip = x.is_signed ? u64{1} << 63 : 0;
  return formula(
      instruction, [=, outcomes = kOutcomes.at(instruction.words[1])](u64 a, u64 b, u64) {
        return outcomes >> ((x(a) ^ flip) < (x(b) ^ flip) ? 0 : x(a) == x(b) ? 1 : 2) & 1;
      });
}

/// dp4a multiplies four pairs of bytes; dp2a two halves by the low or high two bytes.
Handler bind_dot_product(const Instruction& instruction) {
  const int count = instruction.words[0] == "dp4a" ? 4 : 2;
  const Extend x({instruction.types()[0].name, 32 / count});
  const Extend y({instruction.types()[1].name, 8});
  return formula(instruction, [=, skip = instruction.has("hi") ? 16 : 0](u64 a, u64 b, u64 sum) {
    for (int i = 0; i < count; ++i) sum += x(a >> 32 / count * i) * y(b >> (skip + 8 * i));
    return sum;
  });
}

u64 permute_bytes(u64 a, u64 b, u64 selectors) {
  const u64 bytes = b << 32 | static_cast<u32>(a);
  u64 result = 0;
  for (int i = 0; i < 4; ++i) {
    const u64 byte = bytes >> 8 * (selectors >> 4 * i & 7) & 0xff;
    result |= ((selectors >> 4 * i & 8) != 0 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

Handler bind_bits(const Instruction& instruction, const Type& type) {
  const std::string& name = instruction.words[0];
  const Extend x(type);
  const auto as = [&](auto compute) { return formula(instruction, compute); };
  if (name == "and") return as([](u64 a, u64 b, u64) { return a & b; });
  if (name == "or") return as([](u64 a, u64 b, u64) { return a | b; });
  if (name == "xor") return as([](u64 a, u64 b, u64) { return a ^ b; });
  if (name == "not") return as([](u64 a, u64, u64) { return ~a; });
  if (name == "shl") return as([](u64 a, u32 b, u64) { return b < 64 ? a << b : 0; });
  if (name == "shr")
    return as([=](u64 a, u32 b, u64) -> u64 { return wide(x, a) >> std::min(b, 64U); });
  if (name == "popc") return as([=](u64 a, u64, u64) { return std::popcount(x(a)); });
  if (name == "clz") return as([=](u64 a, u64, u64) { return std::countl_zero(x(a)) - x.spare; });
  if (name == "prmt") return as([](u64 a, u64 b, u64 c) { return permute_bytes(a, b, c); });
  if (name == "shf") {
    return as([left = instruction.has("l"), wraps = instruction.has("wrap")](u32 a, u64 b, u32 c) {
      const u32 count = wraps ? c % 32 : std::min(c, 32U);
      return left ? (b << 32 | a) << count >> 32 : (b << 32 | a) >> count;
    });
  }
  if (name == "bfe") {
    return as([=](u64 a, u8 start, u8 length) {
      const u64 field = static_cast<u64>(wide(x, a) >> start) & low_bits(length);
      return x.is_signed && length > 0 && field >> (length - 1) != 0 ? field | ~low_bits(length)
                                                                     : field;
    });
  }
  if (name != "bfi") return nullptr;
  return per_lane([=](Warp& warp, int lane) {
    const auto operand = [&](int i) { return warp[instruction.reg(i)][lane]; };
    const u64 field = low_bits(operand(4) & 0xff) << (operand(3) & 63);
    warp.target(instruction.reg(0))[lane] =
        (operand(2) & ~field) | (operand(1) << (operand(3) & 63) & field);
  });
}

}  // namespace

Handler bind_integer(const Instruction& instruction) {
  const std::string& name = instruction.words[0];
  const auto as = [&](auto compute) { return formula(instruction, compute); };
  if (name == "mov") return bind_move(instruction);
  if (name == "selp") return as([](u64 a, u64 b, u64 c) { return (c & 1) != 0 ? a : b; });
  const std::vector<Type> types = instruction.types();
  if (types.empty() || std::ranges::any_of(types, &Type::is_float)) return nullptr;
  const Extend x(types.back());
  if (name == "cvt" && types.size() == 2 && !instruction.has("sat")) {
    return as([=, y = Extend(types[0])](u64 a, u64, u64) { return y(x(a)); });
  }
  if (name == "setp") return bind_comparison(instruction, x);
  if (name == "dp2a" || name == "dp4a") return bind_dot_product(instruction);
  if (name == "neg") return as([](u64 a, u64, u64) { return -a; });
  if (name == "abs") return as([=](u64 a, u64, u64) { return wide(x, a) < 0 ? -a : a; });
  if (name == "min") return as([=](u64 a, u64 b, u64) { return wide(x, a) < wide(x, b) ? a : b; });
  if (name == "max") return as([=](u64 a, u64 b, u64) { return wide(x, a) > wide(x, b) ? a : b; });
  if (name == "div" || name == "rem") {
    return as([=, divides = name == "div"](u64 a, u64 b, u64) -> u64 {
      if (x(b) == 0) return ~u64{0};
      return divides ? wide(x, a) / wide(x, b) : wide(x, a) % wide(x, b);
    });
  }
  for (const char* sum : {"add", "addc", "sub", "subc", "mul", "mad", "madc"}) {
    if (name == sum) return bind_sum(instruction, types[0]);
  }
  return bind_bits(instruction, types[0]);
}

}  // namespace simulator
