#include "drover/jobs/worker_role.h"

#include <utility>

#include "drover/workers/dense/dense_learner.h"
#include "drover/workers/dense/replica_exchange.h"
#include "drover/workers/dense/server_exchange.h"
#include "drover/workers/table/table_learner.h"

namespace drover {
namespace {

std::unique_ptr<Exchange> make_exchange(Node& node, const Plan& plan, int worker, Station& station,
                                        std::span<float> window) {
  if (plan.replicated) {
    return std::make_unique<ReplicaExchange>(node, *station.device, window, worker,
                                             plan.method.learning, std::move(station.group));
  }
  const Client::Options client{
      worker,
      plan.sharding,
      plan.config.worker_patience(),
      plan.groups.member_of(worker),
      static_cast<int>(plan.groups.around(worker).size()),
      plan.config.compression,
      in_rounds(plan.config.consistency.sync) ? 0 : plan.method.learning.clip_norm};
  return std::make_unique<ServerExchange>(node, *station.device, window, client,
                                          std::move(station.group));
}

/// In a task, for it may be slow.
template <class Kind, class... Arguments>
std::unique_ptr<Learner> set_up(Node& node, const Plan& plan, Arguments&&... arguments) {
  std::unique_ptr<Learner> learner;
  node.run({[&] { learner = std::make_unique<Kind>(node, std::forward<Arguments>(arguments)...); }},
           plan.config.stall_timeout, "moving its data to its device");
  return learner;
}

std::unique_ptr<TableClient> make_table_client(Node& node, const Plan& plan, int worker) {
  if (!plan.table) return nullptr;
  return std::make_unique<TableClient>(
      node, TableClient::Options{worker, plan.sharding.ranks(), plan.table->width(),
                                 plan.config.worker_patience()});
}

std::unique_ptr<Learner> make_table_learner(Node& node, const Plan& plan, int worker,
                                            Device& device, TableClient& client, Splits& data) {
  const TableLearner::Options options{
      worker,           plan.facts.problem, plan.table.value(), plan.itineraries[worker],
      plan.config.seed, !plan.participation};
  return set_up<TableLearner>(node, plan, device, std::move(data), options, client);
}

std::unique_ptr<Learner> make_dense_learner(Node& node, const Plan& plan, int worker,
                                            Station& station, std::span<std::byte> window,
                                            Splits& data, std::unique_ptr<Stash>& stash) {
  DenseLearner::Options options{worker,
                                plan.facts.problem,
                                plan.model.value().architecture(),
                                plan.itineraries[worker],
                                {},
                                plan.config.seed,
                                plan.method.local};
  for (const int member : plan.groups.around(worker))
    options.group.push_back(plan.itineraries[member]);
  std::unique_ptr<Exchange> exchange =
      make_exchange(node, plan, worker, station,
                    {reinterpret_cast<float*>(window.data()), window.size() / sizeof(float)});
  std::size_t first_row = 0;
  for (int client = worker; client < std::ssize(plan.clients); client += plan.workers()) {
    options.clients[client] = {client, plan.clients[client], first_row};
    first_row += plan.clients[client].rows;
  }
  if (!plan.clients.empty()) stash = std::make_unique<Stash>(*station.device, *exchange);
  return set_up<DenseLearner>(node, plan, *station.device, std::move(data), std::move(options),
                              exchange);
}

}  // namespace

std::size_t WorkerRole::window_bytes(const Plan& plan) {
  return sizeof(float) *
         (plan.replicated ? plan.sharding.size() : ServerExchange::window_floats(plan.sharding));
}

WorkerRole::WorkerRole(Node& node, const Plan& plan, int worker, Station station,
                       std::span<std::byte> window, Splits data)
    : station_(std::move(station)),
      table_client_(make_table_client(node, plan, worker)),
      learner_(table_client_
                   ? make_table_learner(node, plan, worker, *station_.device, *table_client_, data)
                   : make_dense_learner(node, plan, worker, station_, window, data, stash_)),
      worker_(node, *learner_,
              {worker, plan.report_period, plan.groups.around(worker).size() > 1,
               slowdowns_of(plan.config.slowdowns, worker), stash_.get()}) {}

}  // namespace drover
