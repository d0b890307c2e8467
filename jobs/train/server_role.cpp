#include "drover/jobs/train/server_role.h"

#include "drover/ps/server/dense_store.h"
#include "drover/ps/server/table_store.h"

namespace drover {
namespace {

std::unique_ptr<Store> make_store(Node& node, const Plan& plan, int shard) {
  const TrainConfig& config = plan.config;
  if (!plan.table) {
    return std::make_unique<DenseStore>(
        node, DenseStore::Options{shard, plan.sharding, plan.hyperparameters.learning, plan.groups,
                                  config.compression, config.local.adaptive,
                                  plan.job_info.hardware.servers.at(shard).threads});
  }
  return std::make_unique<TableStore>(
      node, TableStore::Options{shard, plan.table->width(), plan.hyperparameters.learning,
                                plan.table->initialiser(config.seed),
                                plan.job_info.table_limits.at(shard), config.min_count, plan.rows,
                                config.evict_after});
}

}  // namespace

std::unique_ptr<Server> make_server(Node& node, const Plan& plan, int shard) {
  std::optional<int> participants;
  if (plan.participation) {
    // Every worker pushes in each round of logical clients, be it nothing.
    const bool everyone = !plan.clients.empty() && in_rounds(plan.config.consistency.sync);
    participants = everyone ? plan.workers() : static_cast<int>(plan.participation->participants);
  }
  return std::make_unique<Server>(
      node,
      Server::Options{shard, plan.sharding.ranks(), plan.config.consistency, plan.groups,
                      plan.hyperparameters.learning.clip_norm > 0, participants, plan.slice() > 0},
      make_store(node, plan, shard));
}

}  // namespace drover
