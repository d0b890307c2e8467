#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace drover {

/// An update rule of a user's program. It treats each weight by itself, because it is called on
/// parts of the model, from any thread of any rank. It runs on the host: where the weights lie on a
/// GPU, they are copied there and back.
struct OwnOptimizer {
  /// All the arrays are equally long.
  struct Step {
    std::span<float> weights;
    std::span<const float> gradient;  ///< After --clip-norm, and with --l2.
    std::span<const std::span<float>> state;
    float lr;
    std::int64_t number;  ///< From 1.
  };

  double default_lr = 0;
  std::vector<std::string> state;  ///< Names for up to four arrays, which start at 0 and are saved.
  std::function<void(const Step& step)> apply;
  /// The share of one step that carries over into the next, from 0 and below 1. With any, stale
  /// reads look ahead along the last step.
  double momentum = 0;
};

/// Makes it a choice of --optimizer.
void register_optimizer(const std::string& name, const OwnOptimizer& rule);

}  // namespace drover
