// The layers from a model's raw results to classes and boxes.
#include <limits>

#include "engine/vision/operands.h"

namespace ingot {
namespace {

using engine::cast;
using engine::floats;
using engine::integers;
using engine::scalar;

constexpr ErrorCode kInvalid = ErrorCode::kInvalidValue;
constexpr DType kReal = DType::kFloat32;
constexpr double kNoScore = -std::numeric_limits<double>::infinity();

Attributes along(std::int64_t axis) { return {{"axis", axis}}; }

TopK best_of(const Network& network, const NetworkTensor& scores, const Dimension& k) {
  const auto outputs =
      network.add_layer("TopK", {scores, Dimensions{k}}, {}, {.outputs = 2}).outputs();
  return {outputs.at(0).value(), outputs.at(1).value()};
}

void check(const NetworkTensor& boxes, const NetworkTensor& scores, const BoxDecoding& how,
           bool has_image) {
  if (how.format != "xyxy" && how.format != "cxcywh") {
    fail(kInvalid, "the boxes' format is '{}'; expected xyxy or cxcywh", how.format);
  }
  if (boxes.shape().size() != 3 || scores.shape().size() != 3 || boxes.shape()[2] != 4) {
    fail(kInvalid, "'{}' and '{}' must be boxes [batch, N, 4] and scores [batch, N, classes]",
         boxes.name(), scores.name());
  }
  if (how.anchors.defined() && (how.format != "cxcywh" || how.anchors.rank() != 2 ||
                                how.anchors.dim(1) != 4 || how.variances.size() != 2)) {
    fail(kInvalid, "anchors must be [N, 4], with the format cxcywh and two variances");
  }
  if (how.max_boxes < 1 || how.max_candidates < how.max_boxes) {
    fail(kInvalid, "max_boxes is {}; expected 1 up to max_candidates, which is {}", how.max_boxes,
         how.max_candidates);
  }
  if (!(how.iou_threshold >= 0 && how.iou_threshold <= 1)) {
    fail(kInvalid, "iou_threshold is {}; expected 0 to 1", how.iou_threshold);
  }
  if (how.normalized && !has_image) {
    fail(kInvalid, "normalized boxes need the prepared image, whose size they are fractions of");
  }
}

/// Every size is fixed but that of the suppression's own result, which no later layer shows.
class BoxDecoder {
 public:
  BoxDecoder(const Network& network, const BoxDecoding& how, const Dimension& batch)
      : network_(network), how_(how), batch_(batch) {}

  Detections decode(NetworkTensor boxes, const NetworkTensor& scores,
                    const std::optional<PreparedImage>& image) const {
    const Dimension count = scores.shape()[1];
    const Dimension candidates = minimum(count, how_.max_candidates);
    const TopK own = best_of(network_, cast(network_, scores, kReal), 1);
    const TopK chosen = best_of(network_, reshape(own.scores, {batch_, count}), candidates);
    NetworkTensor classes = pick(reshape(own.indices, {batch_, count}), chosen.indices);
    boxes = pick_boxes(corners(cast(network_, boxes, kReal)), chosen.indices);

    const TopK kept = best_of(network_, suppress(boxes, chosen.scores, classes, scores.shape()[2]),
                              minimum(candidates, how_.max_boxes));
    boxes = pick_boxes(boxes, kept.indices);
    if (image) boxes = in_source_pixels(boxes, *image);
    const NetworkTensor valid = op("Greater", {kept.scores, scalar(kReal, kNoScore)});
    const NetworkTensor valid_rows = reshape(valid, {batch_, valid.shape()[1], 1});
    return {op("Where", {valid_rows, boxes, scalar(kReal, 0)}),
            op("Where", {valid, kept.scores, scalar(kReal, 0)}),
            op("Where", {valid, pick(classes, kept.indices), scalar(DType::kInt64, -1)}),
            row_sums(cast(network_, valid, DType::kInt64))};
  }

 private:
  NetworkTensor op(const std::string& type, const std::vector<Operand>& inputs,
                   const Attributes& attributes = {}) const {
    return network_.op(type, inputs, attributes);
  }
  NetworkTensor reshape(const NetworkTensor& x, const Dimensions& shape) const {
    return op("Reshape", {x, shape});
  }
  NetworkTensor pick(const NetworkTensor& x, const NetworkTensor& indices) const {
    return op("GatherElements", {x, indices}, along(1));
  }
  NetworkTensor pick_boxes(const NetworkTensor& boxes, const NetworkTensor& indices) const {
    const Dimension count = indices.shape()[1];
    return pick(boxes,
                op("Expand", {reshape(indices, {batch_, count, 1}), Dimensions{batch_, count, 4}}));
  }
  NetworkTensor pair_at(const Operand& boxes, std::int64_t first) const {
    return op("Slice", {boxes, integers({first}), integers({first + 2}), integers({-1})});
  }

