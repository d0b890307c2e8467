#include "drover/ps/client.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drover/core/collective.h"

namespace drover {

Client::Client(Node& node, Options options)
    : node_(node),
      options_(std::move(options)),
      part_(part_of_member(options_.sharding.size(), options_.members, options_.member)),
      replies_(node, Channel::client),
      versions_(options_.sharding.shards()) {}

Client::Ticket Client::push(std::span<const float> gradient, Commit commit,
                            std::span<float> weights) {
  const Ticket ticket = begin(!weights.empty());
  ++clock_;
  for (int shard = 0; shard < options_.sharding.shards(); ++shard) {
    const wire::Push push{options_.worker, commit.samples, commit.squared_norm, versions_[shard],
                          address(ticket, clock_, weights, part_, shard)};
    node_.send(
        options_.sharding.rank_of(shard), push,
        node_.transport().payload_for(commit.samples > 0 ? slice(gradient, part_, shard) : Slot{}));
  }
  return ticket;
}

Client::Ticket Client::pull(std::span<float> weights) {
  return read(weights, part_, clock_);
}

Client::Ticket Client::peek(std::span<float> weights) {
  return read(weights, {0, weights.size()}, 0);
}

Client::Ticket Client::read(std::span<float> weights, Range part, std::int64_t clock) {
  const Ticket ticket = begin(true);
  for (int shard = 0; shard < options_.sharding.shards(); ++shard) {
    node_.send(options_.sharding.rank_of(shard),
               wire::Pull{address(ticket, clock, weights, part, shard)});
  }
  return ticket;
}

std::int64_t Client::wait(Ticket ticket) {
  Request& awaited = find(ticket);
  const Seconds deadline = node_.clock().now() + options_.patience;
  while (awaited.replies_due > 0) {
    const std::optional<Message> message = replies_.receive(deadline);
    if (!message) {
      const auto late = std::ranges::find(awaited.versions, -1) - awaited.versions.begin();
      throw Error(fmt::format(
          "worker {} waited {:g} s for server {} ({}); if steps take that long, raise "
          "--stall-timeout",
          options_.worker, options_.patience, late,
          node_.transport().describe(options_.sharding.rank_of(static_cast<int>(late)))));
    }
    const auto reply = message->as<wire::Reply>();
    Request& request = find(Ticket{reply.ticket});
    request.versions.at(reply.shard) = reply.version;
    request.staleness = std::max(request.staleness, reply.staleness);
    --request.replies_due;
  }
  awaited.open = false;
  if (awaited.reads) versions_ = awaited.versions;
  return awaited.staleness;
}

Client::Ticket Client::begin(bool reads) {
  const auto closed = std::ranges::find(requests_, false, &Request::open);
  Request& request = closed == requests_.end() ? requests_.emplace_back() : *closed;
  request.ticket = Ticket{++tickets_issued_};
  request.open = true;
  request.reads = reads;
  request.replies_due = options_.sharding.shards();
  request.staleness = 0;
  request.versions.assign(options_.sharding.shards(), -1);
  return request.ticket;
}

wire::ReturnAddress Client::address(Ticket ticket, std::int64_t clock, std::span<float> weights,
                                    Range part, int shard) const {
  const Range range = options_.sharding.range_of(shard);
  return {static_cast<std::uint64_t>(ticket), clock,
          weights.empty() ? Slot{} : slice(weights, part, shard),
          range.overlap(part).begin - range.begin};
}

Slot Client::slice(std::span<const float> whole, Range part, int shard) const {
  if (whole.size() != options_.sharding.size()) {
    throw Error(fmt::format("an array of {} floats was given for a model of {}", whole.size(),
                            options_.sharding.size()));
  }
  return node_.transport().slot_of(
      std::as_bytes(options_.sharding.range_of(shard).overlap(part).of(whole)));
}

Client::Request& Client::find(Ticket ticket) {
  for (Request& request : requests_) {
    if (request.open && request.ticket == ticket) return request;
  }
  throw Error(fmt::format("ticket {} is not in flight", static_cast<std::uint64_t>(ticket)));
}

}  // namespace drover
