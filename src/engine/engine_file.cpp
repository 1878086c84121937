#include "engine/engine_file.h"

#include <algorithm>
#include <bit>
#include <filesystem>
#include <map>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/checked.h"
#include "base/fail.h"
#include "engine/refit/model_tensors.h"
#include "ingot/engine.h"
#include "onnx/reader.h"
#include "onnx/writer.h"

namespace ingot::engine {
namespace {

constexpr Tag kModel = {'M', 'O', 'D', 'L'};
constexpr Tag kWeight = {'W', 'G', 'H', 'T'};
constexpr Tag kOptions = {'O', 'P', 'T', 'S'};
constexpr Tag kTuning = {'T', 'U', 'N', 'E'};

/// Smaller tensors stay inside the model's section.
constexpr std::int64_t kLeastSeparateElements = 64;
constexpr const char* kWeightLocation = "section";
constexpr const char* kStrippedLocation = "stripped";

// Protobuf field numbers. They are part of the format: never reuse one.
enum OptionsField : std::uint8_t {
  kPrecision = 1,
  kShapeHint = 2,
  kRefittable = 3,
  kLine = 4,
  kState = 5,
  kQuantizedOutputs = 8,
  kKeepFp32 = 9,
  kPromoted = 10
};
enum LayerField : std::uint8_t {
  kIndex = 1,
  kNodeName = 2,
  kOperator = 3,
  kLargest = 4,
  kComputes = 5
};
enum HintField : std::uint8_t { kInputName = 1, kLeast = 2, kUsual = 3, kMost = 4 };
enum StateField : std::uint8_t { kStateInput = 1, kStateOutput = 2 };
enum TuningField : std::uint8_t { kChoice = 1 };
enum ChoiceField : std::uint8_t { kProblem = 1, kTacticName = 2, kSettings = 3 };

std::span<const std::byte> bytes_in(const std::string& text) {
  return std::as_bytes(std::span(text));
}

/// Every field so far is length-delimited. Those of other wire types are a later release's.
template <class Visit>
void for_each_field(protozero::data_view message, Visit visit) {
  for (protozero::pbf_reader reader(message); reader.next();) {
    if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
      const protozero::pbf_tag_type field = reader.tag();
      visit(field, reader.get_view());
    } else {
      reader.skip();
    }
  }
}

void add_integers(protozero::pbf_writer& writer, int field,
                  const std::vector<std::int64_t>& values) {
  writer.add_packed_int64(field, values.begin(), values.end());
}

std::vector<std::int64_t> decode_integers(protozero::data_view packed) {
  std::vector<std::int64_t> values;
  const char* end = packed.data() + packed.size();
  for (const char* next = packed.data(); next != end;) {
    values.push_back(static_cast<std::int64_t>(protozero::decode_varint(&next, end)));
  }
  return values;
}

std::int64_t decode_integer(protozero::data_view packed) {
  const std::vector<std::int64_t> values = decode_integers(packed);
  return values.empty() ? 0 : values.back();
}

std::string encode(const BuildOptions& options) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  writer.add_string(kPrecision, name_of(options.precision));
  for (const auto& [name, hint] : options.shapes) {
    protozero::pbf_writer entry(writer, kShapeHint);
    entry.add_string(kInputName, name);
    add_integers(entry, kLeast, hint.least);
    add_integers(entry, kUsual, hint.usual);
    add_integers(entry, kMost, hint.most);
  }
  if (options.refittable) add_integers(writer, kRefittable, {1});
  if (options.line) add_integers(writer, kLine, {*options.line});
  for (const auto& [input, output] : options.state) {
    protozero::pbf_writer entry(writer, kState);
    entry.add_string(kStateInput, input);
    entry.add_string(kStateOutput, output);
  }
  if (options.quantized_outputs) add_integers(writer, kQuantizedOutputs, {1});
  for (const std::string& pattern : options.keep_fp32) writer.add_string(kKeepFp32, pattern);
  for (const PromotedLayer& layer : options.promoted) {
    protozero::pbf_writer entry(writer, kPromoted);
    add_integers(entry, kIndex, {layer.index});
    entry.add_string(kNodeName, layer.name);
    entry.add_string(kOperator, layer.op_type);
    add_integers(entry, kLargest, {std::bit_cast<std::int64_t>(layer.largest)});
    if (layer.computes_in_fp32) add_integers(entry, kComputes, {1});
  }
  return bytes;
}

