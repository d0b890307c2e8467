#include "drover/ps/client/requests.h"

#include <fmt/format.h>

#include <algorithm>

namespace drover {

Requests::Requests(Node& node, int worker, std::vector<int> ranks, Seconds patience,
                   Compression::Kind replies)
    : node_(node),
      worker_(worker),
      ranks_(std::move(ranks)),
      patience_(patience),
      reply_coding_(replies),
      replies_(node, Channel::client),
      versions_(ranks_.size()) {}

const Requests::Answer& Requests::wait(Ticket ticket) {
  Request& awaited = find(ticket);
  const Seconds deadline = node_.clock().now() + patience_;
  for (int shard = 0; shard < shards(); ++shard) {
    while (awaited.shards[shard].replies_due > 0) receive(shard, deadline);
  }
  awaited.open = false;
  if (awaited.read == wire::Read::to_train) {
    traffic_.pulled += awaited.bytes;
    progress_ = awaited.shards.front().progress;
    std::ranges::transform(awaited.shards, versions_.begin(),
                           [](const FromShard& from) { return from.progress.steps; });
  }
  return awaited.answer;
}

void Requests::wait_for(Ticket ticket, int shard, std::size_t floats) {
  const FromShard& from = find(ticket).shards.at(shard);
  const Seconds deadline = node_.clock().now() + patience_;
  while (from.floats < floats && from.replies_due > 0) receive(shard, deadline);
}

void Requests::receive(int awaited_shard, Seconds deadline) {
  std::optional<Message> message = replies_.receive(deadline);
  if (!message) {
    throw Error(fmt::format(
        "worker {} waited {:g} s for server {} ({}); if steps take that long, raise "
        "--stall-timeout",
        worker_, patience_, awaited_shard, node_.transport().describe(ranks_[awaited_shard])));
  }
  const auto reply = message->as<wire::Reply>();
  Request& request = find(Ticket{reply.ticket});
  FromShard& from = request.shards.at(reply.shard);
  from = {from.replies_due - 1, from.floats + reply.weights.bytes / sizeof(float), reply.progress};
  request.bytes += std::ssize(message->payload.bytes());
  if (reply.weights.exists() && !message->payload.slot().exists()) {
    const std::span<float> weights = node_.transport().payload_for(reply.weights).as<float>();
    std::ranges::fill(weights, 0.0F);
    add_decompressed({reply_coding_}, message->payload.bytes(), 1, weights);
  }
  request.answer.staleness = std::max(request.answer.staleness, reply.staleness);
  request.answer.payloads[reply.shard] = std::move(message->payload);
}

Requests::Request& Requests::open(wire::Read read) {
  const auto closed = std::ranges::find(requests_, false, &Request::open);
  Request& request = closed == requests_.end() ? requests_.emplace_back() : *closed;
  request.ticket = Ticket{++tickets_issued_};
  request.open = true;
  request.read = read;
  request.bytes = 0;
  request.answer.staleness = 0;
  request.answer.payloads.clear();
  request.answer.payloads.resize(shards());
  request.shards.assign(shards(), {});
  return request;
}

Requests::Request& Requests::find(Ticket ticket) {
  for (Request& request : requests_) {
    if (request.open && request.ticket == ticket) return request;
  }
  throw Error(fmt::format("ticket {} is not in flight", static_cast<std::uint64_t>(ticket)));
}

}  // namespace drover
