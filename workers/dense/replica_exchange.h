#pragma once

#include <memory>
#include <span>

#include "drover/core/collective.h"
#include "drover/ps/node.h"
#include "drover/ps/shard.h"
#include "drover/workers/dense/exchange.h"

namespace drover {

/// Keeps the whole model and its optimizer on the worker's own device, so that a step never waits
/// for the host. In a group, every member applies the same sum to its own replica.
///
/// It loads and saves as a server does, which the coordinator asks only of an idle worker. Make it
/// on the service thread.
class ReplicaExchange final : public Exchange, Role {
 public:
  /// `window` holds one gradient. `group` is null for a worker that is alone.
  ReplicaExchange(Node& node, Device& device, std::span<float> window, int worker,
                  const Learning& learning, std::unique_ptr<Collective> group);

  ConstFloats weights() const override { return shard_.weights(); }
  Floats gradient() const override { return gradient_.on_device(); }

  Progress progress() const override { return shard_.progress(); }
  void pull() override {}
  void offer(Range bucket) override;
  void push(std::int64_t samples, bool more) override;
  std::int64_t await() override { return 0; }
  void peek() override {}
  std::optional<Rejection> rejection() override;

 private:
  void handle(Message message) override;

  Node& node_;
  Device& device_;
  int worker_;
  double clip_norm_;
  Shard shard_;
  Mirror<float> gradient_;
  DeviceArray<double> squared_norm_;
  DeviceArray<Verdict> verdict_;
  Node::Hosting hosting_;
  std::unique_ptr<Collective> group_;  // Last: until NCCL has ended, freeing memory may block.
};

}  // namespace drover
