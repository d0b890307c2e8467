#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "drover/core/clock.h"
#include "drover/jobs/inference/request.h"
#include "drover/jobs/resources/gpus.h"
#include "drover/jobs/rl/request.h"
#include "drover/jobs/runtime/console.h"
#include "drover/jobs/runtime/participation.h"
#include "drover/jobs/runtime/placement.h"
#include "drover/jobs/runtime/settings.h"
#include "drover/optim/compression.h"
#include "drover/optim/schedule.h"
#include "drover/optim/update.h"
#include "drover/ps/server/consistency.h"
#include "drover/workers/data/problem.h"
#include "drover/workers/data/source.h"
#include "drover/workers/slowdown.h"

namespace drover {

enum class Weights : std::uint8_t { automatic, dense, table };

/// A worker's own steps between its pushes.
struct LocalSteps {
  std::int64_t count = 1;  ///< At first, if it adapts.
  bool adaptive = false;
  std::optional<double> server_lr;
  double proximal = 0;

  /// Whether a push is how far those steps went, rather than a gradient.
  bool any() const { return count > 1 || server_lr || proximal > 0; }
};

struct SweepRequest {
  std::vector<std::string> grids;
  std::vector<std::string> samples;
  std::int64_t draws = 1;
  double reduction = 0;  ///< 0 for no halving.
  double first_rung = 0;
  int ranks_per_trial = 1;
};

/// What the user asked for. The flags' table holds the meanings and the defaults; what is left
/// unset here depends on the data, and is settled in the Plan.
struct Config {
  Source data;
  Source test;
  Source validation;
  std::string model;
  Goal goal = Goal::automatic;
  bool bias = true;
  Weights weights = Weights::automatic;
  std::optional<double> dropout;
  std::vector<std::string> frozen;
  bool new_head = false;

  std::string algorithm;
  OptimizerOptions optimizer;
  std::optional<double> lr;
  std::optional<Decay> decay;
  std::optional<std::int64_t> warmup;
  double clip_norm = 0;
  std::int64_t batch = 0;
  std::uint64_t seed = 0;
  LocalSteps local;

  std::optional<double> epochs;
  std::optional<std::int64_t> steps;
  std::optional<double> target_accuracy;
  std::optional<double> target_loss;
  std::string metric;  ///< Empty for the usual one.
  std::optional<std::int64_t> patience;
  std::optional<Seconds> max_time;
  std::optional<Seconds> stop_before;

  std::filesystem::path checkpoint;  ///< These three are for evaluate and select.
  std::optional<Split> split;
  TestingRequest testing;
  bool probabilities = false;  ///< For predict.

  PlayRequest play;
  SweepRequest sweep;

  ServerRequest servers;
  Consistency consistency;
  std::optional<double> lookahead;
  Compression compression;
  std::optional<double> max_server_memory;
  GroupRequest groups;
  SelectionRequest selection;
  std::vector<Slowdown> slowdowns;
  GpuRequest gpu;
  bool shared_memory = true;
  bool tolerate_failures = false;
  std::optional<int> threads;
  Seconds timeout = 0;
  Seconds stall_timeout = 0;

  std::filesystem::path out;
  std::filesystem::path init_from;
  bool resume = false;
  bool overwrite = false;
  bool dry_run = false;
  Seconds checkpoint_every = 0;
  std::size_t keep_checkpoints = 1;
  std::optional<double> eval_every;
  std::int64_t max_metric_rows = 0;
  bool tensorboard = false;
  ProgressStyle progress = ProgressStyle::automatic;

  Settings settings;  ///< All of the above, as text.

  bool chose(std::string_view flag) const { return chosen(settings, flag); }

  /// The coordinator knows better who is late, so its deadline comes before a worker's.
  Seconds worker_patience() const { return 1.5 * stall_timeout; }
};

}  // namespace drover
