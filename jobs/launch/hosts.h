#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "drover/jobs/launch/launch_flags.h"

namespace drover {

struct Host {
  std::string name;  ///< Empty to leave the ranks' places to the launcher.
  std::int64_t ranks;

  bool operator==(const Host&) const = default;
};

using Hosts = std::vector<Host>;

std::int64_t count_ranks(const Hosts& hosts);

/// The hosts that a job may use, and which of them run its ranks.
class HostPool {
 public:
  /// Returns those of some hosts that answer.
  using Probe = std::function<std::set<std::string>(const std::vector<std::string>& names)>;

  /// From the flags, or else from Slurm's allocation.
  explicit HostPool(const LaunchConfig& config);

  const Hosts& in_use() const { return in_use_; }
  /// Whether that is as Slurm itself would lay the ranks out.
  bool as_allocated() const { return allocated_ && in_use_ == wanted_; }
  bool as_in_hostfile() const { return in_hostfile_ && in_use_ == wanted_; }
  bool has_all() const { return in_use_.size() == wanted_.size(); }
  bool has_enough() const { return count_ranks(in_use_) >= min_ranks_; }

  /// Gives the places of hosts that are silent to others. Returns the silent ones.
  std::vector<std::string> review(const Probe& probe);

 private:
  std::vector<std::string> names_;
  Hosts wanted_, in_use_;
  std::int64_t min_ranks_;
  bool allocated_ = false;
  bool in_hostfile_ = false;
};

}  // namespace drover
