#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "drover/optim/rules/update.h"

namespace drover::rules {

/// OAA-SGD, in this project's own formulas: Nesterov's momentum with a gain for each weight, which
/// grows while the gradient agrees with the motion, and shrinks at an overshoot.
///   s = sign(g) sign(v);  a = clamp(a exp(kappa s), 0.001, 10);
///   b = s < 0 ? beta_over : beta;  v = b v + g;  w -= lr a (g + b v).
class Oaa {
 public:
  static constexpr DefaultLr kDefaultLr{0.01, 0.01};
  static constexpr RuleTraits kTraits{.counts_overshoots = true};
  static std::vector<std::string> settings() {
    return {"momentum", "overshoot-momentum", "gain-rate"};
  }
  static double momentum(const OptimizerOptions& options) {
    return options.momentum.value_or(0.98);
  }
  static std::vector<std::string> state(const OptimizerOptions&) { return {"velocity", "gain"}; }

  Oaa(const OptimizerOptions& options, const Update& update)
      : v_(update.state[0].address()),
        a_(update.state[1].address()),
        lr_(static_cast<float>(update.lr)),
        beta_(static_cast<float>(momentum(options))),
        beta_over_(static_cast<float>(
            options.overshoot_momentum.value_or(std::fmin(0.96, momentum(options))))),
        grow_(static_cast<float>(std::exp(options.gain_rate.value_or(0.01)))),
        fade_(1 / grow_) {}

  DROVER_HOST_DEVICE float operator()(std::size_t i, float w, float g) const {
    const float s = sign(g) * sign(v_[i]);
    const float before = a_[i] == 0 ? 1 : a_[i];  // The array starts at 0, and a gain at 1.
    const float free = before * (s > 0 ? grow_ : s < 0 ? fade_ : 1);
    const float a = a_[i] = free < kLeastGain ? kLeastGain : free > kMostGain ? kMostGain : free;
    const float b = s < 0 ? beta_over_ : beta_;
    const float v = v_[i] = b * v_[i] + g;
    return w - lr_ * a * (g + b * v);
  }

 private:
  static constexpr float kLeastGain = 0.001F;
  static constexpr float kMostGain = 10;

  float* v_;
  float* a_;
  float lr_, beta_, beta_over_, grow_, fade_;
};

}  // namespace drover::rules
