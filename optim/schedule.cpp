#include "drover/optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace drover {
namespace {

double fraction(std::int64_t part, std::int64_t whole) {
  return part >= whole ? 1 : static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

const Registry<Decay>& decays() {
  static const Registry<Decay> registry("schedule", {{"constant", Decay::constant},
                                                     {"linear", Decay::linear},
                                                     {"cosine", Decay::cosine},
                                                     {"step", Decay::step},
                                                     {"inverse-sqrt", Decay::inverse_sqrt}});
  return registry;
}

double Schedule::after(Progress done) const {
  const double warm = lr * fraction(done.steps + 1, warmup_steps);
  const double spent = horizon.samples > 0 ? fraction(done.samples, horizon.samples)
                                           : fraction(done.steps, horizon.steps);
  switch (decay) {
    case Decay::constant:
      break;
    case Decay::linear:
      return warm * (1 - spent);
    case Decay::cosine:
      return warm * (1 + std::cos(std::numbers::pi * spent)) / 2;
    case Decay::step:
      return warm * (spent < 0.5 ? 1 : spent < 0.75 ? 0.1 : 0.01);
    case Decay::inverse_sqrt:
      return warm / std::sqrt(static_cast<double>(
                        std::max<std::int64_t>(1, done.steps + 1 - warmup_steps)));
  }
  return warm;
}

}  // namespace drover
