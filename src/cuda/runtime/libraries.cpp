#include "cuda/runtime/libraries.h"

namespace ingot::cuda {

const Library& nvrtc() {
  static const Library library("libnvrtc.so.13", "cu13");
  return library;
}

const Library& cublas() {
  static const Library library("libcublasLt.so.13", "cu13");
  return library;
}

const Library& cudnn() {
  static const Library library("libcudnn.so.9", "cudnn");
  return library;
}

}  // namespace ingot::cuda
