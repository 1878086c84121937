// Reads one handwritten digit: predict_digit digits.onnx sample.npy
#include <algorithm>
#include <cstdio>

#include "ingot/arrays.h"
#include "ingot/engine.h"

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: predict_digit MODEL.onnx IMAGE.npy\n", stderr);
    return 2;
  }
  try {
    const ingot::Engine engine = ingot::build(argv[1]);
    const ingot::Outputs outputs = engine.run({{"images", ingot::read_npy(argv[2])}});
    const std::vector<float> probabilities = ingot::to_vector<float>(outputs.at("probabilities"));
    std::printf("reads %td\n", std::ranges::max_element(probabilities) - probabilities.begin());
  } catch (const ingot::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
