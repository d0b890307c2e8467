#include <algorithm>

#include "drover/core/cuda/launch.cuh"
#include "drover/core/cuda/unfolding.h"
#include "drover/core/cuda/window_kernels.cuh"
#include "drover/core/device_array.h"

namespace drover::cuda {
namespace {

class Unfolding final : public Convolution {
 public:
  Unfolding(Device& device, Context& context, Blas& blas, const Sliding& window,
            std::size_t filters, std::size_t max_images)
      : context_(context),
        blas_(blas),
        window_(window),
        filters_(filters),
        group_(std::clamp<std::size_t>(
            kMostFloats / std::max(window.positions() * window.patch_size(), window.image_size()),
            1, max_images)),
        patches_(device, group_ * window.positions() * window.patch_size()) {}

  void forward(ConstFloats input, ConstFloats weights, Epilogue epilogue, Floats output) override {
    for_each_group(input, [&](const Matrix& patches, Range, Range outputs) {
      blas_.multiply(patches, {weights, patches.columns, filters_}, epilogue, outputs.of(output));
    });
  }

  void backward(ConstFloats input, ConstFloats weights, ConstFloats output_grad,
                Floats weights_grad, Floats input_grad) override {
    for_each_group(input, [&](const Matrix& patches, Range inputs, Range outputs) {
      const Matrix grad{outputs.of(output_grad), patches.rows, filters_};
      if (inputs.begin == 0) {
        blas_.multiply(patches.transposed(), grad, {}, weights_grad);
      } else {
        blas_.add_product(patches.transposed(), grad, weights_grad);
      }
      if (input_grad.empty()) return;
      // The patches have served, and make room for their gradient.
      blas_.multiply(grad, Matrix{weights, patches.columns, filters_}.transposed(), {},
                     patches_.span());
      launch(context_,
             Fold{Window(window_), patches_.span().address(), inputs.of(input_grad).address()},
             inputs.size() / window_.channels, window_.channels);
    });
  }

 private:
  static constexpr std::size_t kMostFloats = std::size_t{1} << 24U;

  /// Calls body(patches, range of the input, range of the output).
  template <class Body>
  void for_each_group(ConstFloats input, const Body& body) {
    const std::size_t size = window_.image_size();
    const std::size_t count = input.size() / size;
    for (std::size_t first = 0; first < count; first += group_) {
      const std::size_t last = std::min(count, first + group_);
      const Matrix patches{patches_.span(), (last - first) * window_.positions(),
                           window_.patch_size()};
      launch(context_,
             Unfold{Window(window_), input.address() + first * size, patches_.span().address()},
             patches.rows, patches.columns);
      const std::size_t out = window_.positions() * filters_;
      body(patches, Range{first * size, last * size}, Range{first * out, last * out});
    }
  }

  Context& context_;
  Blas& blas_;
  Sliding window_;
  std::size_t filters_;
  std::size_t group_;  // Images unfolded together.
  DeviceArray<float> patches_;
};

}  // namespace

std::unique_ptr<Convolution> make_unfolding(Device& device, Context& context, Blas& blas,
                                            const Sliding& window, std::size_t filters,
                                            std::size_t max_images) {
  return std::make_unique<Unfolding>(device, context, blas, window, filters, max_images);
}

}  // namespace drover::cuda
