#include "drover/ps/client/requests.h"

#include <fmt/format.h>

#include <algorithm>

namespace drover {

Requests::Requests(Node& node, int worker, std::vector<int> ranks, Seconds patience)
    : node_(node),
      worker_(worker),
      ranks_(std::move(ranks)),
      patience_(patience),
      replies_(node, Channel::client),
      versions_(ranks_.size()) {}

const Requests::Answer& Requests::wait(Ticket ticket) {
  Request& awaited = find(ticket);
  const Seconds deadline = node_.clock().now() + patience_;
  while (awaited.replies_due > 0) {
    std::optional<Message> message = replies_.receive(deadline);
    if (!message) {
      const auto late =
          std::ranges::find(awaited.progress, -1, &Progress::steps) - awaited.progress.begin();
      throw Error(
          fmt::format("worker {} waited {:g} s for server {} ({}); if steps take that long, raise "
                      "--stall-timeout",
                      worker_, patience_, late, node_.transport().describe(ranks_[late])));
    }
    const auto reply = message->as<wire::Reply>();
    Request& request = find(Ticket{reply.ticket});
    request.progress.at(reply.shard) = reply.progress;
    request.answer.staleness = std::max(request.answer.staleness, reply.staleness);
    request.answer.payloads[reply.shard] = std::move(message->payload);
    --request.replies_due;
  }

  awaited.open = false;
  if (awaited.read == wire::Read::to_train) {
    progress_ = awaited.progress.front();
    std::ranges::transform(awaited.progress, versions_.begin(), &Progress::steps);
    for (const Payload& payload : awaited.answer.payloads) {
      traffic_.pulled += std::ssize(payload.bytes());
    }
  }
  return awaited.answer;
}

Ticket Requests::open(wire::Read read) {
  const auto closed = std::ranges::find(requests_, false, &Request::open);
  Request& request = closed == requests_.end() ? requests_.emplace_back() : *closed;
  request.ticket = Ticket{++tickets_issued_};
  request.open = true;
  request.read = read;
  request.replies_due = shards();
  request.answer.staleness = 0;
  request.answer.payloads.clear();
  request.answer.payloads.resize(shards());
  request.progress.assign(shards(), {.steps = -1});
  return request.ticket;
}

Requests::Request& Requests::find(Ticket ticket) {
  for (Request& request : requests_) {
    if (request.open && request.ticket == ticket) return request;
  }
  throw Error(fmt::format("ticket {} is not in flight", static_cast<std::uint64_t>(ticket)));
}

}  // namespace drover
