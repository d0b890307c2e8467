#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "drover/ps/net/transport.h"

namespace drover {

/// Ranks inside one process, for tests and models. It works with either Clock.
class MemoryNetwork : Immovable {
 public:
  /// How long a message takes; kNever loses it, and all that follow on the same link.
  /// `bytes` is 0 for a payload that travels by address. Calls are serialised.
  using Delay = std::function<Seconds(int from, int to, std::size_t bytes)>;

  struct Options {
    int ranks = 1;
    int ranks_per_host = 1;  ///< Ranks of one host map each other's windows.
    Delay delay;             ///< Empty for none.
  };

  MemoryNetwork(Clock& clock, Options options);
  ~MemoryNetwork();

  Transport& transport(int rank);

 private:
  class Port;

  Clock& clock_;
  Options options_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Port>> ports_;
};

}  // namespace drover
