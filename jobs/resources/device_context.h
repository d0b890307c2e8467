#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "drover/core/collective.h"
#include "drover/jobs/resources/rank_info.h"
#include "drover/jobs/runtime/config.h"
#include "drover/jobs/runtime/job_context.h"
#include "drover/ps/net/rendezvous.h"

namespace drover {

/// A worker's device, and its link to the rest of its group.
struct DeviceContext {
  std::unique_ptr<Device> device;
  Device::Memory pinned_window;
  std::unique_ptr<Collective> group;  ///< Null for a worker that is alone.
};

/// Every rank calls it, on its service thread; one that is not a worker gets an empty result.
/// The window is pinned, unless NCCL or a lone `replicated` worker keeps everything on the device.
DeviceContext open_device(Node& node, Rendezvous& rendezvous, const JobConfig& config,
                          const Placement& placement, const Hardware& hardware,
                          std::span<std::byte> window, bool replicated = false);

/// Likewise for a job in which every rank computes by itself. It shares out the hardware first.
DeviceContext open_lone_device(Node& node, Rendezvous& rendezvous, const JobConfig& config,
                               const JobContext& context, const RankInfo& mine);

}  // namespace drover
