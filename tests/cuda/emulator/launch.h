#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstring>
#include <type_traits>

#include "cuda/emulator/streams.h"

namespace drover::emulator {

/// Padding may hold what looks like a stray address, unless the compiler can clear it.
#if __has_builtin(__builtin_clear_padding)
inline constexpr bool kClearsPadding = true;
#else
inline constexpr bool kClearsPadding = false;
#endif

/// Stands for a __global__ function of one argument in CUDA's calls.
struct Entry {
  std::size_t bytes;
  void (*copy)(const void* argument, void* to);
  void (*run)(const void* argument);
};

template <auto Function, class Argument>
const void* entry_of(void (* /*the same*/)(Argument)) {
  static_assert(std::is_trivially_copyable_v<Argument>);
  static constexpr Entry kEntry{
      sizeof(Argument),
      [](const void* argument, void* to) {
        std::memcpy(to, argument, sizeof(Argument));
#if __has_builtin(__builtin_clear_padding)
        __builtin_clear_padding(static_cast<Argument*>(to));
#endif
      },
      [](const void* argument) { Function(*static_cast<const Argument*>(argument)); }};
  return &kEntry;
}

/// It copies the argument.
Node kernel_node(const cudaKernelNodeParams& launch);

}  // namespace drover::emulator
