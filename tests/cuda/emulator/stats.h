#pragma once

#include <cstdint>

namespace drover::emulator {

/// What this process asked of its GPUs. At exit it goes to EMULATED_STATS/<pid>.json.
struct Stats {
  int last_device = -1;
  std::uint64_t mallocs = 0;
  std::uint64_t launches = 0;  ///< Of a kernel, a library's call, a memset or a whole graph.
  std::uint64_t graph_launches = 0;
  std::uint64_t graphs = 0;
  std::uint64_t node_updates = 0;
  // These three count what was in graphs too.
  std::uint64_t kernels = 0;
  std::uint64_t gemms = 0;
  std::uint64_t convolutions = 0;
  /// The most times that a kernel's thread passed one place in its code, without waiting for
  /// others.
  std::uint64_t longest_loop = 0;
  /// Waits for a stream that was given work since the last one. A polling loop is one wait.
  std::uint64_t host_waits = 0;
  std::uint64_t event_waits = 0;
  std::uint64_t bytes_to_device = 0;
  std::uint64_t bytes_to_host = 0;
  std::uint64_t collectives = 0;            ///< A group of calls is one.
  std::uint64_t early_polls = 0;            ///< Of a collective whose thread had not yet run.
  std::uint64_t pageable_async_copies = 0;  ///< They block.
  std::uint64_t side_stream_copies = 0;     ///< On streams that never ran a kernel or a product.
};

Stats& stats();

}  // namespace drover::emulator
