#pragma once

#include <type_traits>

#include "drover/optim/rules/adagrad.h"
#include "drover/optim/rules/adam.h"
#include "drover/optim/rules/delayed_nesterov.h"
#include "drover/optim/rules/fedbuff.h"
#include "drover/optim/rules/fedopt.h"
#include "drover/optim/rules/oaa.h"
#include "drover/optim/rules/rmsprop.h"
#include "drover/optim/rules/sgd.h"

namespace drover {

/// Calls visit(name, std::type_identity<Rule>) for every update rule.
///
/// A rule is a small class, built afresh for each step from the options and the Update. Its call
/// operator takes an index, a weight and its gradient, and returns the new weight. It also names
/// its default step size, the flags that it reads, its momentum, and the arrays that it keeps,
/// which start at 0. If it lists those in `arrays`, as Device::for_each describes, a GPU moves them
/// four floats at a time.
template <class Visit>
void for_each_rule(Visit visit) {
  visit("sgd", std::type_identity<rules::Sgd>());
  visit("momentum", std::type_identity<rules::Momentum>());
  visit("nesterov", std::type_identity<rules::Nesterov>());
  visit("adagrad", std::type_identity<rules::Adagrad>());
  visit("rmsprop", std::type_identity<rules::RmsProp>());
  visit("adam", std::type_identity<rules::Adam>());
  visit("adamw", std::type_identity<rules::AdamW>());
  visit("oaa", std::type_identity<rules::Oaa>());
  visit("fedadam", std::type_identity<rules::FedAdam>());
  visit("fedyogi", std::type_identity<rules::FedYogi>());
  visit("fedbuff", std::type_identity<rules::FedBuff>());
  visit("delayed-nesterov", std::type_identity<rules::DelayedNesterov>());
}

}  // namespace drover
