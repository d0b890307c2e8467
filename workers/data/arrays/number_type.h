#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

namespace drover {

/// How a file stores each value of an array.
struct NumberType {
  std::string_view code;  ///< NumPy's, without the byte order: "f4".
  std::size_t bytes = 0;
  void (*decode)(const std::byte* from, std::span<double> to) = nullptr;

  /// From NumPy's name for it, such as "<f4". Nothing, unless it is a plain number.
  static std::optional<NumberType> named(std::string_view name);
};

}  // namespace drover
