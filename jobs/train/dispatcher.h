#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "drover/jobs/checkpoint/starting_point.h"
#include "drover/jobs/runtime/consistent_cut.h"
#include "drover/jobs/runtime/control_rpc.h"
#include "drover/jobs/train/plan.h"
#include "drover/jobs/train/train_logger.h"

namespace drover {

/// Decides, for the coordinator, who trains when.
class Dispatcher : Immovable {
 public:
  /// What the coordinator lends it.
  struct Context {
    const Plan& plan;
    ControlRpc& rpc;
    TrainLogger& logger;
    /// Once it is true, the time until the pause counts as lost.
    std::function<bool()> must_pause;
    /// Says that none has been lost so far, for no worker has stood idle.
    std::function<void()> still_training;
    /// Takes a report of pushes that were applied, and how many of them had rows.
    std::function<void(const wire::Report& report, std::int64_t pushes)> applied;
  };

  virtual ~Dispatcher() = default;

  /// Trains up to `limit`, or until there is reason to pause. Returns with every worker idle, and
  /// the same pushes on every shard.
  virtual void run_until(Milestone limit) = 0;
  /// Exact between runs.
  virtual Progress progress() const = 0;

  /// Stops waiting for a worker, in a run or not; that run must then pause. Returns the clock of
  /// any push of its that a round waits for.
  virtual std::int64_t lose(int /*worker*/) {
    throw Error("this job cannot go on without a worker");
  }
  /// Takes the servers' word for how far the job has come, when some reports will never arrive.
  virtual void adopt(const ConsistentCut& cut) = 0;

  // The rest are for between runs.
  /// The workers' rows have changed. Returns the size of the rounds to come, or 0 for all workers.
  virtual int reassign(const std::vector<BatchSchedule>& /*batch_schedules*/) { return 0; }
  virtual void set_local_steps(std::int64_t batches) = 0;
  /// Fills in the positions, and whatever else it needs to go on.
  virtual void save(Manifest& manifest) const = 0;
};

/// Every worker takes part, and runs ahead on grants.
std::unique_ptr<Dispatcher> make_grant_dispatcher(Dispatcher::Context context,
                                                  const StartingPoint& start);
/// Chosen groups of workers take turns, in real time.
std::unique_ptr<Dispatcher> make_turn_dispatcher(Dispatcher::Context context,
                                                 const StartingPoint& start);
/// Chosen logical clients take turns, on a virtual clock.
std::unique_ptr<Dispatcher> make_client_dispatcher(Dispatcher::Context context,
                                                   const StartingPoint& start);

/// "a step from worker 3 (rank 4 on node7)"
inline std::string step_from(const Dispatcher::Context& context, int worker) {
  return fmt::format(
      "a step from {}worker {} ({})",
      context.plan.groups.around(worker).size() > 1 ? "the group of " : "", worker,
      context.rpc.node().transport().describe(context.plan.placement.workers[worker]));
}

}  // namespace drover
