#include "drover/jobs/rl/normaliser.h"

#include <utility>

namespace drover {

Normaliser::Normaliser(Node& node, const RlPlan& plan, const Manifest& start,
                       std::vector<float> buffers)
    : node_(node), plan_(plan), statistics_(plan.job_info.spaces), buffers_(std::move(buffers)) {
  const auto stored = start.control.find(kState);
  if (stored != start.control.end() && stored->second.size() == statistics_.sums().size())
    statistics_.add(stored->second);
}

void Normaliser::begin() {
  if (plan_.config.normalises()) tell();
}

void Normaliser::add(std::span<const double> sums) {
  if (sums.size() != statistics_.sums().size())
    throw Error("statistics have the wrong length; check that every rank runs the same drover");
  statistics_.add(sums);
  if (!statistics_.outgrown(steps_told_, statistics_.steps() - steps_told_)) return;
  buffers_ = statistics_.buffers(plan_.model);
  tell();
}

void Normaliser::tell() {
  steps_told_ = statistics_.steps();
  std::optional<float> factor;
  if (plan_.config.normalises_rewards) factor = statistics_.reward_factor();
  const auto send = [&](const std::vector<int>& ranks, const auto& order) {
    for (const int rank : ranks)
      node_.send(rank, order, node_.transport().copy_of(std::span(buffers_)));
  };
  send(plan_.placement.learners(), wire::Normalise<Channel::learner>{factor});
  send(plan_.placement.actors, wire::Normalise<Channel::actor>{factor});
}

void Normaliser::save(Manifest& manifest) const {
  if (plan_.config.normalises())
    manifest.control[kState] = {statistics_.sums().begin(), statistics_.sums().end()};
}

}  // namespace drover
