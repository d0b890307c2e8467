#pragma once

#include <memory>
#include <vector>

#include "drover/jobs/checkpoint/checkpoint.h"
#include "drover/jobs/metrics/metrics_logger.h"
#include "drover/workers/select/selectors.h"

namespace drover {

/// Those who can be chosen for a turn, be they groups of workers, logical clients or actors: who is
/// free, and what the selector has been told.
class ParticipantPool {
 public:
  /// All are free at first. `state` is from a checkpoint, and is ignored if it is of another pool.
  ParticipantPool(const std::vector<ClientPrior>& priors, const SelectorOptions& options,
                  const SelectorState& state, MetricsLogger& logger);

  void set_free(ClientId client, bool free) { free_.at(client) = free ? 1 : 0; }
  /// Up to `count` of those who are free. They are busy until they are released.
  std::vector<ClientId> choose(std::size_t count);
  std::int64_t round() const { return selector_->round(); }
  Pace pace() const { return selector_->pace(); }
  /// Tells the selector and the logger how a turn went.
  void release(const Selected& turn);
  void save(Manifest& manifest) const { store_selector_state(*selector_, manifest.control); }

 private:
  std::unique_ptr<Selector> selector_;
  MetricsLogger& logger_;
  std::vector<char> free_;
};

}  // namespace drover
