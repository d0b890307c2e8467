#pragma once

#include "drover/jobs/checkpoint/shard_checkpointer.h"
#include "drover/jobs/train/plan.h"
#include "drover/ps/server/server.h"

namespace drover {

/// One shard of the plan's model. Make it on the service thread.
class ServerRole {
 public:
  ServerRole(Node& node, const Plan& plan, int shard);

 private:
  ShardCheckpointer::Stores stores_;
  Server server_;
  ShardCheckpointer checkpointer_;
};

}  // namespace drover
