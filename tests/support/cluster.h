#pragma once

#include <cmath>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "drover/core/random.h"
#include "drover/ps/net/node.h"

#include "simulation/memory_transport.h"

namespace drover::test {

inline std::string text_of(const std::optional<Error>& error) {
  return error ? error->what() : "";
}

/// Heavy-tailed delays, from 10 microseconds to 0.1 s.
inline MemoryNetwork::Delay seeded_delays(std::uint64_t seed) {
  return [random = Random(seed)](int, int, std::size_t) mutable {
    return 1e-5 * std::pow(1e4, random.uniform());
  };
}

/// Those delays, until each of `victims` is cut off within `span` seconds of `start()`. Its links
/// fail at slightly different times, so that a push may reach some servers and not others.
inline MemoryNetwork::Delay seeded_losses(std::uint64_t seed, Clock& clock,
                                          const std::vector<int>& victims,
                                          const std::function<Seconds()>& start, Seconds span) {
  return [=, &clock, delay = seeded_delays(seed)](int from, int to, std::size_t bytes) {
    for (const int victim : victims) {
      if (from != victim && to != victim) continue;
      const Seconds end =
          start() + span * Random(stream_key(seed, Purpose::simulation, victim)).uniform() +
          0.2 * Random(stream_key(seed, Purpose::simulation, from, 1 + to)).uniform();
      if (clock.now() > end) return kNever;
    }
    return delay(from, to, bytes);
  };
}

/// Runs body(transport) as every rank of a network.
inline void on_every_rank(Clock& clock, const MemoryNetwork::Options& options,
                          const std::function<void(Transport&)>& body) {
  MemoryNetwork network(clock, options);
  std::vector<std::unique_ptr<Task>> ranks;
  ranks.reserve(options.ranks);
  for (int rank = 0; rank < options.ranks; ++rank) {
    ranks.push_back(clock.spawn([&, rank] { body(network.transport(rank)); }));
  }
}

/// Runs body(node) as every rank of a job, and returns the error that each ended with.
inline std::vector<std::optional<Error>> run_nodes(Clock& clock,
                                                   const MemoryNetwork::Options& options,
                                                   const std::function<void(Node&)>& body,
                                                   const NodeOptions& node_options = {}) {
  std::vector<std::optional<Error>> errors(options.ranks);
  on_every_rank(clock, options, [&](Transport& transport) {
    Node node(transport, clock, node_options);
    errors[transport.rank()] = node.conduct([&] { body(node); });
  });
  return errors;
}

}  // namespace drover::test
