#include "images.h"

#include <cfloat>
#include <utility>

#include "base/fail.h"
#include "engine/text.h"
#include "ingot/images.h"

namespace ingot::cli {
namespace {

/// "0.5" or "1/255".
double parse_fraction(std::string_view text) {
  const std::size_t slash = text.find('/');
  const double value = parse_number(std::string(text.substr(0, slash)), -FLT_MAX, FLT_MAX);
  if (slash == std::string_view::npos) return value;
  return value / parse_number(std::string(text.substr(slash + 1)), FLT_MIN, FLT_MAX);
}

std::vector<double> parse_list(const std::string& text) {
  std::vector<double> values;
  for (const std::string_view part : engine::split(text, ','))
    values.push_back(parse_fraction(part));
  return values;
}

}  // namespace

void add_image_options(std::vector<Option>& options, Arguments& arguments) {
  using Read = void (*)(ImagePreparation&, const std::string&);
  const auto add = [&](const char* name, const char* form, const char* help, Read read) {
    options.push_back({name, form, help, [&arguments, read](const std::string& text) {
                         if (!arguments.image)
                           arguments.image = std::make_shared<ImagePreparation>();
                         read(*arguments.image, text);
                       }});
  };
  using Text = const std::string&;
  add("--scale", "S", "For a PNG or JPEG input: a value is (pixel * scale - mean) / std",
      [](ImagePreparation& how, Text text) { how.scale = parse_fraction(text); });
  add("--mean", "M[,M,M]", "One value, or one per channel in the model's order",
      [](ImagePreparation& how, Text text) { how.mean = parse_list(text); });
  add("--std", "D[,D,D]", "As --mean (default 1)",
      [](ImagePreparation& how, Text text) { how.deviation = parse_list(text); });
  add("--channel-order", "rgb|bgr|gray", "The channels that the model takes",
      [](ImagePreparation& how, Text text) { how.channel_order = text; });
  add("--fit", "stretch|letterbox|crop", "How an image gets the input's size (default stretch)",
      [](ImagePreparation& how, Text text) { how.fit = text; });
  add("--fill", "V", "The pixel value of a letterbox's bars (default 0)",
      [](ImagePreparation& how, Text text) { how.fill = parse_number(text, 0, 255); });
  add("--crop-fraction", "F", "The share of the shorter side that a crop keeps (default 1)",
      [](ImagePreparation& how, Text text) { how.crop_fraction = parse_fraction(text); });
  add("--antialias", "", "Average when shrinking an image",
      [](ImagePreparation& how, Text) { how.antialias = true; });
  add("--layout", "NCHW|NHWC", "The input's axes, where its shape does not show them",
      [](ImagePreparation& how, Text text) { how.layout = text; });
}

NamedTensors take_images(Arguments& arguments) {
  NamedTensors images;
  for (const auto& [name, path] : std::exchange(arguments.input_files, {})) {
    if (is_image_file(path)) {
      images.push_back({name, read_image(path)});
    } else {
      arguments.input_files.emplace_back(name, path);
    }
  }
  if (arguments.image && images.empty()) {
    fail(ErrorCode::kInvalidValue,
         "options such as --scale and --mean prepare images, but no input is a PNG or JPEG file");
  }
  return images;
}

NamedTensor prepare_image(const NamedTensor& image, const Engine& engine,
                          const Arguments& arguments) {
  const auto how = arguments.image ? std::optional(*arguments.image) : std::nullopt;
  return {image.name, image_for_input(engine, image.name, image.tensor, how)};
}

}  // namespace ingot::cli
