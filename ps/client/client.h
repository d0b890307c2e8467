#pragma once

#include <optional>
#include <span>
#include <vector>

#include "drover/optim/compression.h"
#include "drover/ps/client/requests.h"
#include "drover/ps/net/sharding.h"

namespace drover {

/// A worker's access to a dense model. Make it on the service thread, and use it from one task:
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
  struct Options {
    int worker;
    Sharding sharding;
    Seconds patience = kNever;
    /// A member of a group pushes and pulls only its own part of each array.
    int member = 0;
    int members = 1;
    Compression compression;
    /// If a server would clip each push by itself, that must be done before any is held back.
    double clip_norm = 0;
    /// Unless it is 0, a push goes in slices of so many floats. The servers must expect that.
    std::size_t slice = 0;
  };

  Client(Node& node, const Options& options);

  /// The gradient is taken to come from the weights last waited for. If `weights` is not empty,
  /// the reply fills it as `pull` would.
  Ticket push(std::span<const float> gradient, Commit commit, std::span<float> weights = {});
  /// Reads the weights, once the consistency mode allows it at this worker's clock.
  Ticket pull(std::span<float> weights);
  /// Reads all the weights as they are, whatever the mode.
  Ticket peek(std::span<float> weights);

  /// Returns the push's staleness on the shard where it was greatest; 0 for a read.
  std::int64_t wait(Ticket ticket) { return requests_.wait(ticket).staleness; }
  /// Before that: until this worker's part of the weights has come, as far as an offset.
  void wait_for(Ticket ticket, std::size_t end);

  void backdate(std::int64_t version) { requests_.backdate(version); }
  Range part() const { return part_; }
  Progress progress() const { return requests_.progress(); }
  Traffic take_traffic() { return requests_.take_traffic(); }
  /// What compression has held back of this worker's part; empty without it.
  std::span<float> residual() { return compressor_ ? compressor_->residual() : std::span<float>(); }

 private:
  Ticket read(wire::Read read, std::span<float> weights, Range part);
  // Each of these is about what a shard holds of a part of the model.
  void direct(wire::ReturnAddress& address, std::span<float> weights, Range part, int shard) const;
  Slot slot_of(std::span<const float> whole, Range part, int shard) const;
  Payload compress(Range part, int shard);

  const Transport& transport_;
  Sharding sharding_;
  Range part_;
  double clip_norm_;
  std::optional<std::vector<Requests::Slice>> slices_;
  Requests requests_;
  std::optional<Compressor> compressor_;
};

}  // namespace drover
