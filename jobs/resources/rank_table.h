#pragma once

#include <span>
#include <string>
#include <vector>

#include "drover/jobs/resources/rank_info.h"
#include "drover/jobs/runtime/placement.h"

namespace drover {

struct RankTableOptions {
  bool lists_all = false;  ///< However many ranks there are.
  bool names_groups = true;
  std::span<const RankInfo> rank_infos;
  std::vector<double> memory;  ///< By rank; without it, there is no such column.
};

/// The head of a job's banner: who is where.
std::string describe_ranks(const Placement& placement, const Hardware& hardware,
                           const std::vector<Location>& ranks, const RankTableOptions& options);

}  // namespace drover
