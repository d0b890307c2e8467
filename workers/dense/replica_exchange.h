#pragma once

#include <memory>
#include <span>
#include <utility>

#include "drover/ps/net/node.h"
#include "drover/ps/server/shard_keeping.h"
#include "drover/workers/dense/replica.h"
#include "drover/workers/exchange.h"

namespace drover {

/// Trains a Replica. It loads and saves as a server does, which the coordinator asks only of an
/// idle worker. Make it on the service thread.
class ReplicaExchange final : public Exchange, Role {
 public:
  ReplicaExchange(Node& node, Device& device, std::span<float> window, int worker,
                  const Learning& learning, std::unique_ptr<Collective> group)
      : node_(node),
        device_(device),
        worker_(worker),
        replica_(device, window, learning, std::move(group)),
        hosting_(node, Channel::server, *this) {}

  ConstFloats weights() const override { return replica_.shard().weights(); }
  Floats gradient() const override { return replica_.gradient(); }
  Progress progress() const override { return replica_.shard().progress(); }

  void pull() override {}
  void offer(Range bucket) override { replica_.offer(bucket); }
  void push(std::int64_t samples, bool /*more*/) override {
    if (samples == 0) return;
    replica_.reduce();
    replica_.apply(samples);
    device_.submit();
  }
  std::int64_t await() override { return 0; }
  void peek() override {}

  std::optional<Rejection> rejection() override {
    const std::optional<std::int64_t> step = replica_.rejected_step();
    if (!step) return std::nullopt;
    return Rejection{*step, progress().steps - *step};
  }

 private:
  void handle(Message message) override { load_or_save(node_, replica_.shard(), worker_, message); }

  Node& node_;
  Device& device_;
  int worker_;
  Replica replica_;
  Node::Hosting hosting_;
};

}  // namespace drover
