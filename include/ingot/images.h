// Image files, and ordinary layers that prepare images for a model and decode its results.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ingot/network.h"
#include "ingot/outputs.h"

namespace ingot {

/// Whether the file starts as a PNG or a JPEG does. Throws if it cannot be read.
bool is_image_file(const std::string& path);
/// uint8 [height, width, 3] in RGB order, turned as its EXIF data says. Alpha is ignored.
Tensor read_image(const std::string& path);

/// Each value is (pixel * scale - mean) / deviation. The first three fields have no default.
struct ImagePreparation {
  /// The model's: "rgb", "bgr" or "gray".
  std::string channel_order;
  std::optional<double> scale;
  /// One value, or one per channel in the model's order.
  std::vector<double> mean;
  std::vector<double> deviation = {1};

  /// "stretch", "letterbox" to fit all of the image between bars, or "crop" to keep its centre.
  std::string fit = "stretch";
  /// The bars' pixel value.
  double fill = 0;
  /// A crop keeps this share of the shorter side.
  double crop_fraction = 1;
  /// Averages when shrinking. It needs a fixed `source_size`, and opset 18.
  bool antialias = false;

  /// Height and width of the result. Empty: the replaced input's, or where that is free, the
  /// image's.
  std::vector<std::int64_t> size;
  /// Height and width of the images. Empty lets each run choose.
  std::vector<std::int64_t> source_size;
  /// "NCHW" or "NHWC". Empty: what the replaced input's shape shows, or else "NCHW".
  std::string layout;
  /// Of the result. By default the replaced input's, or else float32.
  std::optional<DType> dtype;
  /// For int8 and uint8: stored = value / quant_scale + quant_zero_point.
  double quant_scale = 1;
  std::int64_t quant_zero_point = 0;
};

/// Along one axis: the source's `source` pixels become `resized`, which start at `offset` in
/// `size`.
struct ImageAxis {
  Dimension source;
  Dimension resized;
  Dimension offset;
  Dimension size;
};

struct PreparedImage {
  NetworkTensor tensor;
  ImageAxis rows;
  ImageAxis columns;
};

/// Adds an input of uint8 [batch, height, width, 3] in RGB order, and the layers that prepare it.
/// If `replaces` names an input of the network, they feed what read that. The opset must be 11 or
/// later.
PreparedImage add_image_input(const Network& network, const std::string& name,
                              const ImagePreparation& preparation,
                              const std::string& replaces = {});

/// One image as a batch for an engine's input: as it is if `add_image_input` made that input, and
/// otherwise prepared on the host as stated.
Tensor image_for_input(const Engine& engine, const std::string& input, const Tensor& pixels,
                       const std::optional<ImagePreparation>& preparation);

/// float32 from an earlier stage's quantised output.
NetworkTensor add_dequantize(const Network& network, const NetworkTensor& stored,
                             const LogicalOutputDesc& desc);

struct TopK {
  NetworkTensor scores;
  NetworkTensor indices;
};
/// The best along the last axis, best first; with `softmax`, as probabilities among all.
TopK add_top_k(const Network& network, const NetworkTensor& scores, std::int64_t k,
               bool softmax = false);

struct BoxDecoding {
  /// "xyxy" for corners, or "cxcywh" for the centre and the size. It has no default.
  std::string format;
  /// Coordinates are fractions of the prepared image, not its pixels.
  bool normalized = false;
  /// If defined, [boxes, 4] as "cxcywh". The model then gives shifts and log scales from these,
  /// which are multiplied by the two `variances`.
  Tensor anchors;
  std::vector<double> variances = {0.1, 0.2};
  double score_threshold = 0.25;
  /// A box goes if it overlaps a better one of its class by more than this.
  double iou_threshold = 0.45;
  /// Per image: how many come back, and how many of the best are compared.
  std::int64_t max_boxes = 100;
  std::int64_t max_candidates = 1000;
};

/// Per image, best first. Past an image's count, boxes and scores are 0 and classes -1.
struct Detections {
  /// float32 [batch, K, 4]: left, top, right and bottom.
  NetworkTensor boxes;
  /// float32 and int64 [batch, K], and int64 [batch].
  NetworkTensor scores;
  NetworkTensor classes;
  NetworkTensor counts;
};

/// From boxes [batch, N, 4] and scores [batch, N, classes]. Each box takes its best class. Given
/// the image, boxes come back in source pixels, cut at its edges.
Detections add_box_decoder(const Network& network, const NetworkTensor& boxes,
                           const NetworkTensor& scores, const BoxDecoding& decoding,
                           const std::optional<PreparedImage>& image = {});

}  // namespace ingot
