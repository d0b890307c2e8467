#pragma once

#include <memory>

#include "drover/core/cuda/blas.h"

namespace drover::cuda {

/// Convolution as a product of patches and weights, for where cuDNN cannot do it.
std::unique_ptr<Convolution> make_unfolding(Device& device, Context& context, Blas& blas,
                                            const Sliding& window, std::size_t filters,
                                            std::size_t max_images);

}  // namespace drover::cuda
