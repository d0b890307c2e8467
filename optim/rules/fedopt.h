#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "drover/optim/rules/update.h"

namespace drover::rules {

/// FedAdam and FedYogi (Reddi et al., 2021), which have no bias correction:
///   m = beta1 m + (1 - beta1) g;  w -= lr m / (sqrt(u) + epsilon),  where first
///   u = beta2 u + (1 - beta2) g^2  for Adam, or  u -= (1 - beta2) g^2 sign(u - g^2)  for Yogi.
template <bool Yogi>
class FedOpt {
 public:
  static constexpr DefaultLr kDefaultLr{0.002, 0.02, 0.01, true};
  static std::vector<std::string> settings() { return {"beta1", "beta2", "epsilon"}; }
  static double momentum(const OptimizerOptions& options) { return options.beta1.value_or(0.9); }
  static std::vector<std::string> state(const OptimizerOptions&) {
    return {"exp_avg", "exp_avg_sq"};
  }

  FedOpt(const OptimizerOptions& options, const Update& update)
      : m_(update.state[0].address()),
        u_(update.state[1].address()),
        lr_(static_cast<float>(update.lr)),
        m_rate_(static_cast<float>(1 - momentum(options))),
        u_rate_(static_cast<float>(1 - options.beta2.value_or(0.99))),
        epsilon_(static_cast<float>(options.epsilon.value_or(1e-3))) {}

  DROVER_HOST_DEVICE float operator()(std::size_t i, float w, float g) const {
    const float m = m_[i] += m_rate_ * (g - m_[i]);
    const float gap = g * g - u_[i];
    const float u = u_[i] += u_rate_ * (Yogi ? g * g * sign(gap) : gap);
    return w - lr_ * m / (std::sqrt(u) + epsilon_);
  }

 private:
  float* m_;
  float* u_;
  float lr_, m_rate_, u_rate_, epsilon_;
};

using FedAdam = FedOpt<false>;
using FedYogi = FedOpt<true>;

}  // namespace drover::rules
