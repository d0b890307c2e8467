#include "drover/jobs/lifecycle/participant_pool.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace drover {

ParticipantPool::ParticipantPool(const std::vector<ClientPrior>& priors,
                                 const SelectorOptions& options, const SelectorState& state,
                                 MetricsLogger& logger)
    : selector_(make_selector(priors, options)), logger_(logger), free_(priors.size(), 1) {
  if (state.contains("utility") && state.at("utility").size() == priors.size())
    selector_->restore(state);
}

std::vector<ClientId> ParticipantPool::choose(std::size_t count) {
  std::vector<ClientId> available;
  for (ClientId client = 0; std::cmp_less(client, free_.size()); ++client) {
    if (free_[client] != 0) available.push_back(client);
  }
  if (available.empty()) return {};
  std::vector<ClientId> chosen = selector_->select(available, count);
  chosen.resize(std::min(chosen.size(), count));  // The selector `all` names everyone.
  for (const ClientId client : chosen) free_[client] = 0;
  return chosen;
}

void ParticipantPool::release(const Selected& turn) {
  free_.at(turn.client) = 1;
  // A loss that is not finite ends the run by its gradient, with a better message than this would.
  if (std::isfinite(turn.utility))
    selector_->observe({turn.client, turn.utility, turn.duration, turn.round});
  logger_.note_selected(turn);
}

}  // namespace drover