std::pair<std::string, ShapeHint> decode_hint(protozero::data_view message) {
  std::pair<std::string, ShapeHint> entry;
  for_each_field(message, [&](auto field, protozero::data_view value) {
    if (field == kInputName) entry.first = value.to_string();
    if (field == kLeast) entry.second.least = decode_integers(value);
    if (field == kUsual) entry.second.usual = decode_integers(value);
    if (field == kMost) entry.second.most = decode_integers(value);
  });
  return entry;
}

std::pair<std::string, std::string> decode_state(protozero::data_view message) {
  std::pair<std::string, std::string> entry;
  for_each_field(message, [&](auto field, protozero::data_view value) {
    if (field == kStateInput) entry.first = value.to_string();
    if (field == kStateOutput) entry.second = value.to_string();
  });
  return entry;
}

PromotedLayer decode_layer(protozero::data_view message) {
  PromotedLayer layer;
  for_each_field(message, [&](auto field, protozero::data_view value) {
    if (field == kIndex) layer.index = static_cast<int>(decode_integer(value));
    if (field == kNodeName) layer.name = value.to_string();
    if (field == kOperator) layer.op_type = value.to_string();
    if (field == kLargest) layer.largest = std::bit_cast<double>(decode_integer(value));
    if (field == kComputes) layer.computes_in_fp32 = decode_integer(value) != 0;
  });
  return layer;
}

BuildOptions decode_options(const std::string& bytes) {
  BuildOptions options;
  for_each_field(bytes, [&](auto field, protozero::data_view value) {
    if (field == kPrecision) options.precision = parse_precision(value.to_string());
    if (field == kShapeHint) options.shapes.insert(decode_hint(value));
    if (field == kRefittable) options.refittable = decode_integer(value) != 0;
    if (field == kState) options.state.insert(decode_state(value));
    if (field == kLine) options.line = static_cast<int>(decode_integer(value));
    if (field == kQuantizedOutputs) options.quantized_outputs = decode_integer(value) != 0;
    if (field == kKeepFp32) options.keep_fp32.push_back(value.to_string());
    if (field == kPromoted) options.promoted.push_back(decode_layer(value));
  });
  return options;
}

std::string encode(const plan::TuningCache& tuning) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const auto& [problem, tactic] : tuning) {
    protozero::pbf_writer entry(writer, kChoice);
    entry.add_string(kProblem, problem);
    entry.add_string(kTacticName, tactic.name);
    add_integers(entry, kSettings, tactic.settings);
  }
  return bytes;
}

std::pair<std::string, plan::Tactic> decode_choice(protozero::data_view message) {
  std::pair<std::string, plan::Tactic> entry;
  for_each_field(message, [&](auto field, protozero::data_view value) {
    if (field == kProblem) entry.first = value.to_string();
    if (field == kTacticName) entry.second.name = value.to_string();
    if (field == kSettings) entry.second.settings = decode_integers(value);
  });
  return entry;
}

plan::TuningCache decode_tuning(const std::string& bytes) {
  plan::TuningCache tuning;
  for_each_field(bytes, [&](auto field, protozero::data_view value) {
    if (field == kChoice) tuning.insert(decode_choice(value));
  });
  return tuning;
}

std::function<Tensor()> weight_loader(const std::shared_ptr<const SectionReader>& file,
                                      const LazyTensor& weight, std::uint64_t index) {
  const auto size = checked_mul(checked_count(weight.shape), size_of(weight.dtype));
  const std::vector<Section>& sections = file->sections();
  if (index >= sections.size() || sections[index].tag != kWeight || sections[index].size != size ||
      weight.dtype == DType::kString) {
    file->refuse(fmt::format("section {} does not hold the weight '{}'", index, weight.name));
  }
  return [file, index, dtype = weight.dtype, shape = weight.shape] {
    Tensor tensor = uninitialized(dtype, shape);
    file->read(index, {bytes_of(tensor), tensor.byte_size()});
    if (!has_valid_elements(tensor)) {
      file->refuse(fmt::format("section {} has values outside {}", index, name_of(dtype)));
    }
    return tensor;
  };
}

