#pragma once

#include <concepts>
#include <type_traits>

namespace drover {

template <std::integral T>
constexpr T ceil_div(T value, std::type_identity_t<T> divisor) {
  return value / divisor + (value % divisor == 0 ? 0 : 1);
}

template <std::integral T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace drover
