#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "drover/core/machine.h"
#include "drover/core/range.h"

namespace drover {

/// A job's share of a host that it has in common with other jobs, as a sweep's trials do.
struct ResourceShare {
  /// Its place among the jobs that see the same things.
  struct Place {
    std::size_t index = 0;
    std::size_t count = 1;

    /// With too few to go round, one that others have too.
    template <class T>
    std::vector<T> part_of(const std::vector<T>& all) const {
      if (all.size() < count) return all.empty() ? all : std::vector{all[index % all.size()]};
      const auto part = even_part(all.size(), count, index).of(std::span(all));
      return {part.begin(), part.end()};
    }
  };

  Place memory;
  Place gpus;
  Place cores;
  Place memory_cgroup;
  bool pinned = false;  ///< The process already keeps to its part of the cores.

  Machine confine(Machine machine) const {
    if (!pinned) machine.cores = cores.part_of(machine.cores);
    machine.free_memory /= static_cast<double>(memory.count);
    machine.cgroup.memory /= static_cast<double>(memory_cgroup.count);
    machine.cgroup.cores /= static_cast<double>(cores.count);
    return machine;
  }
};

}  // namespace drover
