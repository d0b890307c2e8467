#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "drover/jobs/checkpoint/starting_point.h"
#include "drover/jobs/lifecycle/participant_pool.h"
#include "drover/jobs/train/plan.h"
#include "drover/jobs/train/train_logger.h"
#include "drover/workers/select/selector.h"
#include "drover/workers/select/utility.h"

namespace drover {

/// Gives each chosen group of workers, or logical client, its next rows.
class WorkAssigner {
 public:
  /// One participant's part in one round.
  struct Call {
    ClientId client = 0;
    WorkItem work_item;
    std::int64_t samples = 0;
    std::int64_t round = 0;
    Pace pace;
  };

  /// `expected` has each one's duration, as far as that is known before it is first chosen.
  WorkAssigner(const Plan& plan, const StartingPoint& start, TrainLogger& logger,
               const std::vector<Seconds>& expected);

  void set_local_steps(std::int64_t batches) { local_steps_ = batches; }

  /// Replaces the owners' rows, while nobody is busy. Returns how many can now be chosen.
  std::size_t reassign(std::vector<BatchSchedule> owners);

  /// Up to `count` of those who are free and have rows. They are busy until they are released.
  std::vector<Call> choose(std::size_t count);
  /// In a call whose batches are all full.
  std::int64_t usual_samples() const;
  double utility(const Call& call, const Score& score) const;
  /// Moves a participant past those rows.
  void move_on(const Call& call) { batches_[call.client] = call.work_item.end(); }
  /// Tells the selector and the logger how it went. Work that did not count is done again.
  void release(const Call& call, double utility, Seconds duration, bool counted);

  void save(Manifest& manifest) const;

 private:
  std::vector<ClientPrior> priors(const std::vector<Seconds>& expected) const;
  std::size_t mark_free();
  std::size_t rows_of(ClientId client) const;
  Workload workload(ClientId client) const;

  const Plan& plan_;

  std::vector<BatchSchedule> owners_;
  Groups members_;  // By participant, its places in those.
  std::int64_t local_steps_;
  std::vector<std::int64_t> batches_;  // In this launch.
  ParticipantPool pool_;
};

}  // namespace drover
