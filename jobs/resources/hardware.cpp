#include "drover/jobs/resources/hardware.h"

#include <algorithm>
#include <utility>

#include "drover/jobs/resources/cores.h"

namespace drover {

Allotment allot_hardware(const JobConfig& config, const GroupRequest& groups,
                         const Placement& placement, const std::vector<Location>& ranks,
                         const std::vector<RankInfo>& rank_infos,
                         const std::string& unbinding_advice) {
  std::vector<Machine> machines;
  machines.reserve(rank_infos.size());
  for (const RankInfo& info : rank_infos) machines.push_back(info.machine);
  std::vector<Candidate> workers;
  workers.reserve(placement.workers.size());
  for (const int rank : placement.workers)
    workers.push_back({rank, ranks[rank], rank_infos[rank].gpus, rank_infos[rank].machine.cores});

  GpuBinding binding = bind_gpus(workers, config.gpu);
  CoreShares cores =
      share_cores(placement, ranks, machines, binding.gpus, config.threads, unbinding_advice);

  Allotment result{{std::move(cores.threads), std::move(cores.own_cores), binding.gpus,
                    form_groups(workers, binding.gpus, groups)},
                   std::move(binding.notices)};

  Hardware& hardware = result.hardware;
  if (cores.warning) result.warnings.push_back(*cores.warning);
  bool told = false;  // A large job would repeat it for every host.
  for (const Groups::Members& group : hardware.groups) {
    const Reduction reduction = choose_reduction(workers, hardware.gpus, group);
    hardware.nccl.push_back(reduction.nccl);
    if (reduction.notice && !std::exchange(told, true))
      result.warnings.push_back(*reduction.notice);
  }
  return result;
}

}  // namespace drover
