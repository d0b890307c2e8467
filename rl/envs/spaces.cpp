#include "drover/rl/envs/spaces.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace drover::rl {

Spaces Spaces::screen(std::size_t side, std::size_t choices) {
  return {{1, side, side, true}, true, kFrameStack, choices};
}

std::string Spaces::describe() const {
  return fmt::format("observations of {} {}{}, and {}{}", observation().text(),
                     bytes ? "bytes" : "floats",
                     extra > 0 ? fmt::format(" with {} floats", extra) : "", describe_actions(),
                     masked ? ", with masks" : "");
}

std::string Spaces::describe_actions() const {
  if (discrete()) return fmt::format("one of {} actions", choices);
  if (parts.empty()) return fmt::format("actions of {} floats", low.size());
  return fmt::format("actions of {} choices{}", fmt::join(parts, "x"),
                     low.empty() ? "" : fmt::format(" with {} floats", low.size()));
}

}  // namespace drover::rl
