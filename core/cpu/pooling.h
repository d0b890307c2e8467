#pragma once

#include "drover/core/cpu/team.h"
#include "drover/core/operands.h"

namespace drover::cpu {

void max_pool(const Team& team, const Sliding& window, ConstFloats input, Floats output);
void max_pool_backward(const Team& team, const Sliding& window, ConstFloats input,
                       ConstFloats output, ConstFloats output_grad, Floats input_grad);

}  // namespace drover::cpu
