#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "drover/core/clock.h"
#include "drover/core/gpu.h"
#include "drover/jobs/runtime/console.h"
#include "drover/jobs/runtime/participation.h"
#include "drover/jobs/runtime/placement.h"
#include "drover/jobs/runtime/settings.h"
#include "drover/optim/compression.h"
#include "drover/optim/rules/update.h"
#include "drover/optim/schedule.h"
#include "drover/ps/server/consistency.h"
#include "drover/workers/data/readers/source.h"
#include "drover/workers/slowdown.h"

namespace drover {

// What the user asked for, in the parts that several commands have. Each command's own config
// extends some of these. The tables of flags hold the meanings and the defaults.

enum class DeviceChoice : std::uint8_t { automatic, cpu, cuda };

struct GpuRequest {
  DeviceChoice device = DeviceChoice::automatic;
  Math math = Math::fp32;
  std::optional<std::int64_t> workers_per_gpu;  ///< Unset for no limit.

  /// For a table, whose step is mostly looking keys up on the host.
  void prefer_cpu() {
    if (device == DeviceChoice::automatic) device = DeviceChoice::cpu;
  }
};

struct GroupRequest {
  bool by_host = false;
  std::optional<std::int64_t> size;  ///< With neither, each host's GPU workers are a group.
};

/// Of every command that runs on ranks.
struct JobConfig {
  std::uint64_t seed = 0;
  GpuRequest gpu;
  std::optional<int> threads;
  std::optional<int> server_threads;
  bool shared_memory = true;
  bool tolerate_failures = false;
  Seconds timeout = 0;
  Seconds stall_timeout = 0;
  std::optional<Seconds> max_time;
  std::optional<Seconds> stop_before;

  std::filesystem::path out;
  bool resume = false;
  bool overwrite = false;
  bool dry_run = false;
  ProgressStyle progress = ProgressStyle::automatic;

  Settings settings;  ///< All of the command's flags, as text.

  bool chose(std::string_view flag) const { return chosen(settings, flag); }
  /// The coordinator knows better who is late, so its deadline comes before a worker's.
  Seconds worker_patience() const { return 1.5 * stall_timeout; }
  /// Fills in what follows from several flags. A config that has such fields hides it.
  void derive() {}
};

struct DataConfig {
  Source data;
};

struct SelectionConfig {
  SelectionRequest selection;
  std::vector<Slowdown> slowdowns;
};

/// A worker's own steps between its pushes.
struct LocalSteps {
  std::int64_t count = 1;  ///< At first, if it adapts.
  bool adaptive = false;
  bool balanced = false;  ///< Slower workers take fewer.
  std::optional<double> server_lr;
  double proximal = 0;
  std::string optimizer = "sgd";

  /// Whether a push is how far those steps went, rather than a gradient.
  bool any() const { return count > 1 || server_lr || proximal > 0 || optimizer != "sgd"; }
};

/// How workers push.
struct PushConfig {
  LocalSteps local;
  Consistency consistency;
  std::optional<double> lookahead;
  Compression compression;
  GroupRequest groups;
};

struct EnvironmentRequest {
  std::string name;
  std::string arguments;
  std::string python;
  std::optional<std::size_t> frame_size;
  std::size_t count = 0;  ///< For each actor.
};

struct EnvironmentConfig {
  EnvironmentRequest env;
};

/// Of every command that trains a model and keeps a run folder.
struct TrainingConfig : JobConfig, SelectionConfig {
  std::string model;
  bool bias = true;
  std::filesystem::path init_from;
  bool new_head = false;

  OptimizerOptions optimizer;
  std::optional<double> lr;
  std::optional<Decay> decay;
  std::optional<std::int64_t> warmup;
  double clip_norm = 0;
  std::int64_t batch = 0;  ///< 0 leaves it to the plan.
  std::optional<std::int64_t> steps;
  ServerRequest servers;

  std::optional<Seconds> checkpoint_every;  ///< Unset to go by their cost.
  std::size_t keep_checkpoints = 1;
  std::optional<bool> checkpoint_parts;  ///< Unset to go by the model's size.
  std::int64_t max_metric_rows = 0;
  bool tensorboard = false;
  bool plots_by_env_steps = false;  ///< There, and not by updates.

  void derive() { selection.partition.seed = seed; }
};

}  // namespace drover
