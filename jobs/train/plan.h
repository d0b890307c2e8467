#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "drover/jobs/checkpoint/sharded_model.h"
#include "drover/jobs/metrics/metric.h"
#include "drover/jobs/resources/rank_info.h"
#include "drover/jobs/runtime/placement.h"
#include "drover/jobs/train/hyperparameters.h"
#include "drover/jobs/train/train_config.h"
#include "drover/ps/net/sharding.h"
#include "drover/ps/server/shard.h"
#include "drover/workers/data/batch_schedule.h"
#include "drover/workers/nn/model.h"
#include "drover/workers/sparse/table_model.h"

namespace drover {

/// A point in a run, reached when either count is.
struct Milestone {
  static constexpr std::int64_t kFar = std::int64_t{1} << 62U;

  std::int64_t steps = kFar;
  std::int64_t samples = kFar;

  bool reached_by(Progress progress) const {
    return progress.steps >= steps || progress.samples >= samples;
  }
};

/// A job with nothing left open. Every rank derives the same one.
struct Plan {
  Plan(const TrainConfig& asked, Placement roles, JobInfo found);

  const TrainConfig& config;
  Placement placement;
  JobInfo job_info;
  Groups groups;
  /// Each worker keeps the whole model on its device, and the first one's is the one shard.
  bool replicated;
  std::optional<TableModel> table;  ///< It has exactly one of these two.
  std::optional<Model> model;
  Sharding sharding;
  std::int64_t rows;                           ///< Of training data.
  std::size_t batch;                           ///< Before it is cut to the rows that there are.
  std::vector<BatchSchedule> batch_schedules;  ///< By worker.
  std::vector<BatchSchedule> clients;          ///< Logical ones, if there are any.
  std::optional<Participation> participation;  ///< Unless every worker simply takes part.
  double steps_per_epoch;
  std::optional<double> epochs;
  Milestone end;
  Hyperparameters hyperparameters;
  Metric metric;
  std::int64_t samples_between_evaluations;
  Seconds report_period;

  int workers() const { return static_cast<int>(placement.workers.size()); }
  /// The ranks that hold shards or replicas.
  const std::vector<int>& holders() const {
    return replicated ? placement.workers : placement.servers;
  }
  /// Of whoever has a place in the data: the clients, or else the workers.
  const std::vector<BatchSchedule>& owners() const {
    return clients.empty() ? batch_schedules : clients;
  }
  /// The worker that holds a logical client's rows.
  int host_of(int client) const { return client % workers(); }
  /// Whatever is chosen as one, as places in `owners`.
  Groups pool() const;
  /// By worker, once the others have shared out the rows of those that are lost, as `heir` says.
  std::vector<BatchSchedule> batch_schedules_without(std::span<const int> lost) const;
  /// A survivor's part of each lost worker's rows.
  Share heir(int worker, std::span<const int> lost) const;
  /// The ranks whose loss leaves the model whole.
  std::vector<int> spare_ranks() const;

  /// What a worker pushes of a dense model.
  Range part_of(int worker) const;
  /// The floats in a slice of a push, or 0 if pushes are whole.
  std::size_t slice() const;
  ShardedModel sharded_model() const;
  /// These two are for k-means: where the model has its counts, and whether each step has all the
  /// rows.
  Range cluster_counts() const;
  bool takes_lloyds_steps() const { return config.clusters && steps_per_epoch == 1; }
  /// "235,146 parameters"
  std::string describe_model() const;
  bool classifies() const { return job_info.problem.goal() == Goal::classification; }
  /// Whether each evaluation goes through the training data too.
  bool tracks_train_loss() const { return config.target_loss || config.metric == "train_loss"; }
  double epochs_at(Progress progress) const;
  double fraction_at(Progress progress) const;
  /// Where that much of the run is done.
  Milestone milestone_at(double fraction) const;
  /// The next evaluation, or the end.
  Milestone milestone_after(Progress progress) const;
  /// The flags with their derived defaults filled in, so that a resumed run keeps them.
  Settings settings() const;
};

}  // namespace drover
