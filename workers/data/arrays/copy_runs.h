#pragma once

#include <cstddef>
#include <cstring>
#include <type_traits>

namespace drover {

/// Copies `count` runs of `bytes`, which start a stride apart on each side. A call of memcpy costs
/// several times as much as a short run, so the usual lengths are known to the compiler.
inline void copy_runs(const std::byte* from, std::size_t from_stride, std::byte* to,
                      std::size_t to_stride, std::size_t count, std::size_t bytes) {
  const auto copy = [=](auto length) {
    for (std::size_t i = 0; i < count; ++i)
      std::memcpy(to + i * to_stride, from + i * from_stride, length);
  };
  switch (bytes) {
    case 1:
      return copy(std::integral_constant<std::size_t, 1>());
    case 2:
      return copy(std::integral_constant<std::size_t, 2>());
    case 4:
      return copy(std::integral_constant<std::size_t, 4>());
    case 8:
      return copy(std::integral_constant<std::size_t, 8>());
    case 16:
      return copy(std::integral_constant<std::size_t, 16>());
    default:
      return copy(bytes);
  }
}

}  // namespace drover
