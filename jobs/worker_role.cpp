#include "drover/jobs/worker_role.h"

#include <utility>

#include "drover/workers/dense/dense_learner.h"
#include "drover/workers/dense/replica_exchange.h"
#include "drover/workers/dense/server_exchange.h"

namespace drover {
namespace {

std::unique_ptr<Exchange> make_exchange(Node& node, const Plan& plan, int worker, Station& station,
                                        std::span<float> window) {
  if (plan.replicated) {
    return std::make_unique<ReplicaExchange>(node, *station.device, window, worker, plan.learning,
                                             std::move(station.group));
  }
  const Client::Options client{worker, plan.sharding, plan.config.worker_patience(),
                               plan.groups.member_of(worker),
                               static_cast<int>(plan.groups.around(worker).size())};
  return std::make_unique<ServerExchange>(node, *station.device, window, client,
                                          std::move(station.group));
}

std::unique_ptr<Learner> make_learner(Node& node, const Plan& plan, int worker, Station& station,
                                      std::span<std::byte> window, Splits& data) {
  DenseLearner::Options options{
      worker, plan.facts.problem, plan.model.architecture(), plan.itineraries[worker],
      {},     plan.config.seed};
  for (const int member : plan.groups.around(worker))
    options.group.push_back(plan.itineraries[member]);
  std::unique_ptr<Exchange> exchange =
      make_exchange(node, plan, worker, station,
                    {reinterpret_cast<float*>(window.data()), window.size() / sizeof(float)});
  std::unique_ptr<Learner> learner;
  node.run({[&] {
             learner = std::make_unique<DenseLearner>(node, *station.device, std::move(data),
                                                      std::move(options), exchange);
           }},
           plan.config.stall_timeout, "moving its data to its device");
  return learner;
}

}  // namespace

std::size_t WorkerRole::window_bytes(const Plan& plan) {
  return sizeof(float) *
         (plan.replicated ? plan.sharding.size() : ServerExchange::window_floats(plan.sharding));
}

WorkerRole::WorkerRole(Node& node, const Plan& plan, int worker, Station station,
                       std::span<std::byte> window, Splits data)
    : station_(std::move(station)),
      learner_(make_learner(node, plan, worker, station_, window, data)),
      worker_(node, *learner_, worker, plan.report_period) {}

}  // namespace drover
