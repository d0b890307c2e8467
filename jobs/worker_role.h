#pragma once

#include <memory>
#include <span>

#include "drover/jobs/plan.h"
#include "drover/jobs/station.h"
#include "drover/ps/table/table_client.h"
#include "drover/workers/worker.h"

namespace drover {

/// A worker, with all that the plan says it needs. Make it on the service thread.
class WorkerRole : Immovable {
 public:
  static std::size_t window_bytes(const Plan& plan);

  WorkerRole(Node& node, const Plan& plan, int worker, Station station, std::span<std::byte> window,
             Splits data);

  void run() { worker_.run(); }

 private:
  Station station_;
  std::unique_ptr<TableClient> table_client_;
  std::unique_ptr<Stash> stash_;
  std::unique_ptr<Learner> learner_;
  Worker worker_;
};

}  // namespace drover
