#include "drover/optim/optimizer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/optim/rules.h"

namespace drover {
namespace {

template <class Rule>
void apply_rule(Device& device, const OptimizerOptions& options, const Update& update) {
  device.for_each(
      update.weights.size(),
      UpdateKernel<Rule>{update.weights.address(), update.gradient.address(), update.gradient_scale,
                         static_cast<float>(options.l2), Rule(options, update)});
}

}  // namespace

const Registry<RuleInfo>& update_rules() {
  static const Registry<RuleInfo> registry = [] {
    Registry<RuleInfo> all("optimizer", {});
    for_each_rule([&]<class Rule>(const char* name, std::type_identity<Rule>) {
      all.add(name, {name, Rule::kDefaultLr, Rule::settings(), &Rule::state, &apply_rule<Rule>});
    });
    return all;
  }();
  return registry;
}

Optimizer::Optimizer(OptimizerOptions options)
    : options_(std::move(options)), rule_(&update_rules().at(options_.name)) {}

float clip_factor(double squared_norm, double max_norm) {
  if (max_norm == 0) return 1;
  return static_cast<float>(std::min(1.0, max_norm / (std::sqrt(squared_norm) + 1e-6)));
}

}  // namespace drover
