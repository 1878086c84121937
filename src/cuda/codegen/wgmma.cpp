#include "cuda/codegen/wgmma.h"

#include <map>

#include "base/fail.h"

namespace ingot::cuda {
namespace {

/// As the instruction names them.
const std::map<DType, std::string>& type_names() {
  static const std::map<DType, std::string> names = {
      {DType::kFloat32, "tf32"},      {DType::kFloat16, "f16"}, {DType::kBfloat16, "bf16"},
      {DType::kFloat8E4m3fn, "e4m3"}, {DType::kInt8, "s8"},     {DType::kUint8, "u8"}};
  return names;
}

}  // namespace

bool has_wgmma(DType dtype) { return type_names().contains(dtype); }

std::string wgmma_code(const std::string& name, DType dtype, int columns, bool from_registers) {
  const int count = columns / 2;
  const bool is_whole = is_integer(dtype);
  std::string sums;
  std::string bindings;
  for (int i = 0; i < count; ++i) {
    sums += fmt::format("{}%{}", i > 0 ? ", " : "", i);
    bindings += fmt::format("{}\"+{}\"(d[{}])", i > 0 ? ", " : "", is_whole ? 'r' : 'f', i);
  }
  const std::string& type = type_names().at(dtype);
  const char* signs = is_whole ? "" : ", 1, 1";
  const char* transposes = size_of(dtype) != 2 ? "" : from_registers ? ", 1" : ", 0, 0";
  const std::string left = from_registers ? fmt::format("{{%{}, %{}, %{}, %{}}}", count + 2,
                                                        count + 3, count + 4, count + 5)
                                          : fmt::format("%{}", count + 2);
  return fmt::format(
      "INLINE void {}({}* d, {} a, u64 b, int accumulate) {{\n"
      "  asm volatile(\"{{ .reg .pred p; setp.ne.b32 p, %{}, 0; "
      "wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{} {{{}}}, {}, %{}, p{}{}; }}\"\n"
      "    : {} : \"r\"(accumulate), \"l\"(b), {});\n}}",
      name, is_whole ? "int" : "float", from_registers ? "const u32*" : "u64", count, columns,
      32 / size_of(dtype), is_whole ? "s32" : "f32", type, is_whole ? "s8" : type, sums, left,
      count + 1, signs, transposes, bindings,
      from_registers ? R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))" : R"("l"(a))");
}

}  // namespace ingot::cuda
