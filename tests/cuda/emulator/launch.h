#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <tuple>
#include <type_traits>
#include <typeinfo>
#include <vector>

namespace drover::emulator {

// One thread of one kernel runs at a time in the whole process, so these can be plain globals.
inline uint3 threadIdx, blockIdx, blockDim, gridDim;

/// Padding may hold what looks like a stray address, unless the compiler can clear it.
#if __has_builtin(__builtin_clear_padding)
inline constexpr bool kClearsPadding = true;
#else
inline constexpr bool kClearsPadding = false;
#endif

struct Grid {
  const char* kernel = "";
  unsigned blocks = 0;
  unsigned threads = 0;
  /// The bytes of the arguments that `run_block` passes.
  std::vector<std::span<std::byte>> arguments;
  std::function<void(std::span<const unsigned> threads)> run_block;
};

/// A failure is left for cudaGetLastError.
void submit(cudaStream_t handle, const Grid& grid);

template <class Argument>
std::span<std::byte> bytes_of(Argument& argument) {
  static_assert(std::is_trivially_copyable_v<Argument>);
#if __has_builtin(__builtin_clear_padding)
  __builtin_clear_padding(&argument);
#endif
  return std::as_writable_bytes(std::span(&argument, 1));
}

template <class Entry, class... Arguments>
void launch_grid(Entry entry, unsigned blocks, unsigned threads, cudaStream_t stream,
                 const Arguments&... arguments) {
  const auto kept = std::make_shared<std::tuple<Arguments...>>(arguments...);
  submit(stream, {typeid(Entry).name(), blocks, threads,
                  std::apply([](auto&... each) { return std::vector{bytes_of(each)...}; }, *kept),
                  [entry, kept](std::span<const unsigned> order) {
                    const std::tuple<Arguments...> local = *kept;
                    for (const unsigned thread : order) {
                      threadIdx.x = thread;
                      std::apply(entry, local);
                    }
                  }});
}

}  // namespace drover::emulator
