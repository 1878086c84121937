// Writes the part of a kernel that is particular to one step: constants, and the `Args` struct that
// the files of `kernels/` take. Only numbers and Ingot's own names ever enter the source.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cuda/tactic.h"

namespace ingot::cuda {

class KernelWriter {
 public:
  /// `name` is that of a file in `kernels/`.
  KernelWriter(const Problem& problem, std::string name);

  void constant(const std::string& name, std::int64_t value);
  /// A function of no arguments.
  void real(const std::string& name, float value);
  void type(const std::string& name, DType dtype);
  /// Source at file scope.
  void declare(const std::string& code);

  /// A member of Args; static if the size is constant.
  void size(const std::string& name, const Dim& value);
  void pointer(const std::string& name, const plan::Operand& operand);
  void tensor_map(const std::string& name, std::function<CUtensorMap(const Frame&)> encode);
  /// A method from a row-major index over axes [first, last) of the layout to an offset.
  void offset_function(const std::string& name, const plan::Layout& layout, int first, int last);
  /// A method or member of Args.
  void member(const std::string& code);
  /// An expression for the size, valid in a method.
  std::string size_code(const Dim& value, const char* type = "int");

  const Problem& problem() const { return problem_; }
  Tactic finish(Dim blocks, int threads, int shared_bytes = 0);

 private:
  void add_size_field(const std::string& name, const Dim& value, const char* type);

  const Problem& problem_;
  Kernel kernel_;
  std::string declarations_;
  std::string map_fields_;
  std::string pointer_fields_;
  std::string size_fields_;
  std::string members_;
  std::vector<std::pair<Dim, std::string>> named_sizes_;
};

/// The product of axes [first, last).
Dim extent(const Shape& shape, int first, int last);
/// The most neighbouring elements, up to `limit`, that one access can move anywhere in the layout.
int vector_width(const plan::Layout& layout, int limit);
/// The type in which sums of `dtype` run.
DType sum_type(DType dtype);
bool is_16_bit_float(DType dtype);
/// Whether cuBLASLt and cuDNN are asked to multiply it.
bool is_library_float(DType dtype);

}  // namespace ingot::cuda
