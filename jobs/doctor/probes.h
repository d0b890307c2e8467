#pragma once

#include <span>

#include "drover/jobs/resources/device_context.h"

// Small pieces of a real job. Each throws if its result is wrong.
namespace drover {

inline constexpr std::size_t kProbeFloats = std::size_t{1} << 20U;

/// Every rank calls these two on its service thread, with a window of 2 * kProbeFloats. They return
/// the seconds for one exchange of kProbeFloats.
Seconds time_allreduce(Node& node, DeviceContext& device_context, std::span<float> window,
                       Seconds patience);
/// All ranks push at once, to a server on rank 0.
Seconds time_push_and_pull(Node& node, Rendezvous& rendezvous, std::span<float> window,
                           Seconds patience);

/// The same allreduce through a communicator of one, for a job of one rank that has a GPU.
void check_lone_nccl(Node& node, DeviceContext& device_context, std::span<float> window,
                     Seconds patience);

/// Trains a conv net and a sparse model for a few steps, here and on the CPU. Returns how far apart
/// the weights end, as a share of how far they moved.
double disagreement_with_cpu(Device& device);

}  // namespace drover
