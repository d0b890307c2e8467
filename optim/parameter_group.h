#pragma once

#include <array>
#include <cstdint>

#include "drover/optim/rules/update.h"

namespace drover {

/// One of a PyTorch optimizer's `param_groups`, as it stands at one step. It is plain bytes, fit
/// for a message.
struct ParameterGroup {
  static constexpr std::array kRules{"sgd", "nesterov", "adam", "adamw", "adagrad", "rmsprop"};

  std::uint8_t rule = 0;  ///< Its place among those.
  bool maximises = false;
  double lr = 0;
  double lr_decay = 0;  ///< Adagrad's.
  double weight_decay = 0;
  double momentum = 0;   ///< Or Adam's beta1.
  double smoothing = 0;  ///< Of the squares: Adam's beta2, or RMSprop's alpha.
  double epsilon = 0;

  OptimizerOptions options() const {
    const std::string name = kRules.at(rule);
    return {.name = name,
            .l2 = name == "adamw" ? 0 : weight_decay,
            .momentum = momentum,
            .beta1 = momentum,
            .beta2 = smoothing,
            .alpha = smoothing,
            .epsilon = epsilon,
            .weight_decay = weight_decay};
  }

  /// For a tensor's step of this number, from 1.
  double lr_at(std::int64_t step) const {
    return lr / (1 + static_cast<double>(step - 1) * lr_decay);
  }
};

}  // namespace drover
