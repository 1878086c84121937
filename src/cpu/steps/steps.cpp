#include "cpu/steps/steps.h"

#include "base/fail.h"
#include "cpu/tile_program.h"

namespace ingot::cpu {
namespace {

template <class... Kinds>
bool is_one_of(const ir::Primitive& primitive) {
  return (std::holds_alternative<Kinds>(primitive) || ...);
}

bool is_byte(DType type) { return type == DType::kUint8 || type == DType::kInt8; }

bool is_plain_copy(const ir::Node& node) {
  return node.program.size() == 1 && node.program[0].op == ir::Op::kLoad &&
         node.inputs[node.program[0].slot]->dtype == node.output()->dtype;
}

Kernel compile_on_floats(const plan::Step& step, Compiler& compiler) {
  const ir::Primitive& primitive = step.primitive;
  if (is_one_of<ir::Reduce>(primitive)) return compile_reduce(step);
  if (is_one_of<ir::TopK>(primitive)) return compile_top_k(step);
  if (is_one_of<ir::Softmax>(primitive)) return compile_softmax(step);
  if (is_one_of<ir::Normalize>(primitive)) return compile_normalize(step);
  if (is_one_of<ir::Pool>(primitive)) return compile_pool(step);
  if (is_one_of<ir::Attention>(primitive)) return compile_attention(step);
  if (is_one_of<ir::MatMul>(primitive)) return compile_matmul(step, compiler);
  if (is_one_of<ir::Conv>(primitive)) return compile_conv(step, compiler);
  if (is_one_of<ir::ConvTranspose>(primitive)) return compile_conv_transpose(step, compiler);
  if (is_one_of<ir::Recurrent>(primitive)) return compile_recurrent(step, compiler);
  fail(ErrorCode::kInternalError, "the CPU has no kernel for {}", ir::name_of(primitive));
}

}  // namespace

bool supports(const ir::Node& node) {
  const ir::Primitive& primitive = node.primitive;
  if (node.outputs.empty() || node.output()->dtype == DType::kString) return false;
  if (is_one_of<ir::Sizes, ir::Concat, ir::Pad, ir::Gather>(primitive)) return true;
  if (node.is<ir::Map>()) return is_plain_copy(node) || TileProgram::supports(node.program);
  if (is_one_of<ir::Scatter, ir::CumSum>(primitive)) {
    const DType type = node.output()->dtype;
    const auto* scatter = node.as<ir::Scatter>();
    return type == DType::kFloat32 || type == DType::kInt32 || type == DType::kInt64 ||
           (scatter != nullptr && scatter->combine == ir::Combine::kReplace);
  }
  if (node.is<ir::TopK>()) return node.inputs[0]->dtype == DType::kFloat32;
  if (node.is<ir::QuantizedMatMul>()) {
    const Shape& codes = node.inputs[1]->shape;
    return is_constant(codes) && element_count(codes) != 0 && TileProgram::supports(node.program);
  }
  if (!is_one_of<ir::Reduce, ir::Softmax, ir::Normalize, ir::Pool, ir::Attention, ir::MatMul,
                 ir::Conv, ir::ConvTranspose, ir::Recurrent>(primitive)) {
    return false;
  }
  const DType type = node.inputs[0]->dtype;
  if (node.is<ir::Reduce>() && (type == DType::kInt32 || type == DType::kInt64)) {
    return node.as<ir::Reduce>()->kind != ir::Reduce::Kind::kMean;
  }
  const bool of_bytes =
      is_byte(type) && (node.is<ir::Pool>() ? node.as<ir::Pool>()->kind == ir::Pool::Kind::kMax
                                            : is_one_of<ir::MatMul, ir::Conv>(primitive) &&
                                                  is_byte(node.inputs[1]->dtype));
  return (of_bytes || ir::held_type(type) == DType::kFloat32) &&
         TileProgram::supports(node.program);
}

bool accepts(const ir::Node& node, int input, const plan::Layout& layout) {
  const ir::Primitive& primitive = node.primitive;
  if (is_one_of<ir::Concat, ir::Pad, ir::Scatter, ir::Attention>(primitive)) return true;
  if (node.is<ir::MatMul>()) {
    return input == 1 || layout.strides.back() == 1 || layout.shape.back() == 1;
  }
  if (is_one_of<ir::Conv, ir::ConvTranspose, ir::Pool>(primitive)) return input == 0;
  return false;
}

Kernel compile_step(const plan::Step& step, Compiler& compiler) {
  const ir::Primitive& primitive = step.primitive;
  if (is_one_of<ir::Map>(primitive)) return compile_map(step);
  if (is_one_of<ir::Sizes>(primitive)) return compile_sizes(step);
  if (is_one_of<ir::Concat>(primitive)) return compile_concat(step);
  if (is_one_of<ir::Pad>(primitive)) return compile_pad(step);
  if (is_one_of<ir::Gather>(primitive)) return compile_gather(step);
  if (is_one_of<ir::Scatter>(primitive)) return compile_scatter(step);
  if (is_one_of<ir::CumSum>(primitive)) return compile_cumsum(step);
  if (is_one_of<ir::QuantizedMatMul>(primitive)) return compile_quantized_matmul(step, compiler);
  return compile_widened(step, compiler, compile_on_floats);
}

}  // namespace ingot::cpu
