#pragma once

#include <span>
#include <vector>

#include "drover/ps/net/mailbox.h"
#include "drover/ps/net/sharding.h"
#include "drover/ps/server/shard.h"

namespace drover {

/// Copies a replica's weights to the servers, for clients to pull. Replicas that are equal share
/// the work, shard by shard. Make it on the service thread, and use it from one task.
class Publisher {
 public:
  struct Options {
    Sharding sharding;
    int member = 0;
    int members = 1;
    Seconds patience = kNever;
  };

  /// `window` holds one copy of the weights.
  Publisher(Node& node, std::span<float> window, Options options);

  /// Call `wait` first, and `publish` once the lane has finished.
  void fetch(const Shard& replica, Lane& lane);
  void publish(Progress progress);
  /// Until the servers have what was last published.
  void wait();

 private:
  Node& node_;
  std::span<float> window_;
  Options options_;
  Mailbox replies_;
  std::vector<std::int64_t> awaited_;  // Shards.
};

}  // namespace drover
