#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "drover/optim/rules/update.h"

namespace drover::rules {

/// Delayed Nesterov (Liu et al., 2024), for pushes that come one at a time from N workers:
///   d += g;  w -= lr g / N;  and at every Nth push,  v = momentum v + d / N;  w -= lr momentum v;
///   d = 0.
/// So N pushes together make one of Nesterov's steps along their mean.
class DelayedNesterov {
 public:
  static constexpr DefaultLr kDefaultLr{0.02, 0.02, 0.7};
  static constexpr RuleTraits kTraits{.buffers_pushes = true, .buffers_all_workers = true};
  static std::vector<std::string> settings() { return {"momentum", "buffer"}; }
  /// None carries over from one push to the next, so readers cannot look ahead along it.
  static double momentum(const OptimizerOptions&) { return 0; }
  static std::vector<std::string> state(const OptimizerOptions&) {
    return {"momentum_buffer", "buffer"};
  }

  DelayedNesterov(const OptimizerOptions& options, const Update& update)
      : v_(update.state[0].address()),
        d_(update.state[1].address()),
        lr_(static_cast<float>(update.lr)),
        momentum_(static_cast<float>(options.momentum.value_or(0.9))),
        share_(1 / static_cast<float>(options.buffer.value_or(1))),
        full_(update.step % options.buffer.value_or(1) == 0) {}

  DROVER_HOST_DEVICE float operator()(std::size_t i, float w, float g) const {
    const float d = d_[i] + g;
    d_[i] = full_ ? 0 : d;
    if (!full_) return w - lr_ * share_ * g;
    const float v = v_[i] = momentum_ * v_[i] + share_ * d;
    return w - lr_ * (momentum_ * v + share_ * g);
  }

 private:
  float* v_;
  float* d_;
  float lr_, momentum_, share_;
  bool full_;
};

}  // namespace drover::rules
