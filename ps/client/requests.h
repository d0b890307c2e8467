#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <utility>
#include <vector>

#include "drover/optim/compression.h"
#include "drover/ps/net/mailbox.h"
#include "drover/ps/net/protocol.h"

namespace drover {

enum class Ticket : std::uint64_t {};

/// What every shard is told of a push.
struct Commit {
  std::int64_t samples;  ///< Behind the gradient, which is their mean. With 0 it is not read.
  double squared_norm;
  int round_size = 0;  ///< As in wire::Push.
};

/// Bytes of payload between a worker and the servers, through shared memory or not.
struct Traffic {
  std::int64_t pushed = 0;
  std::int64_t pulled = 0;
};

/// A worker's requests in flight, each of which goes to every shard. Make it on the service thread,
/// and use it from one task.
class Requests {
 public:
  struct Answer {
    std::int64_t staleness = 0;     ///< Of a push, on the shard where it was greatest.
    std::vector<Payload> payloads;  ///< By shard.
  };

  /// Part of one shard's share of a push.
  struct Slice {
    int shard;
    Range range;  ///< Within the shard.
  };

  /// `replies` is how the servers write the weights that are read to train.
  Requests(Node& node, int worker, std::vector<int> ranks, Seconds patience,
           Compression::Kind replies = Compression::Kind::none);

  int shards() const { return static_cast<int>(ranks_.size()); }
  /// This worker's pushes so far.
  std::int64_t clock() const { return clock_; }

  /// The address's ticket and read are filled in, and for a push its clock. A push's gradient is
  /// taken to come from the weights last waited for. `fill(shard, address)` returns the payload.
  template <class Fill>
  Ticket push(Commit commit, wire::Read read, const Fill& fill) {
    ++clock_;
    return send(read, clock_, fill, [&](int shard, const wire::ReturnAddress& address) {
      return push_to(shard, commit, address);
    });
  }
  /// Likewise, where `fill(slice, address)` returns each slice's payload.
  template <class Fill>
  Ticket push(Commit commit, wire::Read read, std::span<const Slice> slices, const Fill& fill) {
    Request& request = open(read);
    const wire::ReturnAddress plain{static_cast<std::uint64_t>(request.ticket), ++clock_,
                                    wire::Read::nothing};
    for (const Slice& slice : slices) {
      wire::ReturnAddress address = plain;
      address.read = read;
      Payload payload = fill(slice, address);
      traffic_.pushed += std::ssize(payload.bytes());
      if (read != wire::Read::nothing) ++request.shards[slice.shard].replies_due;
      node_.send(ranks_[slice.shard],
                 wire::Slice{push_to(slice.shard, commit, address), slice.range},
                 std::move(payload));
    }
    for (int shard = 0; shard < shards(); ++shard)
      node_.send(ranks_[shard], push_to(shard, commit, plain));
    return request.ticket;
  }
  template <class Fill>
  Ticket pull(wire::Read read, std::int64_t clock, const Fill& fill) {
    return send(read, clock, fill, [&](int, const wire::ReturnAddress& address) {
      return wire::Pull{worker_, address};
    });
  }

  /// Has pushes count as taken from the weights at `version`, until others are waited for.
  void backdate(std::int64_t version) { versions_.assign(versions_.size(), version); }

  /// The answer lasts until the next request.
  const Answer& wait(Ticket ticket);
  /// Before that: until a shard has sent the first `floats` of the weights asked of it.
  void wait_for(Ticket ticket, int shard, std::size_t floats);

  /// Of the first shard, when the weights last waited for were read.
  Progress progress() const { return progress_; }
  /// Since the last call, and without what was read as it is.
  Traffic take_traffic() { return std::exchange(traffic_, {}); }

 private:
  struct FromShard {
    int replies_due = 1;
    std::size_t floats = 0;  // Of weights, which come in order.
    Progress progress;
  };
  struct Request {
    Ticket ticket{};
    bool open = false;
    wire::Read read{};
    std::int64_t bytes = 0;  // Of its replies so far.
    Answer answer;
    std::vector<FromShard> shards;
  };

  template <class Fill, class Body>
  Ticket send(wire::Read read, std::int64_t clock, const Fill& fill, const Body& body) {
    const Ticket ticket = open(read).ticket;
    for (int shard = 0; shard < shards(); ++shard) {
      wire::ReturnAddress address{static_cast<std::uint64_t>(ticket), clock, read};
      Payload payload = fill(shard, address);
      if (read != wire::Read::as_is) traffic_.pushed += std::ssize(payload.bytes());
      node_.send(ranks_[shard], body(shard, address), std::move(payload));
    }
    return ticket;
  }
  wire::Push push_to(int shard, Commit commit, const wire::ReturnAddress& address) const {
    return {worker_,          commit.samples, commit.squared_norm,
            versions_[shard], address,        commit.round_size};
  }
  /// Takes one reply, of any request, or blames the shard.
  void receive(int awaited_shard, Seconds deadline);
  Request& open(wire::Read read);
  Request& find(Ticket ticket);

  Node& node_;
  int worker_;
  std::vector<int> ranks_;
  Seconds patience_;
  Compression::Kind reply_coding_;
  Mailbox replies_;
  std::int64_t clock_ = 0;
  std::uint64_t tickets_issued_ = 0;
  std::deque<Request> requests_;        // Closed ones are reused.
  std::vector<std::int64_t> versions_;  // Of the weights last waited for, by shard.
  Progress progress_;
  Traffic traffic_;
};

}  // namespace drover
