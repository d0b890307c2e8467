#include "cuda/emulator/launch.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <numeric>

#include "drover/core/random.h"

#include "cuda/emulator/driver.h"
#include "cuda/emulator/memory.h"
#include "cuda/emulator/settings.h"
#include "cuda/emulator/stats.h"
#include "cuda/emulator/streams.h"

namespace drover::emulator {
namespace {

/// Whether a word is the address of something on the heap or a stack, or in a mapping.
bool is_host_address(std::byte* word) {
  const auto number = reinterpret_cast<std::uintptr_t>(word);
  unsigned char resident = 0;
  return number >> 46U != 0 && number >> 48U == 0 &&
         mincore(word - number % getpagesize(), 1, &resident) == 0;
}

struct Addresses {
  std::vector<const void*> allocated;
  const char* problem = nullptr;
};

/// Points a kernel's addresses at their storage. They are told from its numbers by value alone: a
/// random 64-bit key passes for one less than once in a million launches.
Addresses redirect(const Grid& grid, int device) {
  Addresses found;
  for (const std::span<std::byte> argument : grid.arguments) {
    for (std::size_t at = 0; at + sizeof(void*) <= argument.size(); at += sizeof(void*)) {
      std::byte* word = nullptr;
      std::memcpy(&word, &argument[at], sizeof word);
      if (!is_device_address(word)) {
        if (is_host_address(word)) found.problem = "a kernel was given host memory";
      } else if (is_allocated(device, word, 0)) {
        found.allocated.push_back(word);
        const void* storage = storage_of(word);
        std::memcpy(&argument[at], &storage, sizeof storage);
      } else {
        found.problem = "a kernel was given memory that is not allocated on its device";
      }
    }
  }
  if (!kClearsPadding) found.problem = nullptr;
  return found;
}

std::vector<unsigned> scrambled(unsigned count, Random& random) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  random.shuffle(std::span(order));
  return order;
}

void run(const Grid& grid, const Addresses& addresses, std::uint64_t number) {
  if (addresses.problem != nullptr) return crash(addresses.problem);
  if (settings().strikes("illegal_address", number)) return crash("an injected illegal address");
  for (const void* address : addresses.allocated) open_storage(address);
  Random random(number);
  const std::vector<unsigned> threads = scrambled(grid.threads, random);
  gridDim = {grid.blocks, 1, 1};
  blockDim = {grid.threads, 1, 1};
  for (const unsigned block : scrambled(grid.blocks, random)) {
    blockIdx.x = block;
    grid.run_block(threads);
  }
  for (const void* address : addresses.allocated) {
    if (is_overrun(address)) crash("a kernel wrote past the end of its allocation");
  }
}

}  // namespace

void submit(cudaStream_t handle, const Grid& grid) {
  runtime_call([&] {
    const std::shared_ptr<Stream> stream = find_current_stream(handle);
    if (grid.blocks == 0 || grid.blocks >> 31U != 0 || grid.threads == 0 || grid.threads > 1024)
      throw Refusal{cudaErrorInvalidConfiguration};
    load_kernel(stream->device(), grid.kernel);
    stream->add_kernel(
        [grid, addresses = redirect(grid, stream->device()), number = ++stats().launches] {
          return run(grid, addresses, number), true;
        });
  });
}

}  // namespace drover::emulator
