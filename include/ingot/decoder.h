// Decoding with a key-value cache that stays on the device and grows in place. Both classes are
// shared owning handles.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ingot/engine.h"

namespace ingot {

namespace engine {
struct DecoderState;
struct DecodingState;
}  // namespace engine

/// One batch of sequences, with its cache. Calls from several threads take turns.
class Decoding {
 public:
  // Moving copies, so that no handle is ever empty.
  Decoding(const Decoding&) = default;
  Decoding& operator=(const Decoding&) = default;

  /// Takes the model's inputs but for its past, and gives its outputs but for its present. A past
  /// that is given replaces the one held. A run that fails leaves the cache as it was.
  Outputs run(const NamedTensors& inputs) const;
  /// A host copy of the past that the next run will use, by input name.
  NamedTensors cache() const;

 private:
  friend class Decoder;
  explicit Decoding(std::shared_ptr<engine::DecodingState> state) : state_(std::move(state)) {}
  std::shared_ptr<engine::DecodingState> state_;
};

/// A compiled ONNX model in which each input "past..." has an output "present...". Safe from any
/// thread.
class Decoder {
 public:
  explicit Decoder(const std::string& path, const BuildOptions& options = {},
                   const RuntimeOptions& runtime = {});
  Decoder(const Decoder&) = default;
  Decoder& operator=(const Decoder&) = default;

  /// With an empty cache.
  Decoding start() const;
  Device device() const;
  /// The inputs whose past is never copied. Any others stay on the device, but are written anew.
  std::vector<std::string> grown_in_place() const;

 private:
  std::shared_ptr<engine::DecoderState> state_;
};

}  // namespace ingot
