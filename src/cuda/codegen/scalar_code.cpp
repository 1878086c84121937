#include "cuda/codegen/scalar_code.h"

#include <bit>
#include <map>

#include "base/fail.h"

namespace ingot::cuda {
namespace {

using ir::Op;

const std::map<DType, const char*>& type_names() {
  static const std::map<DType, const char*> names = {{DType::kBool, "bool"},
                                                     {DType::kInt8, "i8"},
                                                     {DType::kInt16, "i16"},
                                                     {DType::kInt32, "i32"},
                                                     {DType::kInt64, "i64"},
                                                     {DType::kUint8, "u8"},
                                                     {DType::kUint16, "u16"},
                                                     {DType::kUint32, "u32"},
                                                     {DType::kUint64, "u64"},
                                                     {DType::kFloat16, "f16"},
                                                     {DType::kBfloat16, "bf16"},
                                                     {DType::kFloat32, "float"},
                                                     {DType::kFloat64, "double"},
                                                     {DType::kFloat8E4m3fn, "e4m3fn"},
                                                     {DType::kFloat8E4m3fnuz, "e4m3fnuz"},
                                                     {DType::kFloat8E5m2, "e5m2"},
                                                     {DType::kFloat8E5m2fnuz, "e5m2fnuz"},
                                                     {DType::kFloat8E8m0fnu, "e8m0fnu"},
                                                     {DType::kFloat4E2m1fn, "e2m1fn"},
                                                     {DType::kInt4, "i4"},
                                                     {DType::kUint4, "u4"},
                                                     {DType::kInt2, "i2"},
                                                     {DType::kUint2, "u2"}};
  return names;
}

/// In `kernels/scalar.cuh`, an operation has its own name unless that is a keyword.
std::string function_name(Op op) {
  static const std::map<Op, const char*> renamed = {
      {Op::kNot, "invert"}, {Op::kAnd, "both"}, {Op::kOr, "either"}, {Op::kXor, "differ"}};
  return renamed.contains(op) ? renamed.at(op) : ir::name_of(op);
}

}  // namespace

bool is_device_type(DType type) { return type_names().contains(type); }

bool is_tiny_type(DType type) {
  return size_of(type) == 1 && type != DType::kBool && type != DType::kInt8 &&
         type != DType::kUint8;
}

std::string type_code(DType type) { return type_names().at(type); }

std::string real_code(double value, DType type) {
  if (type == DType::kFloat64) {
    return fmt::format("__longlong_as_double({:#x}ULL)", std::bit_cast<std::uint64_t>(value));
  }
  return fmt::format("__uint_as_float({:#x}U)",
                     std::bit_cast<std::uint32_t>(static_cast<float>(value)));
}

std::string operation_code(const ir::Instruction& instruction, bool quick) {
  const Op op = instruction.op;
  const DType held = ir::held_type(instruction.type);
  if (op == Op::kLiteral) {
    if (is_float(held)) return real_code(instruction.real, held);
    return fmt::format("{}({}ULL)", type_code(held),
                       static_cast<std::uint64_t>(instruction.integer));
  }
  if (op == Op::kCast) {
    return fmt::format("to<{}>(to<{}>(v{}))", type_code(held), type_code(instruction.type),
                       instruction.args[0]);
  }
  quick = quick && held == DType::kFloat32 &&
          (op == Op::kGelu || op == Op::kSigmoid || op == Op::kTanh);
  std::string arguments;
  for (const int argument : instruction.args) {
    arguments += fmt::format("{}v{}", arguments.empty() ? "" : ", ", argument);
  }
  return fmt::format("op::{}{}({})", quick ? "quick_" : "", function_name(op), arguments);
}

}  // namespace ingot::cuda
