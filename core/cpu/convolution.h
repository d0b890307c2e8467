#pragma once

#include <memory>

#include "drover/core/cpu/library.h"

namespace drover::cpu {

/// oneDNN's, but for the shapes and gradients where a way with fewer multiplies is faster.
std::unique_ptr<Convolution> make_convolution(Team team, Library& library, Math math,
                                              const Sliding& window, std::size_t filters);

}  // namespace drover::cpu
