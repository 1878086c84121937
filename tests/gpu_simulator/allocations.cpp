#include "allocations.h"

#include <bit>
#include <cstdlib>
#include <cstring>
#include <map>

namespace simulator {
namespace {

// Leaked, since a program may free its memory after static objects have gone.
auto& allocations = *new std::map<u64, Allocation>;
auto recent = allocations.end();
u64 total = 0;

}  // namespace

u64 allocate(Space space, u64 bytes) {
  if (bytes > kCapacity - total) return 0;
  void* memory = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  std::memset(memory, kPoison, bytes);
  total += bytes;
  const u64 address = space | std::bit_cast<u64>(memory);
  allocations[address] = {bytes};
  return address;
}

void release(u64 address) {
  require(allocations.contains(address), "freeing what is not allocated");
  total -= allocations[address].bytes;
  allocations.erase(address);
  recent = allocations.end();
  std::free(host_pointer(address));
}

u64 allocated_bytes() { return total; }

Allocation& allocation_at(u64 address, u64 bytes) {
  const auto holds = [&] {
    return address >= recent->first && address + bytes <= recent->first + recent->second.bytes;
  };
  if (recent == allocations.end() || !holds()) {
    recent = allocations.upper_bound(address);
    require(recent != allocations.begin(), "an access outside every allocation");
    --recent;
    require(holds(), "an access outside every allocation");
  }
  return recent->second;
}

u8* host_pointer(u64 address) { return std::bit_cast<u8*>(address & ~kSpaceBits); }

u8* checked_pointer(u64 address, u64 bytes) {
  allocation_at(address, bytes);
  return host_pointer(address);
}

}  // namespace simulator
