#pragma once

#include <string>
#include <vector>

#include "drover/optim/rules/update.h"

namespace drover::rules {

/// Stochastic gradient descent, with PyTorch's momentum if that is asked for:
///   v = momentum v + g;  w -= lr v,  or with Nesterov's look-ahead,  w -= lr (g + momentum v).
template <bool MomentumByDefault, bool LookAhead>
class SgdFamily {
 public:
  static constexpr DefaultLr kDefaultLr =
      MomentumByDefault ? DefaultLr{0.02, 0.02, 0.5} : DefaultLr{0.1, 0.1};
  static std::vector<std::string> settings() {
    if (MomentumByDefault) return {"momentum"};
    return {"momentum", "l1"};
  }
  static double momentum(const OptimizerOptions& options) {
    return options.momentum.value_or(MomentumByDefault ? 0.9 : 0);
  }
  static std::vector<std::string> state(const OptimizerOptions& options) {
    if (momentum(options) == 0) return {};
    return {"momentum_buffer"};
  }

  SgdFamily(const OptimizerOptions& options, const Update& update)
      : v_(update.state[0].address()),
        lr_(static_cast<float>(update.lr)),
        momentum_(static_cast<float>(momentum(options))),
        l1_(static_cast<float>(options.l1)) {}

  DROVER_HOST_DEVICE float operator()(std::size_t i, float w, float g) const {
    if (v_ == nullptr) return shrink(w - lr_ * g, lr_ * l1_);
    const float v = v_[i] = momentum_ * v_[i] + g;
    return w - lr_ * (LookAhead ? g + momentum_ * v : v);
  }
  DROVER_HOST_DEVICE void arrays(auto visit) { v_ == nullptr ? visit() : visit(v_); }

 private:
  float* v_;
  float lr_, momentum_, l1_;
};

using Sgd = SgdFamily<false, false>;
using Momentum = SgdFamily<true, false>;
using Nesterov = SgdFamily<true, true>;

}  // namespace drover::rules
