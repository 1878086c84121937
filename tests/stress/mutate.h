#pragma once

#include <random>
#include <string>
#include <string_view>

namespace ingot {

/// One of libFuzzer's own changes.
std::string mutate_bytes(std::string_view bytes);

/// Changes, drops or repeats one field of a protobuf message, at any depth, and mends the lengths
/// around it. A change of bytes alone seldom gets past those lengths.
std::string mutate_message(std::string_view message, std::minstd_rand& random);

}  // namespace ingot
