#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "drover/optim/rules/update.h"

namespace drover::rules {

/// Adam (Kingma and Ba, 2015). At step t:
///   m = beta1 m + (1 - beta1) g;  v = beta2 v + (1 - beta2) g^2;
///   w -= lr (m / (1 - beta1^t)) / (sqrt(v / (1 - beta2^t)) + epsilon).
class Adam {
 public:
  static constexpr DefaultLr kDefaultLr{0.002, 0.02, 0.01, true, 0.01};
  static constexpr RuleTraits kTraits{.lengthens_beta1 = true};
  static std::vector<std::string> settings() { return {"beta1", "beta2", "epsilon"}; }
  static double momentum(const OptimizerOptions& options) { return options.beta1.value_or(0.9); }
  static std::vector<std::string> state(const OptimizerOptions&) {
    return {"exp_avg", "exp_avg_sq"};
  }

  Adam(const OptimizerOptions& options, const Update& update)
      : m_(update.state[0].address()),
        v_(update.state[1].address()),
        epsilon_(static_cast<float>(options.epsilon.value_or(1e-8))) {
    const double beta1 = momentum(options);
    const double beta2 = options.beta2.value_or(0.999);
    const auto t = static_cast<double>(update.step);
    m_rate_ = static_cast<float>(1 - beta1);
    v_rate_ = static_cast<float>(1 - beta2);
    step_size_ = static_cast<float>(update.lr / (1 - std::pow(beta1, t)));
    v_correction_ = static_cast<float>(1 / std::sqrt(1 - std::pow(beta2, t)));
  }

  DROVER_HOST_DEVICE float operator()(std::size_t i, float w, float g) const {
    const float m = m_[i] += m_rate_ * (g - m_[i]);
    const float v = v_[i] += v_rate_ * (g * g - v_[i]);
    return w - step_size_ * m / (std::sqrt(v) * v_correction_ + epsilon_);
  }
  DROVER_HOST_DEVICE void arrays(auto visit) { visit(m_, v_); }

 private:
  float* m_;
  float* v_;
  float epsilon_, m_rate_, v_rate_, step_size_, v_correction_;
};

/// AdamW (Loshchilov and Hutter, 2019):  w *= 1 - lr weight_decay,  then Adam.
class AdamW : public Adam {
 public:
  static std::vector<std::string> settings() {
    return {"beta1", "beta2", "epsilon", "weight-decay"};
  }

  AdamW(const OptimizerOptions& options, const Update& update)
      : Adam(options, update),
        keep_(static_cast<float>(1 - update.lr * options.weight_decay.value_or(0.01))) {}

  DROVER_HOST_DEVICE float operator()(std::size_t i, float w, float g) const {
    return Adam::operator()(i, keep_* w, g);
  }

 private:
  float keep_;
};

}  // namespace drover::rules
