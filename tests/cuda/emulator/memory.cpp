#include "cuda/emulator/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <map>
#include <string_view>
#include <utility>

#include "drover/core/arithmetic.h"

#include "cuda/emulator/driver.h"
#include "cuda/emulator/settings.h"
#include "cuda/emulator/stats.h"
#include "cuda/emulator/streams.h"

namespace drover::emulator {
namespace {

constexpr std::size_t kSpace = std::size_t{1} << 37U;  // For device addresses; as much stores them.
constexpr std::size_t kGuard = std::size_t{1} << 20U;
constexpr std::size_t kAlignment = 256;
constexpr int kPoison = 0xff;  // A NaN in either precision.
constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

struct Allocation {
  int device = 0;
  std::size_t bytes = 0;
  /// Poison waits for the first use, so that scratch space that is only zeroed costs no pages.
  bool untouched = true;

  std::size_t padded() const { return round_up(bytes, kAlignment); }
  std::size_t mapped() const { return round_up<std::size_t>(bytes, getpagesize()); }
};

using Allocations = std::map<std::size_t, Allocation>;  // By offset into the space.

std::atomic<std::byte*> space = nullptr;
std::size_t space_used = kGuard;  // Addresses are never reused, so a stale one stays invalid.
struct sigaction earlier_handler;

std::size_t offset_of(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(space.load());
}

/// The allocation that an address lies in or at the end of.
Allocations::value_type* find(const void* address) {
  auto& all = immortal<Allocations>();
  auto found = all.upper_bound(offset_of(address));
  if (!is_device_address(address) || found == all.begin()) return nullptr;
  --found;
  return offset_of(address) - found->first <= found->second.bytes ? &*found : nullptr;
}

std::byte* storage_at(std::size_t offset) {
  return space.load() + kSpace + offset;
}

std::size_t free_bytes(int device) {
  std::size_t used = 0;
  for (const auto& [offset, allocation] : immortal<Allocations>()) {
    if (allocation.device == device) used += allocation.padded();
  }
  return settings().memory - std::min(used, settings().memory);
}

/// Says why, and returns to fault again under the earlier handler.
void explain_fault(int, siginfo_t* fault, void*) {
  const std::size_t offset = offset_of(fault->si_addr);
  const std::string_view text = offset < kSpace
                                    ? "CUDA emulator: the host touched device memory\n"
                                    : "CUDA emulator: a kernel reached outside its allocation\n";
  if (offset < 2 * kSpace) std::ignore = write(STDERR_FILENO, text.data(), text.size());
  sigaction(SIGSEGV, &earlier_handler, nullptr);
}

/// Called at each allocation, because MPI and test frameworks install handlers of their own.
void watch_faults() {
  struct sigaction ours {};
  struct sigaction found {};
  ours.sa_sigaction = explain_fault;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &ours, &found);
  if (found.sa_sigaction != explain_fault) earlier_handler = found;
}

void* allocate(const Allocation& allocation) {
  if (space == nullptr) {
    void* reserved = mmap(nullptr, 2 * kSpace, PROT_NONE, kPrivate, -1, 0);
    if (reserved == MAP_FAILED) refuse(cudaErrorMemoryAllocation, "cannot reserve address space");
    space = static_cast<std::byte*>(reserved);
  }
  watch_faults();
  const std::size_t end = space_used + allocation.mapped();
  if (end + kGuard > kSpace ||
      mprotect(storage_at(space_used), allocation.mapped(), PROT_READ | PROT_WRITE) != 0) {
    refuse(cudaErrorMemoryAllocation, "the host has no room for this allocation");
  }
  space_used = end + kGuard;
  const std::size_t offset = end - allocation.padded();  // As near to the guard as can be.
  std::memset(storage_at(offset + allocation.bytes), kPoison,
              allocation.padded() - allocation.bytes);
  immortal<Allocations>()[offset] = allocation;
  return space.load() + offset;
}

}  // namespace

bool is_device_address(const void* address) {
  return space != nullptr && offset_of(address) < kSpace;
}

void* storage_of(const void* address) {
  return storage_at(offset_of(address));
}

bool is_allocated(int device, const void* address, std::size_t bytes) {
  const auto* found = find(address);
  return found != nullptr && found->second.device == device &&
         bytes <= found->first + found->second.bytes - offset_of(address);
}

void* open_storage(const void* address) {
  auto* found = find(address);
  if (found != nullptr && std::exchange(found->second.untouched, false)) {
    std::memset(storage_at(found->first), kPoison, found->second.bytes);
  }
  return storage_of(address);
}

void fill(void* address, int value, std::size_t bytes) {
  auto* found = find(address);
  if (found != nullptr && found->second.untouched && value == 0 && bytes == found->second.bytes) {
    found->second.untouched = false;
  } else {
    std::memset(open_storage(address), value, bytes);
  }
}

bool is_overrun(const void* address) {
  const auto* found = find(address);
  if (found == nullptr) return false;
  const std::byte* start = storage_at(found->first);
  return std::any_of(start + found->second.bytes, start + found->second.padded(),
                     [](std::byte byte) { return byte != std::byte{kPoison}; });
}

// NOLINTBEGIN(readability-*): the names are NVIDIA's.
extern "C" {

cudaError_t cudaMalloc(void** address, std::size_t bytes) {
  return runtime_call([&] {
    if (bytes > free_bytes(current_device())) throw Refusal{cudaErrorMemoryAllocation};
    *address = bytes == 0 ? nullptr : allocate({current_device(), bytes});
    ++stats().mallocs;
  });
}

cudaError_t cudaFree(void* address) {
  return runtime_call([&] {
    if (address == nullptr) return;
    const auto* found = find(address);
    if (found == nullptr || found->first != offset_of(address))
      refuse(cudaErrorInvalidValue, "cudaFree was not given an allocation");
    const Allocation allocation = found->second;
    synchronise(allocation.device);  // As the real one does, however long that takes.
    std::byte* end = storage_at(offset_of(address) + allocation.padded());
    if (mmap(end - allocation.mapped(), allocation.mapped(), PROT_NONE, kPrivate | MAP_FIXED, -1,
             0) == MAP_FAILED) {
      refuse(cudaErrorUnknown, "the pages of an allocation could not be given back");
    }
    immortal<Allocations>().erase(offset_of(address));
  });
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return runtime_call([&] {
    *free = free_bytes(current_device());
    *total = settings().memory;
  });
}
}
// NOLINTEND(readability-*)

}  // namespace drover::emulator
