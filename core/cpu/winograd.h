#pragma once

#include <memory>

#include "drover/core/cpu/team.h"
#include "drover/core/device.h"

namespace drover::cpu {

bool suits_winograd(const Sliding& window, std::size_t filters);

/// A 3x3 convolution by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016), which makes each tile of 4x4
/// outputs with 36 multiplies for a channel and filter, instead of 144:
///   Y = A' [(G g G') * (B' d B)] A.
/// The backward pass takes the same steps in reverse, and saves as much.
std::unique_ptr<Convolution> make_winograd(Team team, const Sliding& window, std::size_t filters);

}  // namespace drover::cpu
