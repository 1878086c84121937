#include "onnx/foreign_files.h"

#include <algorithm>

namespace ingot::onnx {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::size_t offset;
  std::string_view magic;
  std::string_view description;
};

constexpr Signature kSignatures[] = {
    {0, "version https://git-lfs", "a Git LFS pointer; fetch the real file with `git lfs pull`"},
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint; export the model to ONNX"},
    {0, "\x80\x02", "a Python pickle, such as a PyTorch checkpoint; export the model to ONNX"},
    {0, "\x80\x03", "a Python pickle"},
    {0, "\x80\x04", "a Python pickle"},
    {0, "\x80\x05", "a Python pickle"},
    {4, "\0\0\0\0{"sv, "a safetensors file, which has weights but no graph"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model; export the model to ONNX"},
    {4, "TFL3", "a TensorFlow Lite model"},
    {4, "ORTM", "a model in ONNX Runtime's own format; use the ONNX file that it was made from"},
    {0, "GGUF", "a GGUF file"},
    {0, "ftrt", "a TensorRT engine; use the ONNX file that it was built from"},
    {0, "ptrt", "a TensorRT engine; use the ONNX file that it was built from"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "\x1f\x8b", "compressed with gzip; unpack it"},
    {257, "ustar", "a tar archive; unpack it"},
    {0, "\x89PNG", "a PNG image"},
    {0, "\xff\xd8\xff", "a JPEG image"},
};

bool is_text(char c) { return static_cast<unsigned char>(c) >= ' ' || (c >= '\t' && c <= '\r'); }

}  // namespace

std::optional<std::string_view> recognize_foreign_file(std::string_view head) {
  if (head.empty()) return "empty (0 bytes)";
  for (const auto& [offset, magic, description] : kSignatures) {
    if (offset < head.size() && head.substr(offset).starts_with(magic)) return description;
  }
  if (head.find_first_not_of('\0') == head.npos) return "filled with zeros; download it again";
  if (!std::ranges::all_of(head, is_text)) return std::nullopt;
  const std::size_t first = head.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  if (first != head.npos && head[first] == '<') {
    return "an HTML or XML page, perhaps a server's answer to a failed download";
  }
  if (first != head.npos && head[first] == '{') return "JSON text";
  return "plain text";
}

}  // namespace ingot::onnx
