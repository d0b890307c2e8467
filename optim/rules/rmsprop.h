#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "drover/optim/rules/update.h"

namespace drover::rules {

/// RMSprop as PyTorch has it, with epsilon outside the root:
///   s = alpha s + (1 - alpha) g^2;  v = momentum v + g / (sqrt(s) + epsilon);  w -= lr v.
class RmsProp {
 public:
  static constexpr DefaultLr kDefaultLr{0.001, 0.01, 0.003, true};
  static std::vector<std::string> settings() { return {"alpha", "momentum", "epsilon"}; }
  static double momentum(const OptimizerOptions& options) { return options.momentum.value_or(0); }
  static std::vector<std::string> state(const OptimizerOptions& options) {
    if (momentum(options) == 0) return {"square_avg"};
    return {"square_avg", "momentum_buffer"};
  }

  RmsProp(const OptimizerOptions& options, const Update& update)
      : s_(update.state[0].address()),
        v_(update.state[1].address()),
        lr_(static_cast<float>(update.lr)),
        rate_(static_cast<float>(1 - options.alpha.value_or(0.99))),
        momentum_(static_cast<float>(momentum(options))),
        epsilon_(static_cast<float>(options.epsilon.value_or(1e-8))) {}

  DROVER_HOST_DEVICE float operator()(std::size_t i, float w, float g) const {
    const float s = s_[i] += rate_ * (g * g - s_[i]);
    float v = g / (std::sqrt(s) + epsilon_);
    if (v_ != nullptr) v = v_[i] = momentum_ * v_[i] + v;
    return w - lr_ * v;
  }
  DROVER_HOST_DEVICE void arrays(auto visit) { v_ == nullptr ? visit(s_) : visit(s_, v_); }

 private:
  float* s_;
  float* v_;
  float lr_, rate_, momentum_, epsilon_;
};

}  // namespace drover::rules
