#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "drover/jobs/resources/rank_info.h"
#include "drover/jobs/tasks/tasks_config.h"

namespace drover::tasks {

/// What a host offers. Its first rank is its agent, and the others only lend their cores.
struct HostInfo {
  std::string name;
  int agent_rank = 0;
  std::vector<int> cores;
  int cpus = 1;
  std::vector<std::string> gpus;  ///< UUIDs.
  std::uint64_t store_bytes = 0;
};

/// Rank 0's comes first.
std::vector<HostInfo> describe_hosts(const TasksConfig& config, const std::vector<Location>& ranks,
                                     const std::vector<RankInfo>& rank_infos);

/// What a task asks for, in thousandths.
struct Need {
  static constexpr std::int32_t kWhole = 1000;

  std::int32_t cpus = 0;
  std::int32_t gpus = 0;  ///< Part of one, or some whole ones.

  auto operator<=>(const Need&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// What is left of a host.
class FreeResources {
 public:
  explicit FreeResources(const HostInfo& host)
      : cpus_(host.cpus * Need::kWhole), gpus_(host.gpus.size(), Need::kWhole) {}

  /// Tasks that go on after a wait can take it below 0.
  std::int32_t cpus() const { return cpus_; }
  /// The places of the GPUs that would meet a need; nothing if it does not fit now.
  std::optional<std::vector<int>> fit(Need need) const;

  // A `sign` of -1 takes them, and 1 gives them back.
  void add_cpus(Need need, int sign) { cpus_ += sign * need.cpus; }
  void add_gpus(Need need, const std::vector<int>& places, int sign);

 private:
  std::int32_t cpus_;
  std::vector<std::int32_t> gpus_;
};

}  // namespace drover::tasks
