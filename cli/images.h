// PNG and JPEG files among the inputs of `ingot run`.
#pragma once

#include "command_line.h"

namespace ingot::cli {

/// --scale, --mean, --channel-order and the rest.
void add_image_options(std::vector<Option>& options, Arguments& arguments);
/// Moves the inputs that are image files out of `arguments`, and reads them.
NamedTensors take_images(Arguments& arguments);
NamedTensor prepare_image(const NamedTensor& image, const Engine& engine,
                          const Arguments& arguments);

}  // namespace ingot::cli
