#include "drover/jobs/train/server_role.h"

#include "drover/ps/server/centre_store.h"
#include "drover/ps/server/table_store.h"

namespace drover {
namespace {

std::unique_ptr<Store> make_store(Node& node, const Plan& plan, int shard,
                                  ShardCheckpointer::Stores& made) {
  const TrainConfig& config = plan.config;
  if (!plan.table) {
    const DenseStore::Options options{shard,
                                      plan.sharding,
                                      plan.hyperparameters.learning,
                                      plan.groups,
                                      config.compression,
                                      config.local.adaptive,
                                      plan.job_info.hardware.servers.at(shard).threads};
    std::unique_ptr<DenseStore> store =
        config.clusters
            ? std::make_unique<CentreStore>(
                  node, options,
                  CentreStore::Clusters{plan.job_info.problem.shape.size(), plan.cluster_counts(),
                                        !plan.takes_lloyds_steps()})
            : std::make_unique<DenseStore>(node, options);
    made.dense = &store->shard();
    return store;
  }
  auto store = std::make_unique<TableStore>(
      node, TableStore::Options{shard, plan.table->width(), plan.hyperparameters.learning,
                                plan.table->initialiser(config.seed),
                                plan.job_info.table_limits.at(shard), config.min_count, plan.rows,
                                config.evict_after});
  made.tables = {store.get()};
  return store;
}

Server::Options options_of(const Plan& plan, int shard) {
  std::optional<int> participants;
  if (plan.participation) {
    // Every worker pushes in each round of logical clients, be it nothing.
    const bool everyone = !plan.clients.empty() && in_rounds(plan.config.consistency.sync);
    participants = everyone ? plan.workers() : static_cast<int>(plan.participation->participants);
  }
  return {shard,
          plan.sharding.ranks(),
          plan.config.consistency,
          plan.groups,
          plan.hyperparameters.learning.clip_norm > 0,
          participants,
          plan.slice() > 0};
}

}  // namespace

ServerRole::ServerRole(Node& node, const Plan& plan, int shard)
    : server_(node, options_of(plan, shard), make_store(node, plan, shard, stores_)),
      checkpointer_(node, plan.sharded_model(), shard, stores_) {}

}  // namespace drover
