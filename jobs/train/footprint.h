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

/// Refuses a job that would not fit a host, a control group or an address-space limit.
void require_memory(const Plan& plan, const Footprint& footprint,
                    const std::vector<Location>& ranks, const std::vector<RankInfo>& rank_infos);

/// Likewise for any job. `memory` is by rank, and `cause` says what takes it.
void require_room(const std::vector<double>& memory, const std::vector<Location>& ranks,
                  const std::vector<RankInfo>& rank_infos, std::string_view cause);

}  // namespace drover
