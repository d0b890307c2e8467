#pragma once

#include "drover/core/cpu/gemm.h"

// Much of what a network multiplies is zero: what ReLU cut off, its gradient, an image's
// background. This product skips the zeros of `a`.
namespace drover::cpu {

/// How many leading columns of the result are faster this way, going by a sample of `a`.
std::size_t columns_worth_skipping(const Gemm& gemm);

/// `gemm.n` must be what `columns_worth_skipping` returned.
void multiply_skipping(const Gemm& gemm);

}  // namespace drover::cpu
