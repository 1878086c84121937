// A kernel's PTX, parsed: the subset that NVRTC writes for Ingot's kernels.
#pragma once

#include <array>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace simulator {

using u8 = std::uint8_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i64 = std::int64_t;

constexpr int kWarpSize = 32;
/// One register of a warp. Bits above the value's width are arbitrary.
using Lanes = std::array<u64, kWarpSize>;
using Mask = u32;

/// What the hardware or the driver would refuse, or leave undefined.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};
inline void require(bool condition, const char* otherwise) {
  if (!condition) throw Fault(otherwise);
}

/// The top bits of a generic address. The host crashes if it follows one that is not its own.
enum Space : u64 {
  kHost = 0,
  kGlobal = u64{1} << 60,
  kShared = u64{2} << 60,
  kLocal = u64{3} << 60,
  kParameter = u64{4} << 60,
  kTable = u64{5} << 60,
  kSpaceBits = u64{7} << 60,
};

/// The first registers of every program.
enum Special { kSink, kCarry, kThread, kLane, kThreads, kBlock, kBlocks, kRank, kSpecialCount };

struct Operand {
  /// Several for a vector, for `a|b`, or for an address with coordinates. ~i is constant i.
  std::vector<int> registers;
  i64 offset = 0;
  bool negated = false;
};

/// The `f16` of `cvt.f32.f16`.
struct Type {
  std::string name;
  int bits = 0;

  bool is_signed() const { return name[0] == 's'; }
  bool is_float() const { return name[0] == 'f' || name[0] == 'e' || name[1] == 'f'; }
};

struct Instruction {
  std::string text;
  /// The opcode, split at its dots.
  std::vector<std::string> words;
  std::vector<Operand> operands;
  /// Empty if it always runs.
  Operand guard;

  bool has(std::string_view word) const;
  std::vector<Type> types() const;
  int reg(std::size_t operand) const { return operands.at(operand).registers.at(0); }
};

struct SharedVariable {
  int address_register = 0;
  /// From the start of the static variables, or of the dynamic memory after them.
  int offset = 0;
  bool is_dynamic = false;
};

/// A label is a constant: the index of its instruction. Functions never recurse, so each has its
/// own registers and local memory, and a call is a few moves and a jump.
struct Program {
  std::string name;
  std::vector<Instruction> code;
  int entry = 0;
  std::vector<Lanes> constants;
  int registers = kSpecialCount;
  std::vector<u8> tables;
  std::vector<SharedVariable> shared_variables;
  int static_shared_bytes = 0;
  int dynamic_alignment = 16;
  int local_bytes = 0;
  int parameter_bytes = 0;
  int most_threads = 1024;
  int cluster_size = 1;
};

Program parse(std::string_view ptx);

}  // namespace simulator