  NetworkTensor row_sums(const NetworkTensor& x) const {
    Attributes attributes = {{"keepdims", std::int64_t{0}}};
    if (network_.opset() >= 13) return op("ReduceSum", {x, integers({1})}, attributes);
    attributes["axes"] = std::vector<std::int64_t>{1};
    return op("ReduceSum", {x}, attributes);
  }

  NetworkTensor corners(const NetworkTensor& boxes) const {
    if (how_.format == "xyxy") return boxes;
    NetworkTensor centre = pair_at(boxes, 0);
    NetworkTensor size = pair_at(boxes, 2);
    if (how_.anchors.defined()) {
      const NetworkTensor anchors = cast(network_, how_.anchors, kReal);
      const NetworkTensor unit = pair_at(anchors, 2);
      centre = op("Mul", {op("Mul", {centre, scalar(kReal, how_.variances[0])}), unit});
      centre = op("Add", {centre, pair_at(anchors, 0)});
      size = op("Mul", {op("Exp", {op("Mul", {size, scalar(kReal, how_.variances[1])})}), unit});
    }
    const NetworkTensor half = op("Mul", {size, scalar(kReal, 0.5)});
    return op("Concat", {op("Sub", {centre, half}), op("Add", {centre, half})}, along(2));
  }

  /// The scores, with kNoScore for each box that goes.
  NetworkTensor suppress(const NetworkTensor& boxes, const NetworkTensor& scores,
                         const NetworkTensor& classes, const Dimension& class_count) const {
    const Dimension count = scores.shape()[1];
    const Tensor none = scalar(kReal, kNoScore);
    const NetworkTensor each_class =
        op("Range", {scalar(DType::kInt64, 0), class_count, scalar(DType::kInt64, 1)});
    const NetworkTensor is_own = op(
        "Equal", {reshape(classes, {batch_, 1, count}), reshape(each_class, {1, class_count, 1})});
    const NetworkTensor by_class = op("Where", {is_own, reshape(scores, {batch_, 1, count}), none});
    const NetworkTensor selected =
        op("NonMaxSuppression", {boxes, by_class, integers({how_.max_boxes}),
                                 floats({how_.iou_threshold}), floats({how_.score_threshold})});
    const NetworkTensor places = op("Gather", {selected, integers({0, 2})}, along(1));
    return op("ScatterND", {op("Expand", {none, Dimensions{batch_, count}}), places,
                            op("GatherND", {scores, places})});
  }

  NetworkTensor in_source_pixels(NetworkTensor boxes, const PreparedImage& image) const {
    const auto per_corner = [&](Dimension ImageAxis::* field) {
      const Dimension& x = image.columns.*field;
      const Dimension& y = image.rows.*field;
      return cast(network_, Dimensions{x, y, x, y}, kReal);
    };
    if (how_.normalized) boxes = op("Mul", {boxes, per_corner(&ImageAxis::size)});
    const NetworkTensor source = per_corner(&ImageAxis::source);
    boxes = op("Mul", {op("Sub", {boxes, per_corner(&ImageAxis::offset)}),
                       op("Div", {source, per_corner(&ImageAxis::resized)})});
    return op("Min", {op("Relu", {boxes}), source});
  }

  const Network& network_;
  const BoxDecoding& how_;
  Dimension batch_;
};

}  // namespace

NetworkTensor add_dequantize(const Network& network, const NetworkTensor& stored,
                             const LogicalOutputDesc& desc) {
  check_view(desc, std::numeric_limits<std::size_t>::max());
  if (!desc.has_quant || desc.dtype != name_of(stored.dtype())) {
    fail(kInvalid, "'{}' is {}; expected a descriptor of that dtype, with has_quant", stored.name(),
         name_of(stored.dtype()));
  }
  std::vector<std::int64_t> zeros = desc.quant_zero_points;
  zeros.resize(desc.quant_scales.size());
  const bool per_axis = desc.quant_axis >= 0;
  const std::vector<std::int64_t> shape(per_axis ? 1 : 0, std::ssize(zeros));
  return network.op("DequantizeLinear",
                    {stored, floats(desc.quant_scales).reshaped(shape),
                     tensor_of_integers(stored.dtype(), shape, zeros)},
                    per_axis ? along(desc.quant_axis) : Attributes());
}

TopK add_top_k(const Network& network, const NetworkTensor& scores, std::int64_t k, bool softmax) {
  engine::check_opset(network);
  return best_of(network, softmax ? network.op("Softmax", {scores}, along(-1)) : scores, k);
}

Detections add_box_decoder(const Network& network, const NetworkTensor& boxes,
                           const NetworkTensor& scores, const BoxDecoding& decoding,
                           const std::optional<PreparedImage>& image) {
  engine::check_opset(network);
  check(boxes, scores, decoding, image.has_value());
  return BoxDecoder(network, decoding, scores.shape()[0]).decode(boxes, scores, image);
}

}  // namespace ingot
