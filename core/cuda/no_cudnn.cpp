// In place of cudnn.cu, where cuDNN was not found.
#include "drover/core/cuda/cudnn.h"

namespace drover::cuda {

std::string cudnn_version() {
  return {};
}

std::unique_ptr<Cudnn> open_cudnn(Device&, Context&, Math) {
  return nullptr;
}

}  // namespace drover::cuda
