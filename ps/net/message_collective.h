#pragma once

#include <memory>
#include <vector>

#include "drover/core/collective.h"
#include "drover/ps/net/node.h"

namespace drover {

/// A Collective over the job's transport: for CPUs, and for GPUs that cannot use NCCL. `ranks` are
/// the members', this one included. Make it on the service thread, and use it from one task.
std::unique_ptr<Collective> make_message_collective(Node& node, Device& device,
                                                    std::vector<int> ranks, Seconds patience);

}  // namespace drover
