#include "drover/optim/local_step_control.h"

#include <algorithm>
#include <utility>

#include "drover/core/error.h"

namespace drover {

void LocalStepControl::Mean::add(double part, double whole) {
  if (whole == 0) return;
  sum += part / whole;
  ++count;
}

void LocalStepControl::observe(const RoundSigns& round) {
  overshoot_.add(static_cast<double>(round.overshoots), static_cast<double>(round.moving));
  agreement_.add(round.squared_norm, round.spread);
  if (++rounds_ < kRounds) return;

  rounds_ = 0;
  const double r = std::exchange(overshoot_, {}).value();
  const double q = std::exchange(agreement_, {}).value();
  if (q < 0.25 || r > 0.62) {
    steps_ = std::max(kFewest, steps_ / 2);
  } else if (q > 0.8 && r < 0.56) {
    steps_ = std::min(kMost, steps_ * 2);
  }
}

std::vector<double> LocalStepControl::state() const {
  return {static_cast<double>(steps_),
          static_cast<double>(rounds_),
          overshoot_.sum,
          overshoot_.count,
          agreement_.sum,
          agreement_.count};
}

void LocalStepControl::restore(std::span<const double> state) {
  const bool valid = state.size() == 6 && state[0] >= kFewest && state[0] <= kMost &&
                     state[1] >= 0 && state[1] < kRounds;
  if (!valid) throw Error("the state of --local-steps auto is malformed");
  steps_ = static_cast<std::int64_t>(state[0]);
  rounds_ = static_cast<std::int64_t>(state[1]);
  overshoot_ = {state[2], state[3]};
  agreement_ = {state[4], state[5]};
}

}  // namespace drover
