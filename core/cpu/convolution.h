#pragma once

#include <memory>

#include "drover/core/cpu/team.h"
#include "drover/core/device.h"

namespace drover::cpu {

std::unique_ptr<Convolution> make_convolution(Team team, const Sliding& window, std::size_t filters,
                                              std::size_t max_images);

}  // namespace drover::cpu
