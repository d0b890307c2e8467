#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "drover/core/clock.h"
#include "drover/core/error.h"
#include "drover/jobs/metrics/bottleneck.h"
#include "drover/jobs/metrics/lost_rank.h"
#include "drover/jobs/metrics/metric.h"
#include "drover/jobs/metrics/stragglers.h"
#include "drover/optim/schedule.h"

namespace drover {

enum class Status : std::uint8_t { completed, target_reached, interrupted, failed };
const char* status_name(Status status);

/// The model's quality at one step. What was not measured is unset.
struct Quality {
  std::optional<double> train_loss;  ///< The whole objective.
  Figures held_out;                  ///< Such as test_loss and validation_auc.

  Figures figures() const;
};

/// One server's share of a table.
struct TableSize {
  std::uint64_t keys;
  double bytes;
};

/// What only reinforcement learning has. Its samples are the steps that were trained on.
struct RlSummary {
  std::int64_t steps_sampled = 0;
  std::int64_t steps_dropped = 0;
  std::int64_t episodes = 0;
  std::optional<double> mean_return;
  double policy_lag_mean = 0;
  std::int64_t policy_lag_max = 0;
  int learners = 0;
  int actors = 0;
  int gpu_learners = 0;
  std::optional<Bottleneck> bottleneck;  ///< Of this launch, if it trained.
  std::string algorithm;
  std::optional<double> greedy_return;  ///< Of the last evaluation.
  Figures logged;                       ///< From the environments' info.

  Figures figures() const;
};

/// What only the run of a script has.
struct ScriptSummary {
  std::int64_t restarts = 0;
  Figures logged;  ///< The latest of each.
};

/// What a run of tasks has, in place of all that is about training.
struct TasksSummary {
  std::int64_t finished = 0;  ///< Tasks, with the actors' calls.
  std::int64_t failed = 0;
  std::int64_t unfinished = 0;
  std::int64_t retried = 0;
  std::int64_t actors = 0;
  int hosts = 0;
  int cpus = 0;
  int gpus = 0;
  std::uint64_t peak_store_bytes = 0;  ///< In any one host's memory.
  std::uint64_t bytes_spilled = 0;
  std::uint64_t bytes_copied = 0;  ///< Between hosts.
  Figures logged;
  bool script_failed = false;  ///< By its own exit status, and not by a signal.
};

/// How a run ended. Counts and times include those of the launches that it resumed.
struct Summary {
  Status status = Status::completed;
  Progress progress;
  double epochs = 0;
  Seconds train_seconds = 0;
  Seconds wall_seconds = 0;
  std::optional<Seconds> virtual_seconds;  ///< With logical clients.
  Quality quality;
  std::optional<double> inertia;          ///< Of k-means. It is NaN if it was not measured.
  std::vector<std::string> figure_names;  ///< Of held-out rows, without their "test_".
  double staleness_mean = 0;
  std::int64_t staleness_max = 0;
  double bytes_pushed = 0;
  double bytes_pulled = 0;
  std::int64_t local_steps = 1;
  std::vector<TableSize> table;
  std::vector<Straggler> stragglers;
  int servers = 0;
  int workers = 0;
  int groups = 0;
  int gpu_workers = 0;
  std::optional<RlSummary> play;
  std::optional<ScriptSummary> script;
  std::optional<TasksSummary> tasks;
  std::vector<LostRank> lost;
  std::int64_t checkpoint_step = 0;
  Metric metric;  ///< It chose best.h5, which these three describe.
  std::optional<std::int64_t> best_step;
  std::optional<double> best_score;
  Figures best_figures;
  bool has_validation = false;
  std::string out;
  std::string error;  ///< If it failed.

  Figures figures() const;
  /// One line.
  std::string json() const;
};

struct Outcome {
  std::optional<Summary> summary;  ///< On rank 0, if training began.
  std::optional<Error> error;      ///< On every rank, if the job failed.
};

}  // namespace drover
