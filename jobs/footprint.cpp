#include "drover/jobs/footprint.h"

#include <fmt/format.h>

#include <map>
#include <utility>

#include "drover/core/text.h"
#include "drover/workers/worker.h"

namespace drover {
namespace {

constexpr double kProgramBytes = 24 << 20;  // Code, MPI and stacks.

double bytes_of(std::size_t floats) {
  return static_cast<double>(floats) * sizeof(float);
}

double worker_memory(const Plan& plan, int worker) {
  const std::size_t rows = Worker::max_rows(plan.itineraries[worker]);
  const Problem& problem = plan.facts.problem;
  const double batches =  // One of training rows, and one of test rows.
      problem.storage == Storage::sparse ? 0 : 2 * bytes_of(rows * problem.shape.size());
  return static_cast<double>(Worker::window_bytes(plan.sharding)) + batches +
         plan.model.working_memory(rows, plan.facts.threads[worker]);
}

}  // namespace

Footprint estimate_footprint(const Plan& plan, const std::vector<Location>& ranks,
                             const std::vector<Survey>& surveys) {
  Footprint footprint;
  for (const Survey& survey : surveys)
    footprint.memory.push_back(kProgramBytes + survey.data_memory);
  for (int worker = 0; worker < plan.workers(); ++worker) {
    footprint.memory[plan.placement.workers[worker]] += worker_memory(plan, worker);
  }

  const auto arrays =
      static_cast<double>(1 + Optimizer(plan.learning.optimizer).state_names().size());
  for (int shard = 0; shard < plan.sharding.shards(); ++shard) {
    const int rank = plan.sharding.rank_of(shard);
    const double slice = bytes_of(plan.sharding.range_of(shard).size());
    // The arrays, their image for a checkpoint, and a synchronous round's mean.
    footprint.memory[rank] +=
        slice * (2 * arrays + (plan.config.consistency.sync == Sync::bsp ? 1 : 0));
    for (int worker = 0; worker < plan.workers(); ++worker) {
      const int peer = plan.placement.workers[worker];
      const bool shared =
          peer == rank || (plan.config.shared_memory && ranks[peer].host == ranks[rank].host);
      const Itinerary& itinerary = plan.itineraries[worker];
      (shared ? footprint.shared_traffic : footprint.message_traffic) +=
          2 * slice * static_cast<double>(ceil_div(itinerary.rows, itinerary.batch));
      if (!shared) footprint.memory[rank] += 2 * slice;
    }
    if (rank != 0) footprint.memory[0] += slice * arrays;
  }
  // Rank 0 assembles a checkpoint, and reorders one tensor at a time to write it.
  footprint.memory[0] += bytes_of(plan.sharding.size()) * (arrays + 1);
  return footprint;
}

void require_memory(const Plan& plan, const Footprint& footprint,
                    const std::vector<Location>& ranks, const std::vector<Survey>& surveys) {
  std::map<int, double> on_host;
  std::map<std::pair<int, std::string>, double> in_group;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    on_host[ranks[rank].host] += footprint.memory[rank];
    in_group[{ranks[rank].host, surveys[rank].machine.cgroup.memory_group}] +=
        footprint.memory[rank];
  }
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    const auto require = [&](double needed, double limit, std::string_view what) {
      if (limit == 0 || needed <= limit) return;
      throw InputError(fmt::format(
          "the model is too large for memory: with {} and batches of {}, the job needs {} on {}, "
          "and {} {}; use a smaller --model or --batch, or put fewer ranks on each host",
          counted(static_cast<std::int64_t>(plan.model.parameter_count()), "parameter"),
          plan.itineraries.front().batch, format_bytes(needed), printable(ranks[rank].host_name),
          what, format_bytes(limit)));
    };
    const Machine& machine = surveys[rank].machine;
    require(on_host[ranks[rank].host], machine.free_memory, "its free memory is");
    require(in_group[{ranks[rank].host, machine.cgroup.memory_group}], machine.cgroup.memory,
            "its allocation is");
    require(footprint.memory[rank], machine.address_space, "ulimit -v allows a rank");
  }
}

}  // namespace drover
