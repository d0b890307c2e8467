#include "cuda/emulator/launch.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <numeric>
#include <span>
#include <vector>

#include "drover/core/random.h"

#include "cuda/emulator/driver.h"
#include "cuda/emulator/memory.h"
#include "cuda/emulator/settings.h"
#include "cuda/emulator/stats.h"
#include "cuda/emulator/threads.h"

namespace drover::emulator {
namespace {

/// Whether a word is the address of something on the heap or a stack, or in a mapping.
bool is_host_address(std::byte* word) {
  const auto number = reinterpret_cast<std::uintptr_t>(word);
  unsigned char resident = 0;
  return number >> 46U != 0 && number >> 48U == 0 &&
         mincore(word - number % getpagesize(), 1, &resident) == 0;
}

struct Grid {
  const Entry* entry;
  unsigned blocks, threads;
  std::vector<std::byte> argument;
};

struct Addresses {
  std::vector<const void*> allocated;
  const char* problem = nullptr;
};

/// Points a kernel's addresses at their storage. They are told from its numbers by value alone: a
/// random 64-bit key passes for one less than once in a million launches.
Addresses redirect(std::span<std::byte> argument, int device) {
  Addresses found;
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
    run_block(threads, [&] { grid.entry->run(grid.argument.data()); });
  }
  for (const void* address : addresses.allocated) {
    if (is_overrun(address)) crash("a kernel wrote past the end of its allocation");
  }
}

}  // namespace

Node kernel_node(const cudaKernelNodeParams& launch) {
  const auto* entry = static_cast<const Entry*>(launch.func);
  Grid given{entry, launch.gridDim.x, launch.blockDim.x, std::vector<std::byte>(entry->bytes)};
  if (given.blocks == 0 || given.blocks >> 31U != 0 || given.threads == 0 || given.threads > 1024)
    throw Refusal{cudaErrorInvalidConfiguration};
  entry->copy(*launch.kernelParams, given.argument.data());
  return {"kernel " + std::to_string(reinterpret_cast<std::uintptr_t>(entry)),
          [given](Stream& stream) {
            Grid grid = given;
            const Addresses addresses = redirect(grid.argument, stream.device());
            stream.add_kernel([grid, addresses, number = ++stats().kernels] {
              return run(grid, addresses, number), true;
            });
          }};
}

// NOLINTNEXTLINE(readability-*): the names are NVIDIA's.
extern "C" cudaError_t cudaLaunchKernel(const void* entry, dim3 blocks, dim3 threads,
                                        void** arguments, std::size_t, cudaStream_t stream) {
  return runtime_call([&] {
    find_current_stream(stream)->launch(
        kernel_node({const_cast<void*>(entry), blocks, threads, 0, arguments, nullptr}));
  });
}

}  // namespace drover::emulator
