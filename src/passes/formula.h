// Writes scalar programs, simplifying and sharing instructions as they are added.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "passes/rewriter.h"

namespace ingot::passes {

/// A program apart from its node. Its slots count from its first operand.
struct Expression {
  ir::Program program;
  std::vector<Value*> operands;
  Shape shape;

  bool operator==(const Expression&) const = default;
};

/// The program of a Map, or the epilogue of a product.
Expression expression_of(const Node& node);
/// A Map that computes the expression, or the operand that it merely copies.
Value* add_map(Rewriter& rewriter, Expression expression, DType dtype);
/// A copy of `host` with another epilogue.
Value* add_with_epilogue(Rewriter& rewriter, const Node& host, Expression epilogue, DType dtype);
bool has_op(const ir::Program& program, Op op);

/// Each method returns the index of the instruction that holds its result.
class Formula {
 public:
  /// Given an instruction whose arguments are already this formula's, gives what replaces it.
  using Substitution = std::function<std::optional<int>(const ir::Instruction&)>;

  explicit Formula(Shape shape) : shape_(std::move(shape)) {}

  /// Any instruction that reads no operand.
  int add(ir::Instruction instruction);
  int load(Value* operand);
  int fetch(Op op, Value* operand, std::vector<int> position);
  int index(int axis);
  /// The output's position along every axis.
  std::vector<int> position();
  int size(const Dim& size);
  int apply(Op op, std::vector<int> args);
  int cast(int arg, DType dtype);
  int is_inside(const std::vector<int>& position, const Shape& shape);
  int copy(const Expression& expression, const Substitution& substitute = {});

  const ir::Instruction& operator[](int index) const { return program_[index]; }
  bool is_literal(int index, std::int64_t value) const;
  /// Only what `result` needs.
  Expression finish(int result) const;

 private:
  /// Of an int64 instruction, both ends included.
  struct Range {
    Dim least;
    Dim most;
  };

  int slot_of(Value* operand, bool fetched);
  int intern(ir::Instruction instruction);
  std::optional<int> simplify(const ir::Instruction& instruction);
  std::optional<int> simplify_binary(const ir::Instruction& instruction);
  std::optional<int> compare_ranges(const ir::Instruction& instruction);
  std::optional<Range> range_of(const ir::Instruction& instruction) const;
  int truth(bool value);

  Shape shape_;
  ir::Program program_;
  std::vector<std::optional<Range>> ranges_;
  /// Each with whether it is fetched.
  std::vector<std::pair<Value*, bool>> operands_;
};

}  // namespace ingot::passes
