#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "drover/ps/mailbox.h"
#include "drover/ps/protocol.h"
#include "drover/ps/sharding.h"

namespace drover {

/// A worker's access to the model. Make it on the service thread, and use it from one task:
///
///   client.wait(client.pull(weights));
///   while (training) {
///     compute(weights, gradient);
///     const Ticket ticket = client.push(gradient, commit, weights);
///     load_next_batch();
///     client.wait(ticket);  // `weights` are fresh, and `gradient` is free again.
///   }
///
/// Arrays are Sharding::size() floats in this rank's window, and belong to the request until its
/// ticket has been waited for. Any number of requests may be in flight, on different arrays.
class Client {
 public:
  enum class Ticket : std::uint64_t {};

  struct Commit {
    std::int64_t samples;  ///< Behind the gradient, which is their mean. With 0 it is not read.
    double squared_norm;
  };

  struct Options {
    int worker;
    Sharding sharding;
    Seconds patience = kNever;
    /// A member of a group pushes and pulls only its own part of each array.
    int member = 0;
    int members = 1;
  };

  Client(Node& node, Options options);

  /// The gradient is taken to come from the weights last waited for. If `weights` is not empty,
  /// the reply fills it as `pull` would.
  Ticket push(std::span<const float> gradient, Commit commit, std::span<float> weights = {});
  /// Reads the weights, once the consistency mode allows it at this worker's clock.
  Ticket pull(std::span<float> weights);
  /// Reads all the weights as they are, whatever the mode.
  Ticket peek(std::span<float> weights);
  /// Returns the push's staleness on the shard where it was greatest; 0 for a read.
  std::int64_t wait(Ticket ticket);

  Range part() const { return part_; }
  /// Of the first shard, when the weights last waited for were read.
  std::int64_t version() const { return versions_.front(); }

 private:
  struct Request {
    Ticket ticket{};
    bool open = false;
    bool reads = false;
    int replies_due = 0;
    std::int64_t staleness = 0;
    std::vector<std::int64_t> versions;  // By shard; -1 until it replies.
  };

  Ticket begin(bool reads);
  Ticket read(std::span<float> weights, Range part, std::int64_t clock);
  wire::ReturnAddress address(Ticket ticket, std::int64_t clock, std::span<float> weights,
                              Range part, int shard) const;
  Slot slice(std::span<const float> whole, Range part, int shard) const;
  Request& find(Ticket ticket);

  Node& node_;
  Options options_;
  Range part_;
  Mailbox replies_;
  std::int64_t clock_ = 0;
  std::uint64_t tickets_issued_ = 0;
  std::vector<Request> requests_;       // Closed ones are reused.
  std::vector<std::int64_t> versions_;  // Of the weights last waited for, by shard.
};

}  // namespace drover
