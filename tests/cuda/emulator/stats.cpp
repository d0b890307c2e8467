#include "cuda/emulator/stats.h"

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <utility>

#include "cuda/emulator/driver.h"
#include "cuda/emulator/settings.h"

namespace drover::emulator {
namespace {

void write_stats() {
  const std::lock_guard lock(driver_mutex());
  const Stats& s = stats();
  if (settings().stats_folder.empty() || s.last_device < 0) return;
  const std::string path = settings().stats_folder + '/' + std::to_string(getpid()) + ".json";
  std::ofstream file(path);
  file << R"({"uuid": ")" << uuid_text(settings().visible[s.last_device]) << '"';
  for (const auto& [key, value] : std::initializer_list<std::pair<const char*, std::uint64_t>>{
           {"mallocs", s.mallocs},
           {"launches", s.launches},
           {"graph_launches", s.graph_launches},
           {"graphs", s.graphs},
           {"node_updates", s.node_updates},
           {"kernels", s.kernels},
           {"gemms", s.gemms},
           {"convolutions", s.convolutions},
           {"longest_loop", s.longest_loop},
           {"host_waits", s.host_waits},
           {"event_waits", s.event_waits},
           {"bytes_to_device", s.bytes_to_device},
           {"bytes_to_host", s.bytes_to_host},
           {"collectives", s.collectives},
           {"early_polls", s.early_polls},
           {"pageable_async_copies", s.pageable_async_copies},
           {"side_stream_copies", s.side_stream_copies}}) {
    file << ", \"" << key << "\": " << value;
  }
  if (!(file << "}\n" << std::flush)) complain("cannot write " + path);
}

}  // namespace

Stats& stats() {
  static Stats counts;
  [[maybe_unused]] static const int registered = std::atexit(write_stats);
  return counts;
}

}  // namespace drover::emulator
