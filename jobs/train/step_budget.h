#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "drover/jobs/train/plan.h"
#include "drover/workers/orders.h"

namespace drover {

/// The account of pushes granted and pushes made, by group.
///
/// A group pushes only as far as it has been granted. So a run ends on its budget, fast groups take
/// more of an asynchronous one, and once all grants are used up every shard holds the same pushes:
/// that is a consistent state to save or to evaluate.
class StepBudget {
 public:
  using Notify = std::function<void(int worker, wire::Grant grant)>;

  StepBudget(Sync sync, Groups groups, std::vector<BatchSchedule> batch_schedules, Progress start,
             Milestone end, Notify notify);

  /// The batches behind each push from now on. Call it only while settled.
  void set_local_steps(std::int64_t batches);
  /// Likewise for one worker's group, once it is idle.
  void set_local_steps(int worker, std::int64_t batches);
  std::int64_t local_steps_of(int worker) const {
    return accounts_[groups_.group_of(worker)].local_steps;
  }
  /// Whether its group has made all the pushes that it was granted.
  bool idle(int worker) const;
  /// Keeps a worker's group up to `lead` pushes ahead of its reports, without passing `limit`. In
  /// lock step the others are granted as much, or it would wait for them for ever.
  void grant(int worker, std::int64_t lead, Milestone limit);
  /// Notes that a worker has made `pushes` in all, and returns how many of the new ones had rows.
  std::int64_t record(int worker, std::int64_t pushes);

  /// Writes off what a worker, which must be alone in its group, was granted. Grant nothing more
  /// until `adopt` has said how much of that it made, and `reassign` that it has no rows.
  void lose(int worker);
  /// Takes the servers' word for the progress, and for each worker's pushes.
  void adopt(Progress progress, std::span<const std::int64_t> pushes);
  void reassign(std::vector<BatchSchedule> batch_schedules) {
    batch_schedules_ = std::move(batch_schedules);
  }

  /// Exact once settled.
  Progress progress() const;
  std::int64_t pushes_of(int worker) const { return reported_by_.at(worker); }
  /// Each worker's batches, with those of earlier launches.
  std::vector<std::int64_t> positions() const;
  bool settled() const { return outstanding_ == 0; }
  /// The worker that is furthest behind among those with pushes left to make.
  int laggard() const;

 private:
  struct Account {
    std::int64_t granted = 0;
    std::int64_t made = 0;     // By every member.
    std::size_t rows_cut = 0;  // From the last push granted.
    std::int64_t local_steps = 1;
    std::int64_t offset = 0;  // Push p begins at batch p * local_steps + offset.
    bool lost = false;        // In lock step it is still granted pushes, which count as made.
  };

  void grant_alone(std::size_t group, std::int64_t lead, Milestone limit);
  void grant_in_turn(std::int64_t level, Milestone limit);
  void write_off(std::size_t group);
  void book(std::size_t group);
  void announce(std::size_t group);
  WorkItem work_item_of(std::size_t group, std::int64_t push) const;
  std::int64_t samples_of(std::size_t group, std::int64_t push) const;

  Sync sync_;
  Groups groups_;
  std::vector<BatchSchedule> batch_schedules_;
  std::vector<Account> accounts_;
  std::vector<std::int64_t> reported_by_;  // Pushes, by worker.
  Milestone end_;

  std::size_t turn_ = 0;  // In lock step, the next group to be granted a push.
  std::int64_t outstanding_ = 0;
  Progress promised_;  // When all that is granted has been made.
  Progress reported_;
  std::int64_t pushes_reported_ = 0;
  Notify notify_;
};

}  // namespace drover
