#include "drover/jobs/resources/device_context.h"

#include <algorithm>

#include "drover/core/cpu/cpu_device.h"
#include "drover/jobs/resources/hardware.h"
#include "drover/ps/net/message_collective.h"

namespace drover {
namespace {

/// The first member of each group that uses NCCL makes its id. Returns all ranks' ids.
std::vector<std::string> share_nccl_ids(Node& node, Rendezvous& rendezvous, const JobConfig& config,
                                        bool makes_one) {
  std::string mine;
  if (makes_one) {
    node.run({[&] { mine = gpu_backend().new_group_id(); }}, config.timeout, "starting NCCL");
  }
  return share_texts(rendezvous, mine, "starting NCCL");
}

}  // namespace

DeviceContext open_device(Node& node, Rendezvous& rendezvous, const JobConfig& config,
                          const Placement& placement, const Hardware& hardware,
                          std::span<std::byte> window, bool replicated) {
  const Groups groups(hardware.groups);
  const std::optional<int> worker = placement.worker_of(node.rank());
  const bool uses_nccl = worker && hardware.nccl[groups.group_of(*worker)];
  std::vector<std::string> ids;
  if (std::ranges::count(hardware.nccl, true) > 0) {
    ids = share_nccl_ids(node, rendezvous, config, uses_nccl && groups.member_of(*worker) == 0);
  }
  DeviceContext device_context;
  if (!worker) return device_context;

  std::vector<int> ranks;
  for (const int member : groups.around(*worker)) ranks.push_back(placement.workers[member]);
  const auto members = static_cast<int>(ranks.size());
  const auto open_gpu = [&] {
    device_context.device = gpu_backend().open(hardware.gpus[*worker].uuid, config.gpu.math);

    if (!replicated || (members > 1 && !uses_nccl))
      device_context.pinned_window = device_context.device->pin(window);
    if (!uses_nccl) return;
    device_context.group =
        gpu_backend().join(*device_context.device, {ids[ranks.front()], groups.member_of(*worker),
                                                    members, config.timeout, node.stop_token()});
  };
  if (hardware.gpus[*worker].uuid.empty()) {
    device_context.device = make_cpu_device(hardware.threads[*worker], config.gpu.math);
  } else {
    node.run({open_gpu}, config.stall_timeout, "opening its GPU");
  }
  if (members > 1 && !uses_nccl) {
    device_context.group =
        make_message_collective(node, *device_context.device, ranks, config.worker_patience());
  }
  return device_context;
}

DeviceContext open_lone_device(Node& node, Rendezvous& rendezvous, const JobConfig& config,
                               const JobContext& context, const RankInfo& mine) {
  const Placement placement = workers_only(node.size());
  const std::vector<RankInfo> rank_infos = gather_rank_info(rendezvous, mine, "loading");
  JobInfo job_info;
  if (node.rank() == 0) {
    const Allotment allotment =
        allot_hardware(config, {.size = 1}, placement, node.transport().locations(), rank_infos,
                       context.unbinding_advice);
    for (const std::string& warning : allotment.warnings) context.console.warn(warning);
    for (const std::string& warning : pool_warnings(rank_infos)) context.console.warn(warning);
    job_info.hardware = allotment.hardware;
  }
  return open_device(node, rendezvous, config, placement,
                     share_job_info(rendezvous, job_info).hardware, {});
}

}  // namespace drover
