#pragma once

#include <memory>
#include <optional>
#include <span>

#include "drover/jobs/resources/device_context.h"
#include "drover/jobs/train/plan.h"
#include "drover/ps/client/table_client.h"
#include "drover/workers/dense/dense_trainer.h"
#include "drover/workers/worker.h"

namespace drover {

/// A worker, with all that the plan says it needs. Make it on the service thread.
class WorkerRole : Immovable {
 public:
  static std::size_t window_bytes(const Plan& plan);

  /// `memory` is the bytes that it had for loading `data`.
  WorkerRole(Node& node, const Plan& plan, int worker, DeviceContext device_context,
             std::span<std::byte> window, SharedSplits data, double memory);

  /// For k-means, in a task.
  std::vector<float> choose_first_centres(Peers& peers);
  void run();

 private:
  void make_trainer(SharedSplits data, const std::vector<BatchSchedule>& batch_schedules);
  Trainer& take_over(std::span<const int> lost);

  Node& node_;
  const Plan& plan_;
  int number_;
  DeviceContext device_context_;
  Collective* group_ = device_context_.group.get();  // The exchange comes to own it.
  double memory_;
  std::unique_ptr<TableClient> table_client_;
  std::unique_ptr<Exchange> exchange_;  // While no learner has it.
  std::unique_ptr<PendingUpdates> pending_;
  std::unique_ptr<Trainer> trainer_;
  std::optional<Worker> worker_;
};

}  // namespace drover
