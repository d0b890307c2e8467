#include "drover/core/cpu/convolution.h"

#include <utility>

#include "drover/core/cpu/sparse_backward.h"
#include "drover/core/cpu/winograd.h"

namespace drover::cpu {
namespace {

/// Takes the sparse way back while it is the faster.
class SkippingZeros final : public Convolution {
 public:
  SkippingZeros(std::unique_ptr<Convolution> dense, SparseBackward sparse, double most_density)
      : dense_(std::move(dense)), sparse_(std::move(sparse)), most_density_(most_density) {}

  void forward(ConstFloats input, ConstFloats weights, Epilogue epilogue, Floats output) override {
    dense_->forward(input, weights, epilogue, output);
  }

  void backward(ConstFloats input, ConstFloats weights, ConstFloats output_grad,
                Floats weights_grad, Floats input_grad) override {
    if (sparse_.density_of(output_grad) < most_density_)
      return sparse_.backward(input, weights, output_grad, weights_grad, input_grad);
    dense_->backward(input, weights, output_grad, weights_grad, input_grad);
  }

 private:
  std::unique_ptr<Convolution> dense_;
  SparseBackward sparse_;
  double most_density_;
};

}  // namespace

std::unique_ptr<Convolution> make_convolution(Team team, Library& library, Math math,
                                              const Sliding& window, std::size_t filters) {
  if (math == Math::bf16 && bf16_unit() == Bf16Unit::amx)
    return library.convolution(window, filters);
  const bool winograd = suits_winograd(window, filters);
  std::unique_ptr<Convolution> dense =
      winograd ? make_winograd(team, window, filters) : library.convolution(window, filters);
  if (!SparseBackward::suits(window, filters)) return dense;
  return std::make_unique<SkippingZeros>(std::move(dense), SparseBackward(team, window, filters),
                                         winograd ? 0.15 : 0.35);
}

}  // namespace drover::cpu
