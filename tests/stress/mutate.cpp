#include "mutate.h"

#include <array>
#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <vector>

extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t capacity);

namespace ingot {
namespace {

/// Each with its tag. Empty unless the bytes are a message.
std::vector<std::string_view> fields_of(std::string_view message) try {
  std::vector<std::string_view> fields;
  const char* start = message.data();
  for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
    reader.skip();
    fields.emplace_back(start, reader.data().data());
    start = reader.data().data();
  }
  return fields;
} catch (const protozero::exception&) {
  return {};
}

std::int64_t awkward_integer(std::minstd_rand& random) {
  if (random() % 2) return static_cast<int>(random() % 32) - 4;
  constexpr std::array kBits = {8, 16, 31, 32, 62, 63};
  const std::uint64_t edge = (std::uint64_t{1} << kBits[random() % kBits.size()]) - random() % 2;
  return static_cast<std::int64_t>(random() % 4 ? edge : -edge);
}

std::string mutate_field(std::string_view field, std::minstd_rand& random) {
  protozero::pbf_reader reader(field.data(), field.size());
  reader.next();
  std::string changed;
  protozero::pbf_writer writer(changed);
  if (reader.wire_type() == protozero::pbf_wire_type::varint) {
    writer.add_int64(reader.tag(), awkward_integer(random));
  } else if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
    const protozero::pbf_tag_type tag = reader.tag();
    writer.add_bytes(tag, mutate_message(reader.get_string(), random));
  } else {
    changed = mutate_bytes(field);
  }
  return changed;
}

}  // namespace

std::string mutate_bytes(std::string_view bytes) {
  std::string changed(bytes);
  changed.resize(2 * bytes.size() + 32);
  changed.resize(LLVMFuzzerMutate(changed.data(), bytes.size(), changed.size()));
  return changed;
}

std::string mutate_message(std::string_view message, std::minstd_rand& random) {
  const std::vector<std::string_view> fields = fields_of(message);
  if (fields.empty() || random() % 16 == 0) return mutate_bytes(message);
  // Of two, the larger, since that is where the graph is.
  const std::string_view field =
      std::ranges::max(fields[random() % fields.size()], fields[random() % fields.size()], {},
                       [](std::string_view text) { return text.size(); });
  std::string changed(message);
  const std::size_t start = field.data() - message.data();
  switch (random() % 16) {
    case 0:
      return changed.erase(start, field.size());
    case 1:
      return changed.insert(start, field);
    default:
      return changed.replace(start, field.size(), mutate_field(field, random));
  }
}

}  // namespace ingot
