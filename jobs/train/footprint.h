#pragma once

#include <vector>

#include "drover/jobs/train/plan.h"

namespace drover {

/// Estimates of what a job will use, without a table, whose size is not known beforehand.
struct Footprint {
  std::vector<double> memory;  ///< Bytes at the peak, by rank.
  /// Bytes of gradients and weights in an epoch.
  double shared_traffic = 0;
  double message_traffic = 0;
};

Footprint estimate_footprint(const Plan& plan, const std::vector<Location>& ranks,
                             const std::vector<RankInfo>& rank_infos);

/// The bytes that each server's table may take: --max-server-memory, or most of what is spare.
std::vector<double> limit_tables(const Plan& plan, const Footprint& footprint,
                                 const std::vector<Location>& ranks,
                                 const std::vector<RankInfo>& rank_infos);

/// As require_room, and refuses a shard beyond --max-server-memory too.
void require_memory(const Plan& plan, const Footprint& footprint,
                    const std::vector<Location>& ranks, const std::vector<RankInfo>& rank_infos);

}  // namespace drover
