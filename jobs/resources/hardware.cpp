#include "drover/jobs/resources/hardware.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drover/core/text.h"
#include "drover/jobs/resources/cores.h"

namespace drover {
namespace {

std::optional<std::string> bf16_warning(const std::vector<Candidate>& workers,
                                        const std::vector<GpuInfo>& gpus,
                                        const std::vector<Machine>& machines) {
  std::vector<std::size_t> lacking;
  for (std::size_t i = 0; i < workers.size(); ++i) {
    if (!(gpus[i].uuid.empty() ? machines[workers[i].rank].has_bf16 : gpus[i].has_bf16))
      lacking.push_back(i);
  }
  if (lacking.empty()) return std::nullopt;
  const Candidate& first = workers[lacking.front()];
  const GpuInfo& gpu = gpus[lacking.front()];
  return fmt::format(
      "--math bf16 falls back to fp32 for {}: the {} of rank {} on {} {}",
      counted(std::ssize(lacking), "worker"), gpu.uuid.empty() ? "CPU" : printable(gpu.name),
      first.rank, printable(first.location.host_name),
      gpu.uuid.empty() ? "has neither AMX nor AVX-512 BF16" : "is older than an A100");
}

}  // namespace

void Allotment::warn_of_missing_cudnn(bool convolves) {
  if (!lacks_cudnn || !convolves) return;
  warnings.emplace_back(
      "the CUDA module was built without cuDNN, so convolutions fall back to unfolding images, "
      "which takes more memory; set CUDNN_ROOT and build again");
}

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
  hardware.servers =
      share_spare_cores(placement, ranks, machines, binding.gpus, config.server_threads);
  if (config.gpu.math == Math::bf16) {
    if (const auto warning = bf16_warning(workers, binding.gpus, machines))
      result.warnings.push_back(*warning);
  }
  for (std::size_t i = 0; i < workers.size(); ++i)
    result.lacks_cudnn =
        result.lacks_cudnn || (!binding.gpus[i].uuid.empty() && !workers[i].gpus.has_cudnn);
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
