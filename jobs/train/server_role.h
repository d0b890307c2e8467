#pragma once

#include <memory>

#include "drover/jobs/train/plan.h"
#include "drover/ps/server/server.h"

namespace drover {

/// The server of one shard, as the plan has it. Make it on the service thread.
std::unique_ptr<Server> make_server(Node& node, const Plan& plan, int shard);

}  // namespace drover
