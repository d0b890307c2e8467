#pragma once

#include <fmt/format.h>

#include <cmath>
#include <string_view>

#include "drover/core/error.h"

namespace drover {

// Checks of a user's settings. Each refuses NaN and infinity, and quotes the value.

inline void require_within(std::string_view name, double value, double low, double high) {
  if (value >= low && value <= high) return;
  throw InputError(fmt::format("{} is {}; it must be from {} to {}", name, value, low, high));
}

inline void require_at_least(std::string_view name, double value, double low) {
  if (std::isfinite(value) && value >= low) return;
  throw InputError(fmt::format("{} is {}; it must be finite and at least {}", name, value, low));
}

inline void require_positive(std::string_view name, double value) {
  if (std::isfinite(value) && value > 0) return;
  throw InputError(fmt::format("{} is {}; it must be finite and above 0", name, value));
}

}  // namespace drover
