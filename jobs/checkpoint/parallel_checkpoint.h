#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "drover/jobs/checkpoint/checkpoint.h"
#include "drover/jobs/checkpoint/sharded_model.h"
#include "drover/jobs/checkpoint/table_parts.h"
#include "drover/jobs/runtime/config.h"
#include "drover/jobs/runtime/console.h"
#include "drover/jobs/runtime/control_rpc.h"

namespace drover {

/// Rank 0's end of a checkpoint in parts. Each server writes its own, and the checkpoint itself
/// only links to them, so the one rename that replaces it publishes the set.
class ParallelCheckpoint {
 public:
  /// `rpc` is on the archive's channel.
  ParallelCheckpoint(ControlRpc& rpc, ShardedModel model, const TrainingConfig& config,
                     Console& console);

  const ShardedModel& model() const { return model_; }

  /// Whether the flags ask for parts, for a model of this size.
  static bool wanted(const TrainingConfig& config, double bytes);
  /// Whether every server sees the run folder. If not, it warns once.
  bool possible();

  /// Has the servers, which must be at `progress`, take snapshots. The writer then has them write
  /// those while training goes on, and must have run before the next call.
  ModelWriter take(Progress progress, bool only_changes);

  /// Has them read the run's checkpoint.
  void load(Progress progress);

 private:
  using Take = std::function<void(int shard, Progress progress, const Payload& payload)>;

  template <class Order>
  void ask_all(const Order& order, const std::filesystem::path& path, std::string_view what,
               const Take& take);
  bool has_bases() const;
  void write(const hdf5::Object& file, std::int64_t step);

  ControlRpc& rpc_;
  ShardedModel model_;
  std::filesystem::path out_;
  Console& console_;
  std::optional<bool> possible_;
  std::vector<std::vector<TableParts>> tables_;  // By table and shard, as last written.
};

/// Throws unless a shard has applied the updates that were `made`.
void require_progress(std::int64_t shard, Progress found, Progress made);

}  // namespace drover
