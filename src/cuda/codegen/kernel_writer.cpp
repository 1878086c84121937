#include "cuda/codegen/kernel_writer.h"

#include <numeric>

#include "base/fail.h"
#include "cuda/codegen/scalar_code.h"

namespace ingot::cuda {

KernelWriter::KernelWriter(const Problem& problem, std::string name) : problem_(problem) {
  kernel_.name = std::move(name);
}

void KernelWriter::constant(const std::string& name, std::int64_t value) {
  declare(fmt::format("constexpr int {} = {};", name, value));
}

void KernelWriter::real(const std::string& name, float value) {
  declare(
      fmt::format("INLINE float {}() {{ return {}; }}", name, real_code(value, DType::kFloat32)));
}

void KernelWriter::type(const std::string& name, DType dtype) {
  declare(fmt::format("using {} = {};", name, type_code(dtype)));
}

void KernelWriter::declare(const std::string& code) { declarations_ += code + "\n"; }

void KernelWriter::member(const std::string& code) { members_ += "  " + code + "\n"; }

void KernelWriter::add_size_field(const std::string& name, const Dim& value, const char* type) {
  size_fields_ += fmt::format("  alignas(8) {} {};\n", type, name);
  kernel_.sizes.push_back(value);
}

void KernelWriter::size(const std::string& name, const Dim& value) {
  if (value.is_constant()) {
    member(fmt::format("static constexpr int {} = {};", name, size_code(value)));
  } else {
    add_size_field(name, value, "int");
  }
}

std::string KernelWriter::size_code(const Dim& value, const char* type) {
  if (value.is_constant()) {
    return fmt::format("{}({}ULL)", type, static_cast<std::uint64_t>(value.value()));
  }
  for (const auto& [known, name] : named_sizes_) {
    if (known == value) return fmt::format("{}({})", type, name);
  }
  named_sizes_.emplace_back(value, fmt::format("size{}", named_sizes_.size()));
  add_size_field(named_sizes_.back().second, value, "i64");
  return size_code(value, type);
}

void KernelWriter::pointer(const std::string& name, const plan::Operand& operand) {
  pointer_fields_ += fmt::format("  {}* {};\n", type_code(operand.dtype), name);
  kernel_.pointers.push_back(operand);
}

void KernelWriter::tensor_map(const std::string& name,
                              std::function<CUtensorMap(const Frame&)> encode) {
  map_fields_ += fmt::format("  TensorMap {};\n", name);
  kernel_.tensor_maps.push_back(std::move(encode));
}

void KernelWriter::offset_function(const std::string& name, const plan::Layout& layout, int first,
                                   int last) {
  std::string sum = "0";
  if (first < last) {
    plan::Layout axes{{layout.shape.begin() + first, layout.shape.begin() + last},
                      {layout.strides.begin() + first, layout.strides.begin() + last}};
    plan::merge_axes({&axes}, 0, last - first);
    std::string rest = "i";
    for (int axis = static_cast<int>(axes.shape.size()) - 1; axis >= 0; --axis) {
      // An empty axis is never walked, but must not become a division by the constant zero.
      const std::string length =
          axis > 0 ? size_code(axes.shape[axis] == 0 ? 1 : axes.shape[axis], "u32") : "";
      if (axes.strides[axis] != 0) {
        sum += fmt::format(" + int({}{}{}) * {}", rest, axis > 0 ? " % " : "", length,
                           size_code(axes.strides[axis]));
      }
      rest += " / " + length;
    }
  }
  member(fmt::format("INLINE int {}(u32 i) const {{ return {}; }}", name, sum));
}

Tactic KernelWriter::finish(Dim blocks, int threads, int shared_bytes) {
  kernel_.source = fmt::format(
      "#include \"scalar.cuh\"\nconstexpr int kThreads = {};\n{}struct Args {{\n{}"
      "  int* fault;\n  alignas(8) int fault_code;\n{}{}"
      "  INLINE void report_out_of_range() const {{ *fault = fault_code; }}\n"
      "  INLINE void report_overflow() const {{ *fault = -fault_code; }}\n{}}};\n"
      "#include \"{}.cuh\"\n",
      threads, declarations_, map_fields_, pointer_fields_, size_fields_, members_, kernel_.name);
  kernel_.blocks = std::move(blocks);
  kernel_.threads = threads;
  kernel_.can_overlap = problem_.target.architecture >= 90;
  kernel_.shared_bytes = shared_bytes;
  return {.kernel = std::move(kernel_)};
}

Dim extent(const Shape& shape, int first, int last) {
  return element_count({shape.begin() + first, shape.begin() + last});
}

int vector_width(const plan::Layout& layout, int limit) {
  if (layout.shape.empty() || layout.strides.back() != 1) return 1;
  std::int64_t width = std::gcd(layout.shape.back().known_factor(), std::int64_t{limit});
  width = std::gcd(width, layout.offset.known_factor());
  for (std::size_t axis = 0; axis + 1 < layout.shape.size(); ++axis) {
    width = std::gcd(width, layout.strides[axis].known_factor());
  }
  return static_cast<int>(width);
}

DType sum_type(DType dtype) {
  return is_integer(dtype) && size_of(dtype) == 1 ? DType::kInt32 : ir::held_type(dtype);
}

bool is_library_float(DType dtype) { return dtype == DType::kFloat32 || is_16_bit_float(dtype); }

bool is_16_bit_float(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBfloat16; }

}  // namespace ingot::cuda
