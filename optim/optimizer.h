#pragma once

#include <functional>
#include <string>
#include <vector>

#include "drover/core/device.h"
#include "drover/core/registry.h"
#include "drover/optim/rules/update.h"

namespace drover {

/// An update rule without its type.
struct RuleInfo {
  std::string name;
  DefaultLr default_lr;
  std::vector<std::string> settings;
  std::function<std::vector<std::string>(const OptimizerOptions& options)> state;
  std::function<double(const OptimizerOptions& options)> momentum;
  std::function<void(Device& device, const OptimizerOptions& options, const Update& update)> apply;
  RuleTraits traits;

  /// The usual step size along local steps. Moves that are applied one by one add up, where a round
  /// or a buffer would average them.
  double server_lr(double moves_at_once) const {
    return default_lr.server / (default_lr.normalises || traits.buffers_pushes ? 1 : moves_at_once);
  }
};

Registry<RuleInfo>& update_rules();
/// None, for a name that is not among them.
RuleTraits traits_of(std::string_view name);

/// An update rule with its settings. It keeps no arrays: those belong to whoever holds the weights.
class Optimizer {
 public:
  explicit Optimizer(OptimizerOptions options);

  /// The arrays that the rule keeps beside the weights, under PyTorch's names.
  std::vector<std::string> state_names() const { return rule_->state(options_); }
  /// The share of one step that carries over into the next.
  double momentum() const { return rule_->momentum(options_); }
  void apply(Device& device, const Update& update) const { rule_->apply(device, options_, update); }

 private:
  OptimizerOptions options_;
  const RuleInfo* rule_;
};

}  // namespace drover
