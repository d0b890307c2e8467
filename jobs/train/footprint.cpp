#include "drover/jobs/train/footprint.h"

#include <fmt/format.h>

#include <cmath>
#include <map>
#include <utility>

#include "drover/core/text.h"
#include "drover/jobs/resources/memory.h"
#include "drover/jobs/train/worker_role.h"
#include "drover/workers/sparse/table_trainer.h"

namespace drover {
namespace {

constexpr double kCudaBytes = 220 << 20;  // cuBLAS and NCCL.

double bytes_of(std::size_t floats) {
  return static_cast<double>(floats) * sizeof(float);
}

double shard_arrays(const Plan& plan) {
  return static_cast<double>(1 + plan.hyperparameters.state_names.size());
}

/// Two batches, and a row of weights and of their gradient for each entry of one.
double table_worker_memory(const Plan& plan, int worker, double data_memory) {
  const BatchSchedule& batch_schedule = plan.batch_schedules[worker];
  const double share =
      static_cast<double>(std::max(batch_schedule.batch, TableTrainer::kFewestToEvaluate)) /
      static_cast<double>(batch_schedule.rows + 1);
  const double entries = std::min(1.0, share) * data_memory / (2 * sizeof(float));
  const TableModel& model = plan.table.value();
  return (entries + static_cast<double>(model.dense_rows())) *
         (100 + (model.dense ? 5 : 2) * bytes_of(model.width()));
}

/// On the host. A GPU's own memory is checked as it is allocated.
double worker_memory(const Plan& plan, int worker, double data_memory) {
  const bool on_gpu = !plan.job_info.hardware.gpus[worker].uuid.empty();
  if (!plan.model)
    return table_worker_memory(plan, worker, data_memory) + (on_gpu ? kCudaBytes : 0);
  const double whole = bytes_of(plan.sharding.size());
  const bool holds_results = plan.participation && !plan.clients.empty();
  const double slots = !holds_results ? 0
                       : in_rounds(plan.config.consistency.sync)
                           ? 1
                           : static_cast<double>(plan.participation->participants);
  const double kept = whole * (slots + (plan.config.compression.lossy() ? 1 : 0));
  const auto window = kept + static_cast<double>(WorkerRole::window_bytes(plan));
  // A replica's image passes through the host, to be loaded or saved.
  const double replica = plan.replicated ? shard_arrays(plan) * bytes_of(plan.sharding.size()) : 0;
  if (on_gpu) return window + replica + kCudaBytes;
  // The sums in doubles, and while it chooses its first centres, as much for four times as many.
  if (plan.config.clusters) return window + 24 * whole;
  const std::size_t rows = plan.batch_schedules[worker].max_rows();
  const Problem& problem = plan.job_info.problem;
  const double copies =
      plan.config.augmentation.any() ? 3 : 2;  // Training, test and augmented rows.
  const double batches =
      problem.storage == Storage::sparse ? 0 : copies * bytes_of(rows * problem.shape.size());
  return window + 2 * replica + batches +
         (plan.hyperparameters.local
              ? static_cast<double>(2 + plan.hyperparameters.local->state_names().size()) * whole
              : 0) +
         plan.model->working_memory(rows, plan.job_info.hardware.threads[worker]);
}

/// The arrays, their image for a checkpoint, the sum of a round or a group, and the last step.
double server_memory(const Plan& plan, int shard) {
  const bool sums = plan.config.consistency.sync == Sync::bsp ||
                    plan.groups.size() < plan.workers() || plan.config.compression.lossy();
  const bool looks_ahead = plan.hyperparameters.learning.lookahead > 0;
  const bool rounds = plan.config.compression.replies != Compression::Kind::none;
  return bytes_of(plan.sharding.range_of(shard).size()) *
         (2 * shard_arrays(plan) + (sums ? 1 : 0) + (looks_ahead ? 1 : 0) + (rounds ? 1 : 0));
}

class Estimate {
 public:
  Estimate(const Plan& plan, const std::vector<Location>& ranks, Footprint& footprint)
      : plan_(plan), ranks_(ranks), footprint_(footprint) {}

