#include "drover/rl/envs/spaces.h"

#include <fmt/format.h>

#include "drover/rl/envs/stack_kernel.h"

namespace drover::rl {

Spaces Spaces::screen(std::size_t side, std::size_t choices) {
  return {{1, side, side, true}, true, kFrameStack, choices};
}

std::string Spaces::describe() const {
  return fmt::format("observations of {} {}, and {}", observation().text(),
                     bytes ? "bytes" : "floats",
                     discrete() ? fmt::format("one of {} actions", choices)
                                : fmt::format("actions of {} floats", low.size()));
}

}  // namespace drover::rl
