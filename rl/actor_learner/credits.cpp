#include "drover/rl/actor_learner/credits.h"

#include <utility>

namespace drover::rl {

Credits::Credits(int actors, std::size_t each, std::function<void(int actor)> grant)
    : grant_(std::move(grant)) {
  for (std::size_t round = 0; round < each; ++round) {
    for (int actor = 0; actor < actors; ++actor) withheld_.push(actor);
  }
}

void Credits::give_back(int actor) {
  withhold(actor);
  if (!std::exchange(narrowing_, false)) widen();
}

void Credits::recall(int actor) {
  for (std::size_t count = aside_.erase(actor); count > 0; --count) withhold(actor);
}

bool Credits::widen() {
  if (withheld_.empty()) return false;
  grant_(withheld_.pop());
  return true;
}

}  // namespace drover::rl
