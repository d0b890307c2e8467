#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "drover/jobs/plan.h"
#include "drover/workers/orders.h"

namespace drover {

/// The account of pushes granted and pushes made.
///
/// A worker pushes only as far as it has been granted. So a run ends on its budget exactly, fast
/// workers take more of an asynchronous one, and once all grants are used up every shard holds the
/// same pushes: that is a consistent state to save or to evaluate.
class Ledger {
 public:
  using Notify = std::function<void(int worker, wire::Grant grant)>;

  Ledger(Sync sync, std::vector<Itinerary> itineraries, const std::vector<std::int64_t>& clocks,
         Progress start, Milestone end, Notify notify);

  /// Keeps `worker` up to `lead` pushes ahead of its last report, without passing `limit`. In lock
  /// step the others are granted as much, or it would wait for them for ever.
  void grant(int worker, std::int64_t lead, Milestone limit);
  /// Notes that a worker has made `pushes` in all, and returns how many of the new ones had rows.
  std::int64_t record(int worker, std::int64_t pushes);

  /// Exact once settled.
  Progress progress() const;
  const std::vector<std::int64_t>& clocks() const { return made_; }
  bool settled() const { return outstanding_ == 0; }
  /// The worker that is furthest behind among those with pushes left to make.
  int laggard() const;

 private:
  void grant_alone(int worker, std::int64_t lead, Milestone limit);
  void grant_in_turn(std::int64_t level, Milestone limit);
  void book(std::size_t worker);

  Sync sync_;
  std::vector<Itinerary> itineraries_;
  std::vector<std::int64_t> granted_;
  std::vector<std::int64_t> made_;
  Milestone end_;
  std::vector<std::int64_t> rows_cut_;  // From the last push granted to each worker.
  std::size_t turn_;                    // In lock step, the next worker to be granted a push.
  std::int64_t outstanding_ = 0;
  Progress promised_;  // When all that is granted has been made.
  Progress reported_;
  std::int64_t pushes_reported_ = 0;
  Notify notify_;
};

}  // namespace drover
