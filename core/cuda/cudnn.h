#pragma once

#include <functional>
#include <memory>
#include <string>

#include "drover/core/cuda/context.h"

namespace drover::cuda {

/// Empty if the module was built without cuDNN.
std::string cudnn_version();

/// Makes convolutions on cuDNN. It must outlive them.
class Cudnn : Immovable {
 public:
  /// Makes the convolution that takes over for batches that cuDNN has no algorithm for.
  using Fallback = std::function<std::unique_ptr<Convolution>()>;

  virtual ~Cudnn() = default;
  virtual std::unique_ptr<Convolution> convolution(const Sliding& window, std::size_t filters,
                                                   std::size_t max_images, Fallback fallback) = 0;
};

/// Null if the module was built without it.
std::unique_ptr<Cudnn> open_cudnn(Device& device, Context& context, Math math);

}  // namespace drover::cuda
