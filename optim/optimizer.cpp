#include "drover/optim/optimizer.h"

#include <utility>

#include "drover/optim/rules.h"

namespace drover {
namespace {

template <class Rule>
void apply_rule(Device& device, const OptimizerOptions& options, const Update& update) {
  const UpdateKernel<Rule> kernel{update.weights.address(),       update.moved.address(),
                                  update.gradient.address(),      update.gradient_scale,
                                  static_cast<float>(options.l2), Rule(options, update)};
  if (update.verdict.empty()) {
    device.for_each(update.weights.size(), kernel);
  } else {
    device.for_each(update.weights.size(),
                    JudgedUpdateKernel<Rule>{kernel, update.verdict.address()});
  }
}

}  // namespace

Registry<RuleInfo>& update_rules() {
  static Registry<RuleInfo> registry = [] {
    Registry<RuleInfo> all("optimizer", {});
    for_each_rule([&]<class Rule>(const char* name, std::type_identity<Rule>) {
      RuleTraits traits;
      if constexpr (requires { Rule::kTraits; }) traits = Rule::kTraits;
      all.add(name, {name, Rule::kDefaultLr, Rule::settings(), &Rule::state, &Rule::momentum,
                     &apply_rule<Rule>, traits});
    });
    return all;
  }();
  return registry;
}

RuleTraits traits_of(std::string_view name) {
  return update_rules().contains(name) ? update_rules().at(name).traits : RuleTraits();
}

Optimizer::Optimizer(OptimizerOptions options)
    : options_(std::move(options)), rule_(&update_rules().at(options_.name)) {}

}  // namespace drover
