#include "drover/ps/client/publisher.h"

#include <fmt/format.h>

#include <utility>

#include "drover/ps/net/protocol.h"

namespace drover {

Publisher::Publisher(Node& node, std::span<float> window, Options options)
    : node_(node),
      window_(window),
      options_(std::move(options)),
      replies_(node, Channel::publisher) {}

void Publisher::fetch(const Shard& replica, Lane& lane) {
  for (int shard = options_.member; shard < options_.sharding.shards(); shard += options_.members) {
    const Range range = options_.sharding.range_of(shard);
    lane.download(range.of(replica.weights()), range.of(window_));
  }
}

void Publisher::publish(Progress progress) {
  const Sharding& sharding = options_.sharding;
  const Transport& transport = node_.transport();
  for (int shard = options_.member; shard < sharding.shards(); shard += options_.members) {
    const Range range = sharding.range_of(shard);
    node_.send(sharding.rank_of(shard), wire::Assign{progress},
               transport.payload_for(transport.slot_of(std::as_bytes(range.of(window_)))));
    awaited_.push_back(shard);
  }
}

void Publisher::wait() {
  const Seconds deadline = node_.clock().now() + options_.patience;
  while (!awaited_.empty()) {
    const std::optional<Message> reply = replies_.receive(deadline);
    if (!reply) {
      throw node_.overdue(options_.sharding.rank_of(static_cast<int>(awaited_.front())),
                          "taking new weights", options_.patience);
    }
    std::erase(awaited_, reply->as<wire::Assigned>().shard);
  }
}

}  // namespace drover
