#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "drover/optim/rules/update.h"

namespace drover::rules {

/// FedBuff (Nguyen et al., 2022):  b += g / sqrt(1 + tau),  and at every Kth push
/// w -= lr b / K;  b = 0.  tau counts the buffers applied since the push's weights were read.
///
/// A push that is too stale is dropped, but keeps its place among the K. So every shard empties
/// its buffer at the same count of pushes, and a checkpoint loads on any number of them.
class FedBuff {
 public:
  static constexpr DefaultLr kDefaultLr{0.1, 0.1};
  static constexpr RuleTraits kTraits{.buffers_pushes = true};
  static std::vector<std::string> settings() { return {"buffer", "drop-after"}; }
  static double momentum(const OptimizerOptions&) { return 0; }
  static std::vector<std::string> state(const OptimizerOptions&) { return {"buffer"}; }

  FedBuff(const OptimizerOptions& options, const Update& update) : b_(update.state[0].address()) {
    const std::int64_t k = options.buffer.value_or(1);
    const std::int64_t done = update.step - 1;
    const std::int64_t tau = done / k - (done - update.staleness) / k;
    const bool dropped = tau > options.drop_after.value_or(5);
    const bool full = update.step % k == 0;
    weight_ = dropped ? 0 : 1 / std::sqrt(static_cast<float>(1 + tau));
    lr_ = full ? static_cast<float>(update.lr / static_cast<double>(k)) : 0;
    keep_ = full ? 0 : 1;
  }

  DROVER_HOST_DEVICE float operator()(std::size_t i, float w, float g) const {
    const float b = b_[i] + weight_ * g;
    b_[i] = keep_ * b;
    return w - lr_ * b;
  }

 private:
  float* b_;
  float weight_, lr_, keep_;
};

}  // namespace drover::rules
