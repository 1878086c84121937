// What ingot/vision.py wraps. Options come as the dict of a function's keywords.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/fail.h"
#include "ingot/images.h"
#include "module.h"
#include "outputs.h"

namespace ingot::python {
namespace {

using namespace nb::literals;

/// None leaves the field as it is.
template <class T>
void read(const nb::dict& keywords, const char* name, T& field) {
  const nb::object given = keywords[name];
  if (given.is_none() || nb::try_cast(given, field)) return;
  if constexpr (std::is_same_v<T, std::vector<double>>) {
    field.resize(1);
    if (nb::try_cast(given, field[0])) return;
  }
  fail(ErrorCode::kInvalidValue, "{} cannot be {}", name, nb::repr(given).c_str());
}

ImagePreparation to_preparation(const nb::dict& keywords) {
  ImagePreparation how;
  read(keywords, "channel_order", how.channel_order);
  read(keywords, "scale", how.scale);
  read(keywords, "mean", how.mean);
  read(keywords, "std", how.deviation);
  read(keywords, "fit", how.fit);
  read(keywords, "fill", how.fill);
  read(keywords, "crop_fraction", how.crop_fraction);
  read(keywords, "antialias", how.antialias);
  read(keywords, "size", how.size);
  read(keywords, "source_size", how.source_size);
  read(keywords, "layout", how.layout);
  read(keywords, "quant_scale", how.quant_scale);
  read(keywords, "quant_zero_point", how.quant_zero_point);
  std::string dtype;
  read(keywords, "dtype", dtype);
  if (!dtype.empty()) how.dtype = parse_dtype(dtype);
  return how;
}

nb::tuple decode_boxes(const Network& network, const NetworkTensor& boxes,
                       const NetworkTensor& scores, const std::optional<PreparedImage>& image,
                       const nb::dict& keywords) {
  BoxDecoding how;
  read(keywords, "format", how.format);
  read(keywords, "normalized", how.normalized);
  read(keywords, "variances", how.variances);
  read(keywords, "score_threshold", how.score_threshold);
  read(keywords, "iou_threshold", how.iou_threshold);
  read(keywords, "max_boxes", how.max_boxes);
  read(keywords, "max_candidates", how.max_candidates);
  if (const nb::object anchors = keywords["anchors"]; !anchors.is_none()) {
    how.anchors = from_numpy("anchors", anchors, Role::kInput).tensor;
  }
  const Detections found = add_box_decoder(network, boxes, scores, how, image);
  return nb::make_tuple(found.boxes, found.scores, found.classes, found.counts);
}

void bind_vision(Bindings& bindings) {
  nb::module_& module = bindings.module;
  nb::class_<PreparedImage>(module, "PreparedImage",
                            "An image as a model takes it, and where it lies.")
      .def_prop_ro("tensor", [](const PreparedImage& self) { return self.tensor; });
  module.def("read_image", [](nb::handle path) {
    return to_numpy(without_gil([file = to_path(path)] { return read_image(file); }));
  });
  module.def("add_image_input", [](const Network& network, const std::string& name,
                                   const std::string& replaces, const nb::dict& keywords) {
    return add_image_input(network, name, to_preparation(keywords), replaces);
  });
  module.def("add_dequantize",
             [](const Network& network, const NetworkTensor& stored, nb::handle desc) {
               return add_dequantize(network, stored, to_desc(desc));
             });
  module.def("add_top_k",
             [](const Network& network, const NetworkTensor& scores, std::int64_t k, bool softmax) {
               const TopK best = add_top_k(network, scores, k, softmax);
               return nb::make_tuple(best.scores, best.indices);
             });
  module.def("add_box_decoder", decode_boxes, "network"_a, "boxes"_a, "scores"_a, "image"_a.none(),
             "keywords"_a);
}

const Extension kVision(bind_vision);

}  // namespace
}  // namespace ingot::python
