// The layers from uint8 pixels to a model's input.
#include <algorithm>
#include <cmath>

#include "engine/vision/operands.h"

namespace ingot {
namespace {

using engine::cast;
using engine::floats;
using engine::integers;
using engine::scalar;
using Sizes = std::vector<std::int64_t>;

constexpr ErrorCode kInvalid = ErrorCode::kInvalidValue;
constexpr DType kReal = DType::kFloat32;

/// Metadata under this key tells a loaded engine that the input takes pixels.
std::string image_key(const std::string& input) { return "ingot.image_input." + input; }

std::int64_t channel_count(const ImagePreparation& how) {
  return how.channel_order == "gray" ? 1 : 3;
}

void check_choice(const char* name, const std::string& given,
                  const std::vector<std::string>& choices) {
  if (std::ranges::count(choices, given) > 0) return;
  std::string list;
  for (const std::string& choice : choices) list += (list.empty() ? "" : ", ") + choice;
  fail(kInvalid, "the {} is '{}'; expected one of {}", name, given, list);
}

void check(const ImagePreparation& how) {
  if (how.channel_order.empty() || !how.scale || how.mean.empty()) {
    fail(kInvalid,
         "preparing an image needs the model's scale, mean and channel order, as in --scale 1/255 "
         "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 --channel-order rgb");
  }
  check_choice("channel order", how.channel_order, {"rgb", "bgr", "gray"});
  check_choice("fit", how.fit, {"stretch", "letterbox", "crop"});
  if (!how.layout.empty()) check_choice("layout", how.layout, {"NCHW", "NHWC"});
  for (const std::vector<double>* values : {&how.mean, &how.deviation}) {
    if (values->size() == 1 || std::ssize(*values) == channel_count(how)) continue;
    fail(kInvalid, "the {} has {} values; expected one, or one for each of {} channels",
         values == &how.mean ? "mean" : "deviation", values->size(), channel_count(how));
  }
  if (std::ranges::count(how.deviation, 0) > 0 || !(how.quant_scale > 0) ||
      !(how.crop_fraction >= 0.01 && how.crop_fraction <= 1)) {
    fail(kInvalid,
         "expected a deviation other than 0, a positive quant_scale, and a crop_fraction from 0.01 "
         "to 1");
  }
  for (const Sizes* size : {&how.size, &how.source_size}) {
    if (size->empty() || (size->size() == 2 && std::ranges::min(*size) > 0)) continue;
    fail(kInvalid, "an image's size is given as {}; expected a height and a width", to_text(*size));
  }
}

/// Fills in what the input that the image must fit says.
ImagePreparation fitted_to(ImagePreparation how, const TensorSpec& input) {
  const auto has_channels = [&](int axis) {
    return input.shape.size() == 4 && input.shape[axis].size == channel_count(how);
  };
  if (input.shape.size() != 4 || (how.layout.empty() && has_channels(1) == has_channels(3))) {
    std::string axes;
    for (const Axis& axis : input.shape) axes += (axes.empty() ? "" : ", ") + axis.text;
    fail(kInvalid,
         "input '{}' is [{}]; for '{}' images, expected four axes, with {} channels along only the "
         "second or the last, or a stated layout",
         input.name, axes, how.channel_order, channel_count(how));
  }
  if (how.layout.empty()) how.layout = has_channels(1) ? "NCHW" : "NHWC";
  const Axis* rows = &input.shape[how.layout == "NCHW" ? 2 : 1];
  if (how.size.empty() && rows[0].size && rows[1].size) how.size = {*rows[0].size, *rows[1].size};
  if (!how.dtype) how.dtype = input.dtype;
  return how;
}

ImageAxis place(const ImagePreparation& how, const Dimensions& source, int axis) {
  const Dimension& own = source[axis];
  if (how.size.empty()) return {own, own, 0, own};
  const std::int64_t size = how.size[axis];
  if (how.fit == "stretch") return {own, size, 0, size};
  const auto target = [&](int at) -> std::int64_t {
    return how.fit == "crop" ? std::llround(static_cast<double>(how.size[at]) / how.crop_fraction)
                             : how.size[at];
  };
  // The size, to the nearest pixel, that it has when the other axis just fits.
  const Dimension other = maximum(source[1 - axis], 1);
  const Dimension in_proportion = floor_div(own * (2 * target(1 - axis)) + other, other * 2);
  if (how.fit == "crop") {
    const Dimension resized = maximum(in_proportion, target(axis));
    return {own, resized, 0 - floor_div(resized - size, 2), size};
  }
  const Dimension resized = minimum(maximum(in_proportion, 1), size);
  return {own, resized, floor_div(size - resized, 2), size};
}

NetworkTensor resize(const Network& network, NetworkTensor x, const ImagePreparation& how,
                     const ImageAxis& rows, const ImageAxis& columns) {
  // As a Dimension, the batch would be read from the very input that this is to replace.
  const NetworkTensor batch =
      network.op("Slice", {network.op("Shape", {x}), integers({0}), integers({1})});
  const auto shape = [&](const Dimension& height, const Dimension& width) {
    return network.op("Concat", {batch, Dimensions{height, width, 3}}, {{"axis", std::int64_t{0}}});
  };
  const Operand none = network.opset() >= 13 ? Operand() : floats({});
  Attributes attributes = {{"mode", std::string("linear")}};
  if (how.antialias) attributes["antialias"] = std::int64_t{1};
  x = network.op("Resize", {x, none, none, shape(rows.resized, columns.resized)}, attributes);
  if (how.fit == "crop") {
    x = network.op("Slice", {x, Dimensions{0 - rows.offset, 0 - columns.offset},
                             Dimensions{rows.size - rows.offset, columns.size - columns.offset},
                             integers({1, 2})});
  } else if (how.fit == "letterbox") {
    const auto after = [](const ImageAxis& axis) { return axis.size - axis.resized - axis.offset; };
    x = network.op(
        "Pad", {x, Dimensions{0, rows.offset, columns.offset, 0, 0, after(rows), after(columns), 0},
                scalar(kReal, how.fill)});
  }
  // The model's layers get plain sizes, however these came about.
  return network.op("Reshape", {x, shape(rows.size, columns.size)});
}

NetworkTensor normalize(const Network& network, NetworkTensor x, const ImagePreparation& how) {
  if (how.channel_order == "bgr") {
    x = network.op("Gather", {x, integers({2, 1, 0})}, {{"axis", std::int64_t{3}}});
  } else if (how.channel_order == "gray") {
    x = network.op("MatMul", {x, floats({0.299, 0.587, 0.114}).reshaped({3, 1})});
  }
  std::vector<double> gains;
  std::vector<double> shifts;
  for (std::int64_t channel = 0; channel < channel_count(how); ++channel) {
    const double deviation = how.deviation[channel % how.deviation.size()];
    gains.push_back(how.scale.value_or(1) / deviation);
    shifts.push_back(-how.mean[channel % how.mean.size()] / deviation);
  }
  x = network.op("Add", {network.op("Mul", {x, floats(gains)}), floats(shifts)});
  const DType dtype = how.dtype.value_or(kReal);
  if (!is_integer(dtype)) return dtype == kReal ? x : cast(network, x, dtype);
  return network.op("QuantizeLinear", {x, scalar(kReal, how.quant_scale),
                                       scalar(dtype, static_cast<double>(how.quant_zero_point))});
}

NetworkTensor find_input(const Network& network, const std::string& name) {
  for (const NetworkTensor& input : network.inputs()) {
    if (input.name() == name) return input;
  }
  fail(kInvalid, "the network has no input '{}' for the image to replace", name);
}

}  // namespace

PreparedImage add_image_input(const Network& network, const std::string& name,
                              const ImagePreparation& preparation, const std::string& replaces) {
  engine::check_opset(network);
  check(preparation);
  ImagePreparation how = preparation;
  std::vector<InputAxis> shape = {"batch", name + "_height", name + "_width", std::int64_t{3}};
  if (!replaces.empty()) {
    const NetworkTensor old = find_input(network, replaces);
    TensorSpec spec{replaces, old.dtype()};
    for (const Dimension& size : old.shape())
      spec.shape.push_back({size.snapshot().value, size.text()});
    how = fitted_to(how, spec);
    shape[0] = old.shape()[0];
  }
  std::ranges::copy(how.source_size, shape.begin() + 1);
  const NetworkTensor pixels = network.add_input(name, DType::kUint8, shape);
  const Dimensions source = {pixels.shape()[1], pixels.shape()[2]};
  const ImageAxis rows = place(how, source, 0);
  const ImageAxis columns = place(how, source, 1);
  NetworkTensor x = cast(network, pixels, kReal);
  if (!how.size.empty()) x = resize(network, x, how, rows, columns);
  x = normalize(network, x, how);
  if (how.layout != "NHWC") x = network.op("Transpose", {x}, {{"perm", Sizes{0, 3, 1, 2}}});
  if (!replaces.empty()) network.replace_input(replaces, x);
  network.set_metadata(image_key(name), "uint8 RGB NHWC");
  return {x, rows, columns};
}

Tensor image_for_input(const Engine& engine, const std::string& input, const Tensor& pixels,
                       const std::optional<ImagePreparation>& preparation) {
  if (pixels.dtype() != DType::kUint8 || pixels.rank() != 3 || pixels.dim(2) != 3) {
    fail(kInvalid, "the image is {}{}; expected uint8[height, width, 3]", name_of(pixels.dtype()),
         to_text(pixels.shape()));
  }
  const std::vector<TensorSpec> inputs = engine.inputs();
  const auto spec = std::ranges::find(inputs, input, &TensorSpec::name);
  const Tensor batch = pixels.reshaped({1, pixels.dim(0), pixels.dim(1), 3});
  // A run refuses an unknown input, and says which there are.
  if (spec == inputs.end()) return batch;
  if (engine.metadata().contains(image_key(input))) {
    if (!preparation) return batch;
    fail(kInvalid, "input '{}' prepares images itself; give no scale, mean or channel order",
         input);
  }
  ImagePreparation how = preparation.value_or(ImagePreparation());
  check(how);
  how.source_size = {pixels.dim(0), pixels.dim(1)};
  const Network network;
  network.mark_output("prepared", add_image_input(network, "image", fitted_to(how, *spec)).tensor);
  return build(network, {}, {"cpu"}).run({{"image", batch}}).at(0);
}

}  // namespace ingot
