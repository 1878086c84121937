// Arithmetic on floats, and conversions. Approximate instructions are exact here.
#include <algorithm>
#include <cfenv>
#include <cmath>

#include "machine.h"
#include "numbers.h"

namespace simulator {
namespace {

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, u32, u64>;
template <class T>
T real(u64 bits) {
  return std::bit_cast<T>(static_cast<BitsOf<T>>(bits));
}

/// Gives it the instruction's rounding mode.
Handler rounded(const Instruction& instruction, Handler handler) {
  const int mode = instruction.has("rz")   ? FE_TOWARDZERO
                   : instruction.has("rm") ? FE_DOWNWARD
                   : instruction.has("rp") ? FE_UPWARD
                                           : FE_TONEAREST;
  if (mode == FE_TONEAREST) return handler;
  return [=](Warp& warp, Mask mask) {
    std::fesetround(mode);
    handler(warp, mask);
    std::fesetround(FE_TONEAREST);
    return Outcome::kNext;
  };
}

template <class T>
Handler bind_comparison(const Instruction& instruction) {
  // Which of less, equal, greater and unordered give true.
  static const std::map<std::string, int> kOutcomes = {
      {"lt", 1},  {"eq", 2},  {"le", 3},   {"gt", 4},   {"ne", 5},   {"ge", 6},   {"num", 7},
      {"nan", 8}, {"ltu", 9}, {"equ", 10}, {"leu", 11}, {"gtu", 12}, {"neu", 13}, {"geu", 14}};
  if (instruction.operands.size() != 3) return nullptr;
  return formula(instruction, [outcomes = kOutcomes.at(instruction.words[1])](u64 a, u64 b, u64) {
    const T x = real<T>(a);
    const T y = real<T>(b);
    return outcomes >> (x < y ? 0 : x == y ? 1 : x > y ? 2 : 3) & 1;
  });
}

template <class T>
Handler bind_arithmetic(const Instruction& instruction) {
  using Unary = double (*)(double);
  static const std::map<std::string, Unary> kFunctions = {
      {"neg", [](double x) { return -x; }},
      {"abs", [](double x) { return std::abs(x); }},
      {"rcp", [](double x) { return 1 / x; }},
      {"sqrt", [](double x) { return std::sqrt(x); }},
      {"rsqrt", [](double x) { return 1 / std::sqrt(x); }},
      {"ex2", [](double x) { return std::exp2(x); }},
      {"lg2", [](double x) { return std::log2(x); }},
      {"sin", [](double x) { return std::sin(x); }},
      {"cos", [](double x) { return std::cos(x); }},
      {"tanh", [](double x) { return std::tanh(x); }}};
  const std::string& name = instruction.words[0];
  const auto as = [&](auto compute) {
    return rounded(
        instruction, formula(instruction, [=](u64 a, u64 b, u64 c) {
          return std::bit_cast<BitsOf<T>>(T(compute(real<T>(a), real<T>(b), real<T>(c))));
        }));
  };
  if (name == "setp") return bind_comparison<T>(instruction);
  if (name == "add") return as([](T x, T y, T) { return x + y; });
  if (name == "sub") return as([](T x, T y, T) { return x - y; });
  if (name == "mul") return as([](T x, T y, T) { return x * y; });
  if (name == "div") return as([](T x, T y, T) { return x / y; });
  if (name == "fma") return as([](T x, T y, T z) { return std::fma(x, y, z); });
  if (name == "copysign") return as([](T x, T y, T) { return std::copysign(y, x); });
  if (name == "min" || name == "max") {
    return as([least = name == "min", keeps_nan = instruction.has("NaN")](T x, T y, T) {
      if (keeps_nan && std::isunordered(x, y)) return x + y;
      return least ? std::fmin(x, y) : std::fmax(x, y);
    });
  }
  if (!kFunctions.contains(name)) return nullptr;
  return as([function = kFunctions.at(name)](T x, T, T) { return function(x); });
}

Handler bind_conversion(const Instruction& instruction, Type to, const Type& from) {
  const bool is_pair = to.name.ends_with("x2");
  if (is_pair) to = {to.name.substr(0, to.name.size() - 2), to.bits / 2};
  const Format source(from);
  const Format target(to);
  if (is_pair) {
    return formula(instruction, [=, bits = to.bits](u64 a, u64 b, u64) {
      return target.encode(source.decode(a)) << bits | target.encode(source.decode(b));
    });
  }
  const char whole = instruction.words[1].ends_with('i') ? instruction.words[1][1] : ' ';
  const bool saturates = instruction.has("sat") && to.is_float();
  return rounded(instruction, formula(instruction, [=](u64 a, u64, u64) {
                   const double x = source.decode(a);
                   return target.encode(saturates      ? std::fmin(std::fmax(x, 0), 1)
                                        : whole == 'z' ? std::trunc(x)
                                        : whole == 'm' ? std::floor(x)
                                        : whole == 'p' ? std::ceil(x)
                                        : whole == 'n' ? std::nearbyint(x)
                                                       : x);
                 }));
}

}  // namespace

Handler bind_real(const Instruction& instruction) {
  const std::vector<Type> types = instruction.types();
  if (std::ranges::none_of(types, &Type::is_float)) return nullptr;
  if (instruction.words[0] == "cvt") return bind_conversion(instruction, types[0], types[1]);
  if (instruction.has("sat")) return nullptr;
  if (types[0].name == "f32") return bind_arithmetic<float>(instruction);
  return types[0].name == "f64" ? bind_arithmetic<double>(instruction) : nullptr;
}

}  // namespace simulator
