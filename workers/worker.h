#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "drover/ps/client.h"
#include "drover/workers/data/source.h"
#include "drover/workers/feeder.h"
#include "drover/workers/itinerary.h"
#include "drover/workers/nn/network.h"
#include "drover/workers/orders.h"

namespace drover {

/// The supervised training loop. Make it on the service thread, and `run` it in a task.
class Worker {
 public:
  struct Options {
    Client::Options client;
    Problem problem;
    Architecture architecture;
    Itinerary itinerary;
    std::uint64_t seed;
    Seconds report_period;
  };

  /// The window must hold the weights and their gradient.
  static std::size_t window_bytes(const Sharding& sharding) {
    return 2 * sharding.size() * sizeof(float);
  }
  /// The most rows that go through the network at once.
  static std::size_t max_rows(const Itinerary& itinerary);

  Worker(Node& node, Device& device, std::span<std::byte> window, Splits data, Options options);

  /// Follows the coordinator's orders until it is dismissed.
  void run();

 private:
  void train();
  Batch batch_for(std::int64_t push);
  Client::Commit differentiate(const Batch& batch, std::int64_t push);
  void await(Client::Ticket ticket);
  void report();
  void evaluate(wire::Evaluate order);
  Score score(Feeder& feeder, bool one_batch = false);

  Node& node_;
  Device& device_;
  Options options_;
  Mailbox orders_;
  Client client_;
  Network network_;
  Feeder train_;
  std::optional<Feeder> test_;
  Mirror<float> weights_;
  Mirror<float> gradient_;

  wire::Grant grant_{};
  wire::Report report_{};
  Seconds report_start_ = 0;
};

}  // namespace drover