/// Refuses a section that this release neither knows nor may ignore.
void check_understood(const SectionReader& file) {
  for (const Section& section : file.sections()) {
    const Tag& tag = section.tag;
    if (tag == kModel || tag == kWeight || tag == kOptions || tag == kTuning) continue;
    if (section.flags & Section::kIgnorable) continue;
    fail(ErrorCode::kModelDeserializeFailed,
         "'{}' needs a newer Ingot: this release does not know its section '{}'", file.path(),
         std::string_view(tag.data(), tag.size()));
  }
}

/// Empty if there is none.
std::string read_section(const SectionReader& file, Tag tag) {
  const auto found = std::ranges::find(file.sections(), tag, &Section::tag);
  return found == file.sections().end() ? "" : file.read(found - file.sections().begin());
}

bool is_absent_or_empty(const std::string& path) {
  std::error_code unreadable;
  return !std::filesystem::exists(path, unreadable) ||
         std::filesystem::file_size(path, unreadable) == 0;
}

}  // namespace

bool has_valid_elements(const Tensor& tensor) {
  const auto within = [&](int least, int most) {
    return std::ranges::all_of(elements<std::int8_t>(tensor),
                               [&](int value) { return value >= least && value <= most; });
  };
  switch (tensor.dtype()) {
    case DType::kBool:
      return within(0, 1);
    case DType::kUint2:
      return within(0, 3);
    case DType::kInt2:
      return within(-2, 1);
    case DType::kUint4:
    case DType::kFloat4E2m1fn:
      return within(0, 15);
    case DType::kInt4:
      return within(-8, 7);
    default:
      return true;
  }
}

void write_engine_file(const std::string& path, const Recipe& recipe) {
  SectionWriter file(path);
  std::map<const LazyTensor*, std::size_t> stored;
  const auto store = [&](const onnx::TensorPtr& weight) -> std::optional<onnx::ExternalData> {
    if (is_stripped(weight->load)) return onnx::ExternalData{kStrippedLocation};
    if (checked_count(weight->shape) < kLeastSeparateElements) return std::nullopt;
    const auto [entry, is_new] = stored.try_emplace(weight.get());
    if (is_new) {
      const Tensor tensor = weight->load();
      entry->second = file.add(kWeight, {bytes_of(tensor), tensor.byte_size()});
    }
    return onnx::ExternalData{kWeightLocation, entry->second};
  };
  file.add(kModel, bytes_in(onnx::write_model(recipe.model, store)));
  file.add(kOptions, bytes_in(encode(recipe.options)));
  file.add(kTuning, bytes_in(encode(recipe.tuning)), Section::kIgnorable);
  file.commit();
}

Recipe read_engine_file(const std::shared_ptr<const SectionReader>& file) try {
  check_understood(*file);
  const std::string model = read_section(*file, kModel);
  if (model.empty()) file->refuse("it has no model");
  const auto resolve = [&](const LazyTensor& weight, const onnx::ExternalData& where) -> Load {
    if (where.location == kStrippedLocation) return Stripped{weight.name};
    return weight_loader(file, weight, where.offset);
  };
  return {onnx::read_model(bytes_in(model), resolve, fmt::format("'{}'", file->path())),
          decode_options(read_section(*file, kOptions)),
          decode_tuning(read_section(*file, kTuning))};
} catch (const protozero::exception&) {
  file->refuse("its options or tuning choices cannot be decoded");
}

bool is_timing_cache(const std::string& path) {
  if (is_absent_or_empty(path)) return true;
  return is_engine_file(path) &&
         !std::ranges::contains(SectionReader(path).sections(), kModel, &Section::tag);
}

plan::TuningCache read_timing_cache(const std::string& path) {
  if (!is_timing_cache(path)) {
    fail(ErrorCode::kInvalidValue,
         "'{}' is not one of Ingot's timing caches, and would be replaced; name another file",
         path);
  }
  if (is_absent_or_empty(path)) return {};
  const SectionReader file(path);
  try {
    return decode_tuning(read_section(file, kTuning));
  } catch (const protozero::exception&) {
    file.refuse("its tuning choices cannot be decoded");
  }
}

/// Reads the file again, to keep what other builds have added meanwhile.
void add_to_timing_cache(const std::string& path, plan::TuningCache tuning) {
  plan::TuningCache known = read_timing_cache(path);
  const std::string before = encode(known);
  tuning.merge(known);
  const std::string after = encode(tuning);
  if (after == before && !is_absent_or_empty(path)) return;
  SectionWriter file(path);
  file.add(kTuning, bytes_in(after), Section::kIgnorable);
  file.commit();
}

}  // namespace ingot::engine