  void add_server(int shard) {
    const int rank = plan_.sharding.rank_of(shard);
    const Range range = plan_.sharding.range_of(shard);
    footprint_.memory[rank] += server_memory(plan_, shard);
    if (rank != 0) footprint_.memory[0] += bytes_of(range.size()) * shard_arrays(plan_);
    for (int worker = 0; worker < plan_.workers(); ++worker) {
      const std::size_t floats = range.overlap(plan_.part_of(worker)).size();
      add_traffic(worker, rank,
                  static_cast<double>(plan_.config.compression.reply_bytes_for(floats) +
                                      plan_.config.compression.bytes_for(floats)));
    }
  }

  /// NCCL's own traffic is not counted.
  void add_group(int group) {
    if (plan_.job_info.hardware.nccl[group]) return;
    for (const int owner : plan_.groups[group]) {
      const double bytes = (plan_.replicated ? 2 : 3) * bytes_of(plan_.part_of(owner).size());
      for (const int worker : plan_.groups[group]) {
        if (worker != owner) add_traffic(worker, plan_.placement.workers[owner], bytes);
      }
    }
  }

 private:
  /// `bytes` pass between a worker and a rank in each push.
  void add_traffic(int worker, int rank, double bytes) {
    const int peer = plan_.placement.workers[worker];
    const bool shared =
        peer == rank || (plan_.config.shared_memory && ranks_[peer].host == ranks_[rank].host);
    const BatchSchedule& batch_schedule = plan_.batch_schedules[worker];
    (shared ? footprint_.shared_traffic : footprint_.message_traffic) +=
        bytes * static_cast<double>(ceil_div(batch_schedule.rows, batch_schedule.batch)) /
        static_cast<double>(plan_.config.local.count);
    if (!shared) footprint_.memory[rank] += bytes;
  }

  const Plan& plan_;
  const std::vector<Location>& ranks_;
  Footprint& footprint_;
};

}  // namespace

Footprint estimate_footprint(const Plan& plan, const std::vector<Location>& ranks,
                             const std::vector<RankInfo>& rank_infos) {
  Footprint footprint;
  for (const RankInfo& info : rank_infos)
    footprint.memory.push_back(kProgramBytes + info.data_memory);
  for (int worker = 0; worker < plan.workers(); ++worker) {
    const int rank = plan.placement.workers[worker];
    footprint.memory[rank] += worker_memory(plan, worker, rank_infos[rank].data_memory);
  }
  Estimate estimate(plan, ranks, footprint);
  for (int shard = 0; !plan.replicated && shard < plan.sharding.shards(); ++shard)
    estimate.add_server(shard);
  for (int group = 0; group < plan.groups.size(); ++group) estimate.add_group(group);
  // Rank 0 makes the first checkpoint, and assembles any other that is not in parts.
  footprint.memory[0] += bytes_of(plan.sharding.size()) * shard_arrays(plan);
  return footprint;
}

std::vector<double> limit_tables(const Plan& plan, const Footprint& footprint,
                                 const std::vector<Location>& ranks,
                                 const std::vector<RankInfo>& rank_infos) {
  constexpr double kShareOfSpare = 0.8;
  std::map<int, double> used_on;  // By host.
  std::map<int, double> servers_on;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank)
    used_on[ranks[rank].host] += footprint.memory[rank];
  for (const int rank : plan.placement.servers) ++servers_on[ranks[rank].host];

  std::vector<double> limits;
  for (const int rank : plan.placement.servers) {
    const Machine& machine = rank_infos[rank].machine;
    const int host = ranks[rank].host;
    const auto or_endless = [](double limit) { return limit > 0 ? limit : 0x1p62; };
    const double total =
        std::min(or_endless(machine.free_memory), or_endless(machine.cgroup.memory));
    const double spare = std::min((total - used_on[host]) / servers_on[host],
                                  or_endless(machine.address_space) - footprint.memory[rank]);
    limits.push_back(plan.config.max_server_memory.value_or(kShareOfSpare * spare));
  }
  return limits;
}

void require_memory(const Plan& plan, const Footprint& footprint,
                    const std::vector<Location>& ranks, const std::vector<RankInfo>& rank_infos) {
  const double shard = server_memory(plan, 0);
  if (const std::optional<double> limit = plan.config.max_server_memory; limit && shard > *limit) {
    throw InputError(
        fmt::format("a server's shard takes {}, which is more than --max-server-memory; raise "
                    "that, or use more --servers",
                    format_bytes(shard)));
  }
  require_room(footprint.memory, ranks, rank_infos,
               fmt::format("{} and batches of {}", plan.describe_model(),
                           plan.batch_schedules.front().batch));
}

}  // namespace drover
