#pragma once

#include <optional>
#include <string>
#include <vector>

#include "drover/jobs/checkpoint/checkpoint.h"
#include "drover/jobs/checkpoint/sharded_model.h"
#include "drover/jobs/resources/rank_info.h"
#include "drover/jobs/run/run_config.h"
#include "drover/ps/net/sharding.h"
#include "drover/ps/server/table_store.h"
#include "drover/workers/external/module.h"

namespace drover {

/// Who works with whom. It is known before the scripts start, for they are told.
struct Team {
  Team(const RunConfig& config, Placement roles, const Hardware& hardware);

  Placement placement;
  Groups groups;
  std::optional<Participation> participation;  ///< Unless every group simply takes part.

  int workers() const { return groups.workers(); }
  /// The groups that train at the same time.
  int at_once() const {
    return participation ? static_cast<int>(participation->participants) : groups.size();
  }
  /// The rank that speaks for a group.
  int leader_rank(int group) const { return placement.workers[groups[group].front()]; }
};

/// The run of a script, with nothing left open. Every rank derives the same one.
struct RunPlan : Team {
  RunPlan(const RunConfig& asked, const Placement& roles, JobInfo found);

  const RunConfig& config;
  JobInfo job_info;
  Module module;
  Sharding sharding;
  /// With gradients, its rule only says what state the shards keep, and how far to look ahead.
  Learning learning;
  std::vector<std::string> state_names;

  bool in_rounds() const { return config.consistency.sync == Sync::bsp; }
  /// One shard of each embedding. Together they may take some of that much memory.
  std::vector<TableStore::Options> tables(int shard, double memory) const;
  ShardedModel sharded_model() const;
  /// Of a checkpoint, without any embeddings.
  double dense_bytes() const;
  /// Of a new run.
  Manifest manifest() const;
  /// Bytes at the peak, by rank, without the script's own.
  std::vector<double> memory(int ranks) const;
  std::string banner(const std::vector<Location>& ranks, const std::vector<RankInfo>& rank_infos,
                     const std::vector<std::string>& device_notices) const;
};

}  // namespace drover
