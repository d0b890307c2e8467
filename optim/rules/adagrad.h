#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "drover/optim/rules/update.h"

namespace drover::rules {

/// Adagrad (Duchi, Hazan and Singer, 2011):  s += g^2;  w -= lr g / (sqrt(s) + epsilon).
class Adagrad {
 public:
  static constexpr DefaultLr kDefaultLr{0.02, 0.2, 0.03, true};
  static std::vector<std::string> settings() { return {"epsilon", "l1"}; }
  static double momentum(const OptimizerOptions&) { return 0; }
  static std::vector<std::string> state(const OptimizerOptions&) { return {"sum"}; }

  Adagrad(const OptimizerOptions& options, const Update& update)
      : s_(update.state[0].address()),
        lr_(static_cast<float>(update.lr)),
        epsilon_(static_cast<float>(options.epsilon.value_or(1e-10))),
        l1_(static_cast<float>(options.l1)) {}

  DROVER_HOST_DEVICE float operator()(std::size_t i, float w, float g) const {
    const float s = s_[i] += g * g;
    const float lr = lr_ / (std::sqrt(s) + epsilon_);
    return shrink(w - lr * g, lr * l1_);
  }
  DROVER_HOST_DEVICE void arrays(auto visit) { visit(s_); }

 private:
  float* s_;
  float lr_, epsilon_, l1_;
};

}  // namespace drover::rules
