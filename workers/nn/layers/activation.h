#pragma once

#ifndef __CUDACC__
#include <Eigen/Core>
#endif

#include <cmath>

#include "drover/workers/nn/layer.h"

namespace drover::layers {

/// An element-wise function whose derivative follows from its output.
template <class Function>
class Activation final : public Layer {
 public:
  static constexpr auto kTakes = LayerType::Takes::anything;

  struct Forward {
    const float* x;
    float* y;
    DROVER_HOST_DEVICE void operator()(std::size_t i) const { y[i] = Function::value(x[i]); }
  };

  struct Backward {
    const float* y;
    const float* dy;
    float* dx;
    DROVER_HOST_DEVICE void operator()(std::size_t i) const {
      dx[i] = Function::chain(y[i], dy[i]);
    }
  };

  Activation(Spec&, const LayerInput& input) : Layer(input.shape) {}

  std::string torch() const override { return Function::kTorch; }

  void forward(const Pass& pass) override {
    pass.device.for_each(pass.input.size(), Forward{pass.input.address(), pass.output.address()});
  }

  void backward(const Pass& pass, const Gradients& grad) override {
    pass.device.for_each(grad.input.size(), Backward{pass.output.address(), grad.output.address(),
                                                     grad.input.address()});
  }
};

struct ReluFunction {
  static constexpr const char* kTorch = "nn.ReLU()";
  DROVER_HOST_DEVICE static float value(float x) { return x < 0 ? 0.0F : x; }  // Keeps a NaN.
  DROVER_HOST_DEVICE static float chain(float y, float dy) { return y <= 0 ? 0.0F : dy; }
};

struct TanhFunction {
  static constexpr const char* kTorch = "nn.Tanh()";
  DROVER_HOST_DEVICE static float value(float x) {
#ifdef __CUDACC__
    return tanhf(x);
#else
    return Eigen::numext::tanh(x);  // Inlines, where the C library's is a call for each element.
#endif
  }
  DROVER_HOST_DEVICE static float chain(float y, float dy) {
    return (1 - y * y) * dy;
  }
};

using Relu = Activation<ReluFunction>;
using Tanh = Activation<TanhFunction>;

}  // namespace drover::layers
