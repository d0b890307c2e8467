#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "drover/core/machine.h"
#include "drover/jobs/resources/cores.h"
#include "drover/jobs/resources/gpus.h"
#include "drover/jobs/runtime/config.h"
#include "drover/jobs/runtime/console.h"
#include "drover/optim/schedule.h"
#include "drover/ps/net/rendezvous.h"
#include "drover/rl/envs/spaces.h"
#include "drover/workers/data/problem.h"

// What ranks tell one another while a job starts.
namespace drover {

/// The rows of each label.
using LabelCounts = std::map<double, std::size_t>;

/// Empty if the labels are too many to be classes.
LabelCounts count_labels(const Dataset& data);
/// Whether the commonest label has over twice the rows of the next.
bool is_imbalanced(const LabelCounts& counts);

/// What a run takes over from the checkpoint that it resumes, or starts from.
struct Inheritance {
  bool found = false;
  Problem problem;
  bool split_by_contents = false;
  Progress start;
};

/// From each rank to rank 0.
struct RankInfo {
  Machine machine;
  VisibleGpus gpus;  ///< Only ranks that might use one have these.
  Profiles profiles;
  Schema schema;  ///< From the first worker.
  double data_memory = 0;
  double noise = 0;               ///< As estimate_noise gives it.
  double squared_values = 0;      ///< Of sparse rows that have no schema: their sum,
  double stored_values = 0;       ///< and their count.
  bool streams = false;           ///< Its training rows are on disk.
  std::uint64_t fingerprint = 0;  ///< Of its training rows.
  std::map<std::uint32_t, std::size_t> client_rows;
  LabelCounts test_labels;  ///< Of the validation rows, if there are any.
  rl::Spaces spaces;        ///< From an actor.
  Warnings warnings;        ///< About its data.
  std::string module;       ///< What its script trains, as JSON.
};

/// The ranks' warnings, each once, with its total.
std::vector<std::string> pool_warnings(const std::vector<RankInfo>& rank_infos);

/// What each worker computes on, and with whom.
struct Hardware {
  std::vector<int> threads;                 ///< By worker.
  std::vector<std::vector<int>> own_cores;  ///< By worker; see CoreShares.
  std::vector<GpuInfo> gpus;                ///< By worker; see GpuBinding.
  std::vector<Groups::Members> groups;
  std::vector<bool> nccl;            ///< By group.
  std::vector<ServerCores> servers;  ///< By shard.
  std::vector<GpuInfo> actor_gpus;   ///< By actor; empty if they use their CPUs.

  /// The part of its mask that a rank keeps to, if any.
  std::vector<int> own_cores_of(const Placement& placement, int rank) const {
    if (const std::optional<int> worker = placement.worker_of(rank)) return own_cores[*worker];
    const std::optional<int> shard = placement.shard_of(rank);
    return shard ? servers[*shard].own_cores : std::vector<int>();
  }
  int on_gpus() const {
    return static_cast<int>(std::ssize(gpus) - std::ranges::count(gpus, "", &GpuInfo::uuid));
  }
};

/// From rank 0 to all: with the config, it is all that a rank needs to derive the Plan.
struct JobInfo {
  Hardware hardware;
  Problem problem;
  std::vector<std::size_t> rows;  ///< Of training data, by worker.
  std::vector<std::size_t> client_rows;
  std::size_t test_rows = 0;
  std::size_t validation_rows = 0;
  bool imbalanced = false;  ///< Of the rows that choose the model.
  std::uint64_t fingerprint = 0;
  Moments train_targets;  ///< These two are of the first label.
  Moments test_targets;
  double mean_squared_row = 0;  ///< Only for a linear regression.
  double main_effects = 0;      ///< Their share of the target's variance, if there are ids.
  double noise = 0;
  double mean_squared_value = 0;        ///< Of the entries of sparse rows that have no schema.
  std::vector<double> table_limits;     ///< Bytes, by shard.
  std::vector<std::int64_t> positions;  ///< Each worker's, or client's, batches before this launch.
  rl::Spaces spaces;                    ///< These two are for reinforcement learning.
  Progress start;
  std::string module;  ///< Of a script.
};

// Every rank makes these calls, on its service thread.

/// All ranks' on rank 0, and none elsewhere. `activity` is what a late rank is doing.
std::vector<RankInfo> gather_rank_info(Rendezvous& rendezvous, const RankInfo& mine,
                                       std::string_view activity);
/// Both give rank 0's.
JobInfo share_job_info(Rendezvous& rendezvous, const JobInfo& job_info);
std::vector<double> share_numbers(Rendezvous& rendezvous, const std::vector<double>& numbers);
Inheritance share_inheritance(Rendezvous& rendezvous, const Inheritance& inheritance);
/// Prints all ranks' on rank 0.
void report_warnings(Rendezvous& rendezvous, const Warnings& mine, Console& console);
/// All ranks', on every rank.
std::vector<std::string> share_texts(Rendezvous& rendezvous, std::string_view mine,
                                     std::string_view activity);

}  // namespace drover
