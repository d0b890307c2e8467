#pragma once

#include <cstdint>

#include "drover/core/registry.h"

namespace drover {

enum class Sync : std::uint8_t {
  async,      ///< Each push is applied as it comes, and nobody waits.
  ssp,        ///< Likewise, but no worker reads while it is more than a bound ahead of the slowest.
  bsp,        ///< One push from every worker makes one update.
  allreduce,  ///< Likewise with no servers: every worker applies the sum to its own replica.
};

inline bool in_rounds(Sync sync) {
  return sync == Sync::bsp || sync == Sync::allreduce;
}

inline const Registry<Sync>& sync_modes() {
  static const Registry<Sync> registry("mode", {{"async", Sync::async},
                                                {"ssp", Sync::ssp},
                                                {"bsp", Sync::bsp},
                                                {"allreduce", Sync::allreduce}});
  return registry;
}

struct Consistency {
  Sync sync = Sync::async;
  std::int64_t max_staleness = 3;  ///< The bound of `ssp`, in clocks.

  /// Whether a worker at `clock` may read a shard that has every worker's first `slowest` pushes.
  bool may_read(std::int64_t clock, std::int64_t slowest) const {
    return sync == Sync::async || clock - slowest <= (sync == Sync::ssp ? max_staleness : 0);
  }
};

}  // namespace drover
