#include "drover/jobs/train/worker_role.h"

#include <fmt/format.h>

#include <utility>

#include "drover/workers/cluster/cluster_trainer.h"
#include "drover/workers/data/collector.h"
#include "drover/workers/dense/replica_exchange.h"
#include "drover/workers/dense/server_exchange.h"
#include "drover/workers/sparse/table_trainer.h"

namespace drover {
namespace {

std::unique_ptr<Exchange> make_exchange(Node& node, const Plan& plan, int worker,
                                        DeviceContext& device_context, std::span<float> window) {
  if (plan.replicated) {
    return std::make_unique<ReplicaExchange>(node, *device_context.device, window, worker,
                                             plan.hyperparameters.learning,
                                             std::move(device_context.group));
  }
  const Client::Options client{
      worker,
      plan.sharding,
      plan.config.worker_patience(),
      plan.groups.member_of(worker),
      static_cast<int>(plan.groups.around(worker).size()),
      plan.config.compression,
      in_rounds(plan.config.consistency.sync) ? 0 : plan.hyperparameters.learning.clip_norm,
      plan.slice()};
  return std::make_unique<ServerExchange>(node, *device_context.device, window, client,
                                          std::move(device_context.group));
}

/// A survivor's own rows, and its part of each lost worker's, all read afresh.
Splits load_inheritance(const Plan& plan, int worker, std::span<const int> lost, double memory,
                        const std::stop_token& stop) {
  memory /= 2;  // It holds one worker's rows while it collects its new ones.
  const auto load = [&](int owner) {
    const TrainConfig& config = plan.config;
    Splits data =
        load_splits(config.data, config.test,
                    {static_cast<std::size_t>(owner), plan.placement.workers.size(), memory, stop},
                    config.selection.partition, config.validation);
    if (data.train.rows() == plan.job_info.rows.at(owner)) return data;
    throw Error(fmt::format(
        "{} has changed since the job began, so a lost worker's rows cannot be taken over",
        printable(config.data.path)));
  };
  Share heir = plan.heir(worker, lost);
  heir.stop = stop;
  heir.budget = memory_budget(plan.config.data, memory);
  Collector train(plan.config.data.path, heir);
  Collector test(plan.config.data.path, heir);
  Collector validation(plan.config.data.path, heir);
  const auto inherit = [&](Collector& mine, const Dataset& theirs, bool all) {
    if (theirs.rows() == 0) return;
    mine.add_those(theirs, [&, row = std::size_t{0}](const Dataset&, std::size_t) mutable {
      return all || heir.owns(row++);
    });
  };
  const auto take_from = [&](int owner) {
    const Splits theirs = load(owner);
    inherit(train, theirs.train, owner == worker);
    if (theirs.test) inherit(test, *theirs.test, owner == worker);
    if (theirs.validation) inherit(validation, *theirs.validation, owner == worker);
  };
  take_from(worker);
  std::ranges::for_each(lost, take_from);
  return {std::move(train).finish(), std::move(test).finish(), {}, std::move(validation).finish()};
}

}  // namespace

std::size_t WorkerRole::window_bytes(const Plan& plan) {
  return sizeof(float) *
         (plan.replicated ? plan.sharding.size() : ServerExchange::window_floats(plan.sharding));
}

WorkerRole::WorkerRole(Node& node, const Plan& plan, int worker, DeviceContext device_context,
                       std::span<std::byte> window, SharedSplits data, double memory)
    : node_(node),
      plan_(plan),
      number_(worker),
      device_context_(std::move(device_context)),
      memory_(memory) {
  if (plan.table) {
    table_client_ = std::make_unique<TableClient>(
        node, TableClient::Options{worker, plan.sharding.ranks(), plan.table->width(),
                                   plan.config.worker_patience()});
  } else {
    exchange_ =
        make_exchange(node, plan, worker, device_context_,
                      {reinterpret_cast<float*>(window.data()), window.size() / sizeof(float)});
  }
  if (!plan.clients.empty())
    pending_ = std::make_unique<PendingUpdates>(*device_context_.device, *exchange_);
  node.run({[&] { make_trainer(std::move(data), plan.batch_schedules); }},
           plan.config.stall_timeout, "moving its data to its device");
  worker_.emplace(
      node, *trainer_,
      Worker::Options{worker, plan.report_period, plan.groups.around(worker).size() > 1,
                      slowdowns_of(plan.config.slowdowns, worker), pending_.get(),
                      [this](std::span<const int> lost) -> Trainer& { return take_over(lost); }});
}

std::vector<float> WorkerRole::choose_first_centres(Peers& peers) {
  return dynamic_cast<kmeans::ClusterTrainer&>(*trainer_).choose_first_centres(peers);
}

void WorkerRole::run() {
  worker_->run();
  if (group_ != nullptr) group_->close();
}

void WorkerRole::make_trainer(SharedSplits data,
                              const std::vector<BatchSchedule>& batch_schedules) {
  Device& device = *device_context_.device;
  if (plan_.table) {
    const TableTrainer::Options options{number_,           plan_.job_info.problem,
                                        *plan_.table,      batch_schedules[number_],
                                        plan_.config.seed, !plan_.participation};
    trainer_ =
        std::make_unique<TableTrainer>(node_, device, std::move(data), options, *table_client_);
    return;
  }

  if (const std::optional<std::size_t> clusters = plan_.config.clusters) {
    trainer_ = std::make_unique<kmeans::ClusterTrainer>(
        node_, device, std::move(data),
        kmeans::ClusterTrainer::Options{number_, plan_.job_info.problem, *clusters,
                                        plan_.cluster_counts(), batch_schedules[number_],
                                        plan_.config.seed, plan_.sharding.ranks()},
        *exchange_);
    return;
  }

  DenseTrainer::Options options{number_,
                                plan_.job_info.problem,
                                plan_.model.value().architecture(),
                                batch_schedules[number_],
                                {},
                                plan_.config.seed,
                                plan_.hyperparameters.local,
                                plan_.config.augmentation};
  for (const int member : plan_.groups.around(number_))
    options.group.push_back(batch_schedules[member]);
  std::size_t first_row = 0;
  for (int client = 0; client < std::ssize(plan_.clients); ++client) {
    if (plan_.host_of(client) != number_) continue;
    options.clients[client] = {client, plan_.clients[client], first_row};
    first_row += plan_.clients[client].rows;
  }
  trainer_ =
      std::make_unique<DenseTrainer>(node_, device, std::move(data), std::move(options), exchange_);
}

Trainer& WorkerRole::take_over(std::span<const int> lost) {
  std::vector<Payload> local_state;
  const auto& local = plan_.hyperparameters.local;
  while (local && local_state.size() < local->state_names().size()) {
    const std::vector<float> values = trainer_->own_array(local_state.size() + 1);
    local_state.push_back(node_.transport().copy_of(std::span(values)));
  }
  if (auto* dense = dynamic_cast<DenseTrainer*>(trainer_.get()))
    exchange_ = dense->give_up_exchange();
  trainer_.reset();  // Its rows make room for the new ones.
  make_trainer(load_inheritance(plan_, number_, lost, memory_, node_.stop_token()),
               plan_.batch_schedules_without(lost));
  for (std::size_t i = 0; i < local_state.size(); ++i)
    trainer_->load_own_array(i + 1, local_state[i]);
  return *trainer_;
}

}  // namespace drover
